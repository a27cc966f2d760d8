/* The one table behind flags, environment variables, --help and the reference pages. */
#ifndef MESHPLAND_OPTIONS_H
#define MESHPLAND_OPTIONS_H

#include "meshplan/base.h"

typedef enum option_kind {
    OPTION_TEXT,
    OPTION_SWITCH,
    OPTION_COUNT,
    OPTION_BYTES,
    OPTION_DURATION,
    OPTION_CHOICE, /* the index of one of the words in `value`, which has '|' between them */
    OPTION_ACTION, /* a switch that prints and exits, and has no variable */
} option_kind;

typedef struct option {
    const char *section; /* on the first row of each */
    const char *name;
    option_kind kind;
    size_t offset;
    const char *value;                /* what the help calls the value; NULL for a switch */
    const char *fallback, *min, *max; /* as a user would write them */
    const char *help;
} option;

/* Ends with a row that has no name. */
extern const option options[];

enum { OPTION_VARIABLE_BYTES = 64 };

/* "MESHPLAN_CACHE_BYTES" for "cache-bytes". */
void option_variable(const option *row, char name[OPTION_VARIABLE_BYTES]);

#endif

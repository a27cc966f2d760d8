/* One JSON object a line on standard error. Thread-safe. */
#ifndef MESHPLAND_LOG_H
#define MESHPLAND_LOG_H

#include "meshplan/base.h"

/* In the order of --log-level's choices. */
typedef enum log_level { LEVEL_ERROR, LEVEL_WARN, LEVEL_INFO, LEVEL_DEBUG } log_level;

/* A text, or else a number. A field without a key is left out. */
typedef struct log_field {
    const char *key, *text;
    int64_t number;
} log_field;

#define TEXT_FIELD(key, text) \
    {                         \
        (key), (text), 0      \
    }
#define NUMBER_FIELD(key, number)      \
    {                                  \
        (key), NULL, (int64_t)(number) \
    }

#define LOG(level, event, ...)                                \
    log_write(level, event, (const log_field[]){__VA_ARGS__}, \
              sizeof((const log_field[]){__VA_ARGS__}) / sizeof(log_field))

/* False when memory is out. */
bool log_open(log_level level);
void log_write(log_level level, const char *event, const log_field *fields, size_t count);

#endif

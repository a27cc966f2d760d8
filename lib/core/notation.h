/* The readers behind mp_layout_parse. */
#ifndef MESHPLAN_CORE_NOTATION_H
#define MESHPLAN_CORE_NOTATION_H

#include "core/scanner.h"
#include "meshplan/problem.h"

typedef struct mp_layout_reader {
    mp_scanner scanner;
    const mp_mesh *mesh;
    const mp_shape *shape; /* or NULL */
    mp_layout *layout;
    uint32_t used_axes;
    bool open_ended; /* JAX and DTensor leave trailing unsharded dimensions unsaid */
} mp_layout_reader;

/* mp_layout_parse, also telling whether more dimensions may follow those that the text names. */
mp_status mp_layout_read(const char *field, const char *text, const mp_mesh *mesh,
                         const mp_shape *shape, mp_layout *out, bool *open_ended, mp_error *err);

/* Reads both layouts of a begun problem. Unless it is `shaped`, they give its unknown extents. */
mp_status mp_problem_read_layouts(mp_problem *out, const char *from, const char *to, bool shaped,
                                  mp_error *err);

/* Adds unsharded dimensions up to `ndim`. */
void mp_layout_pad(mp_layout *layout, int ndim);

mp_status mp_reader_insert_factor(mp_layout_reader *reader, mp_sharding *sharding, int at,
                                  int32_t factor);
/* Reads the name of a reduction and leaves it pending on `axis`. */
mp_status mp_reader_pending(mp_layout_reader *reader, int axis);

typedef mp_status mp_layout_form(mp_layout_reader *reader);

/* Reads a whole layout that lists its dimensions. */
mp_status mp_listed_layout_read(mp_layout_reader *reader);
/* Reads dimensions up to and including `closing`; a PartitionSpec's if the reader is open-ended. */
mp_status mp_dimensions_read(mp_layout_reader *reader, bool numeric, char closing);

/* What reads the framework's object that the text is a print of; NULL if it is none. */
mp_layout_form *mp_printed_layout_form(mp_scanner scanner);

/* Whether the text starts as DTensor's placements do. */
bool mp_placements_ahead(mp_scanner scanner);
mp_status mp_placements_read(mp_layout_reader *reader);

#endif

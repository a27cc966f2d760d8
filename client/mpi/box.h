/* Copies between a box of a row-major buffer and the flat form in which it travels. */
#ifndef MESHPLAN_MPI_BOX_H
#define MESHPLAN_MPI_BOX_H

#include "meshplan/groups.h"
#include "meshplan/layout.h"

/* In elements, innermost first, with the dimensions that lie end to end merged. */
typedef struct mp_flat_box {
    int ndim;
    int64_t start, elements;
    int64_t size[MP_MAX_DIMS + MP_MAX_DIGITS + 1], stride[MP_MAX_DIMS + MP_MAX_DIGITS + 1];
} mp_flat_box;

/* The box in row `row` of `offsets` and `sizes`, or without `sizes` the whole buffer. */
void mp_flat_box_init(mp_flat_box *box, size_t ndim, const int64_t *shape, const int64_t *offsets,
                      const int64_t *sizes, size_t row);

/* Copies the box's elements numbered `range` out of `buffer`, or into it. */
void mp_flat_box_pack(const mp_flat_box *box, mp_span range, size_t item_bytes, const char *buffer,
                      char *flat);
void mp_flat_box_unpack(const mp_flat_box *box, mp_span range, size_t item_bytes, const char *flat,
                        char *buffer);

#endif

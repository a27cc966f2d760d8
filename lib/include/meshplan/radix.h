/* Patterns of mesh positions, counted in mixed radix. */
#ifndef MESHPLAN_RADIX_H
#define MESHPLAN_RADIX_H

#include "meshplan/base.h"

MP_BEGIN_DECLS

enum { MP_MAX_DIGITS = 20 }; /* prime factors of MP_MAX_RANKS */

/* Offsets counted in mixed radix, the first digit outermost: the sum of digit * stride. */
typedef struct mp_radix {
    int count;
    int32_t size[MP_MAX_DIGITS];
    int32_t stride[MP_MAX_DIGITS];
} mp_radix;

/* Adds an innermost digit, unless its size is 1. */
static inline void mp_radix_push(mp_radix *radix, int32_t size, int32_t stride)
{
    if (size == 1)
        return;
    radix->size[radix->count] = size;
    radix->stride[radix->count++] = stride;
}

static inline void mp_radix_append(mp_radix *radix, const mp_radix *inner)
{
    for (int i = 0; i < inner->count; i++)
        mp_radix_push(radix, inner->size[i], inner->stride[i]);
}

/* Joins neighbouring digits that count as one. The offsets stay the same. */
void mp_radix_join(mp_radix *radix);
/* The offset that is counted `index`th, below the volume, and the index that a position's digits
 * spell. */
int32_t mp_radix_offset(const mp_radix *radix, int32_t index);
int32_t mp_radix_index(const mp_radix *radix, int32_t position);
/* Writes that index for every position below `rank_count`. */
void mp_radix_indices(const mp_radix *radix, int32_t rank_count, int32_t *out);
/* The digits of a position below `rank_count` that `radix` leaves out, the largest stride first. */
void mp_radix_complement(const mp_radix *radix, int32_t rank_count, mp_radix *out);
/* How many offsets there are. */
int32_t mp_radix_volume(const mp_radix *radix);
/* Writes base + each offset, in order. */
void mp_radix_expand(const mp_radix *radix, int32_t base, int32_t *out);

MP_END_DECLS

#endif

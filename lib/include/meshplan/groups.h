/* Ordered groups of ranks along a mesh's axes, or along factors of them. */
#ifndef MESHPLAN_GROUPS_H
#define MESHPLAN_GROUPS_H

#include "meshplan/mesh.h"

MP_BEGIN_DECLS

enum { MP_MAX_DIGITS = 20 }; /* prime factors of MP_MAX_RANKS */

/* Offsets counted in mixed radix, the first digit outermost: the sum of digit * stride. */
typedef struct mp_radix {
    int count;
    int32_t size[MP_MAX_DIGITS];
    int32_t stride[MP_MAX_DIGITS];
} mp_radix;

/* All groups of a step, in the one order that every rank sees: member m of group g is at mesh
 * position bases(g) + members(m). */
typedef struct mp_group_pattern {
    mp_radix bases;
    mp_radix members;
} mp_group_pattern;

typedef struct mp_groups {
    mp_group_pattern pattern;
    int32_t count;        /* groups listed: all, or the asking rank's own, or none */
    int32_t size;         /* ranks in each */
    const int32_t *ranks; /* count x size */
    int32_t member;       /* the asking rank's place in its group, or -1 */
} mp_groups;

/* The group of `rank`, or all groups for MP_ALL_RANKS, along `axes` ("tp", "dp,tp", "(dp,tp)"; the
 * first is outermost). The ranks live in `arena`. */
mp_status mp_groups_along(mp_arena *arena, const mp_mesh *mesh, const char *axes, int32_t rank,
                          mp_groups *out, mp_error *err);

/* The same for the groups whose members lie `members` apart. Digits must not overlap. */
mp_status mp_groups_build(mp_arena *arena, const mp_mesh *mesh, const mp_radix *members,
                          int32_t rank, mp_groups *out, mp_error *err);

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

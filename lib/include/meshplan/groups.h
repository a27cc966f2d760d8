/* Ordered groups of ranks along a mesh's axes, or along factors of them. */
#ifndef MESHPLAN_GROUPS_H
#define MESHPLAN_GROUPS_H

#include "meshplan/mesh.h"
#include "meshplan/radix.h"

MP_BEGIN_DECLS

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

MP_END_DECLS

#endif

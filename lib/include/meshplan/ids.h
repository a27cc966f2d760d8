/* An immutable list of rank or node numbers, indexed and hashed once, so that no request pays for
 * its length again. */
#ifndef MESHPLAN_IDS_H
#define MESHPLAN_IDS_H

#include "meshplan/arena.h"
#include "meshplan/digest.h"

MP_BEGIN_DECLS

/* One block without pointers: a copy of its mp_ids_bytes() is the same list. */
typedef struct mp_ids mp_ids;

/* Copies 1 to MP_MAX_RANKS non-negative numbers; errors name `field`. */
mp_status mp_ids_build(mp_arena *arena, const char *field, const int32_t *values, size_t count,
                       const mp_ids **out, mp_error *err);

size_t mp_ids_bytes(const mp_ids *ids);
int32_t mp_ids_count(const mp_ids *ids);
const int32_t *mp_ids_values(const mp_ids *ids);
/* The first half of the values' SHA-256, so it may stand for the list in a key. */
mp_digest mp_ids_digest(const mp_ids *ids);

/* The first place of `value`, or -1. Constant time. */
int32_t mp_ids_find(const mp_ids *ids, int32_t value);
/* The first place whose value stands earlier too, or -1. */
int32_t mp_ids_first_repeat(const mp_ids *ids);
bool mp_ids_ascending(const mp_ids *ids);
int32_t mp_ids_highest(const mp_ids *ids);

MP_END_DECLS

#endif

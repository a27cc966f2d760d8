/* Lists that grow in an arena. */
#ifndef MESHPLAN_CORE_LISTS_H
#define MESHPLAN_CORE_LISTS_H

#include "core/arithmetic.h"
#include "meshplan/arena.h"

#include <string.h>

/* All zero is empty. Growing moves the items. */
#define MP_LIST(type)        \
    struct {                 \
        type *at;            \
        int32_t count, room; \
    }

typedef MP_LIST(int32_t) mp_indices;
typedef MP_LIST(int64_t) mp_words;

typedef struct mp_range {
    int32_t first, count;
} mp_range;

/* A larger copy of `items` that has room for `needed`, or NULL. */
void *mp_list_grow(mp_arena *arena, const void *items, int32_t count, int32_t *room, int64_t needed,
                   size_t item_bytes);

/* These return from the calling function when memory is out. */
#define MP_RESERVE(arena, list, more, err)                                                     \
    do {                                                                                       \
        int64_t needed_ = (list).count + (int64_t)(more);                                      \
        if (!(list).at || needed_ > (list).room) {                                             \
            void *grown_ = mp_list_grow(arena, (list).at, (list).count, &(list).room, needed_, \
                                        sizeof *(list).at);                                    \
            if (!grown_)                                                                       \
                return mp_arena_fail(arena, err);                                              \
            (list).at = grown_;                                                                \
        }                                                                                      \
    } while (0)

#define MP_PUSH(arena, list, err, ...)           \
    do {                                         \
        MP_RESERVE(arena, list, 1, err);         \
        (list).at[(list).count] = (__VA_ARGS__); \
        (list).count++;                          \
    } while (0)

#define MP_APPEND(arena, list, items, more, err)                                 \
    do {                                                                         \
        MP_RESERVE(arena, list, more, err);                                      \
        if ((more) > 0)                                                          \
            memcpy((list).at + (list).count, items, (more) * sizeof *(list).at); \
        (list).count += (int32_t)(more);                                         \
    } while (0)

#define MP_ZEROED(arena, pointer, count, err)                    \
    do {                                                         \
        MP_ALLOC(arena, pointer, count, err);                    \
        memset(pointer, 0, (size_t)(count) * sizeof *(pointer)); \
    } while (0)

/* Sorts 0..count-1 by `keys`, which are below `key_count`, keeping equal ones in order. Those with
 * key k are order[starts[k]] to order[starts[k + 1]]. */
typedef struct mp_buckets {
    int32_t *order, *starts;
} mp_buckets;

mp_status mp_buckets_build(mp_arena *arena, const int32_t *keys, int32_t count, int32_t key_count,
                           mp_buckets *out, mp_error *err);

/* The same order for any keys from 0 up, in time that follows their count. */
mp_status mp_order_build(mp_arena *arena, const int32_t *keys, int32_t count, int32_t **order,
                         mp_error *err);

#endif

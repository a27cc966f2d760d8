/* Keeps one copy of each distinct byte string, so that equal things are equal pointers and no
 * question is worked out twice. */
#ifndef MESHPLAN_CHECK_MEMO_H
#define MESHPLAN_CHECK_MEMO_H

#include "meshplan/arena.h"

/* A growing array in an arena. All zero is empty. */
typedef struct mp_growing {
    void *items;
    size_t bytes, capacity;
} mp_growing;

typedef struct mp_memo_entry {
    struct mp_memo_entry *next;
    uint64_t hash;
    size_t bytes;
    int kind;
    /* Zero until the owner of the kind stores an answer. */
    const void *answer;
    uint64_t answer_offset;
    uint64_t key[];
} mp_memo_entry;

typedef struct mp_memo {
    mp_arena *arena;
    mp_error *err;
    int64_t work_left; /* bounds the time that a hostile view can take */
    mp_memo_entry **buckets;
    size_t bucket_count, entry_count;
} mp_memo;

/* The entry with that kind and key, new if there was none. Keys have no padding. */
mp_status mp_memo_find(mp_memo *memo, int kind, const void *key, size_t bytes, mp_memo_entry **out);

/* Fails with MP_ELIMIT once the work runs out. */
mp_status mp_memo_spend(mp_memo *memo, int64_t work);

mp_status mp_memo_append(mp_memo *memo, mp_growing *array, const void *item, size_t bytes);

#endif

/* Numbers distinct byte strings, keeping one copy of each. */
#ifndef MESHPLAN_CORE_INTERNER_H
#define MESHPLAN_CORE_INTERNER_H

#include "core/lists.h"

typedef struct mp_interned {
    const void *data; /* a copy, aligned for any type */
    uint32_t bytes, hash;
} mp_interned;

/* All zero is empty. */
typedef struct mp_interner {
    MP_LIST(mp_interned) items;
    int32_t *slots; /* an item's number plus one */
    uint32_t slot_count;
} mp_interner;

/* Numbers byte strings from 0, in order of first appearance. */
mp_status mp_intern(mp_arena *arena, mp_interner *table, const void *data, size_t bytes,
                    int32_t *number, mp_error *err);
/* -1 for a string not seen. */
int32_t mp_interner_find(const mp_interner *table, const void *data, size_t bytes);

#endif

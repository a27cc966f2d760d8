#include "transfer/lists.h"

#include <xxhash.h>

void *mp_list_grow(mp_arena *arena, const void *items, int32_t count, int32_t *room, int64_t needed,
                   size_t item_bytes)
{
    int64_t wanted = mp_max(needed, mp_min(2 * (int64_t)*room + 16, INT32_MAX));
    /* A list too long to count fails as any allocation past the arena's limit does. */
    void *grown = mp_arena_alloc(arena, wanted > INT32_MAX ? SIZE_MAX : (size_t)wanted, item_bytes);
    if (!grown)
        return NULL;
    *room = (int32_t)wanted;
    return count ? memcpy(grown, items, (size_t)count * item_bytes) : grown;
}

/* The slot that holds the string, or the empty one where it belongs. */
static int32_t *find_slot(const mp_interner *table, mp_interned sought)
{
    for (uint32_t at = sought.hash;; at++) {
        int32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        const mp_interned *item = &table->items.at[*slot - 1];
        if (item->hash == sought.hash && item->bytes == sought.bytes &&
            memcmp(item->data, sought.data, sought.bytes) == 0)
            return slot;
    }
}

static mp_interned describe(const void *data, size_t bytes)
{
    return (mp_interned){bytes ? data : "", (uint32_t)bytes, (uint32_t)XXH3_64bits(data, bytes)};
}

mp_status mp_intern(mp_arena *arena, mp_interner *table, const void *data, size_t bytes,
                    int32_t *number, mp_error *err)
{
    if (2 * (uint32_t)table->items.count >= table->slot_count) {
        table->slot_count = table->slot_count ? 4 * table->slot_count : 64;
        MP_ZEROED(arena, table->slots, table->slot_count, err);
        for (int32_t i = 0; i < table->items.count; i++)
            *find_slot(table, table->items.at[i]) = i + 1;
    }
    mp_interned item = describe(data, bytes);
    int32_t *slot = find_slot(table, item);
    if (!*slot) {
        char *copy;
        MP_ALLOC(arena, copy, bytes, err);
        item.data = memcpy(copy, item.data, bytes);
        MP_PUSH(arena, table->items, err, item);
        *slot = table->items.count;
    }
    *number = *slot - 1;
    return MP_OK;
}

int32_t mp_interner_find(const mp_interner *table, const void *data, size_t bytes)
{
    return table->slots ? *find_slot(table, describe(data, bytes)) - 1 : -1;
}

mp_status mp_buckets_build(mp_arena *arena, const int32_t *keys, int32_t count, int32_t key_count,
                           mp_buckets *out, mp_error *err)
{
    MP_ALLOC(arena, out->order, count, err);
    MP_ZEROED(arena, out->starts, key_count + 1, err);
    for (int32_t i = 0; i < count; i++)
        out->starts[keys[i]]++;
    for (int32_t key = 0; key < key_count; key++)
        out->starts[key + 1] += out->starts[key];
    for (int32_t i = count - 1; i >= 0; i--)
        out->order[--out->starts[keys[i]]] = i;
    return MP_OK;
}

int mp_compare_int32(const void *a, const void *b)
{
    return mp_compare(*(const int32_t *)a, *(const int32_t *)b);
}

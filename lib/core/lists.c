#include "core/lists.h"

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

#include "check/memo.h"

#include <string.h>
#include <xxhash.h>

enum { FIRST_BUCKETS = 64, FIRST_ARRAY_BYTES = 256 };

static mp_status add_buckets(mp_memo *memo)
{
    size_t count = memo->bucket_count ? 4 * memo->bucket_count : FIRST_BUCKETS;
    mp_memo_entry **buckets = mp_arena_zeroed(memo->arena, count, sizeof(mp_memo_entry *));
    if (!buckets)
        return mp_arena_fail(memo->arena, memo->err);
    for (size_t i = 0; i < memo->bucket_count; i++) {
        for (mp_memo_entry *entry = memo->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    memo->buckets = buckets;
    memo->bucket_count = count;
    return MP_OK;
}

mp_status mp_memo_find(mp_memo *memo, int kind, const void *key, size_t bytes, mp_memo_entry **out)
{
    if (memo->entry_count == memo->bucket_count)
        MP_TRY(add_buckets(memo));
    uint64_t hash = XXH3_64bits(key, bytes) + (uint64_t)kind;
    mp_memo_entry **bucket = &memo->buckets[hash & (memo->bucket_count - 1)];
    for (*out = *bucket; *out; *out = (*out)->next) {
        if ((*out)->hash == hash && (*out)->kind == kind && (*out)->bytes == bytes &&
            memcmp((*out)->key, key, bytes) == 0)
            return MP_OK;
    }
    mp_memo_entry *entry = mp_arena_alloc(memo->arena, 1, sizeof *entry + bytes);
    if (!entry)
        return mp_arena_fail(memo->arena, memo->err);
    *entry = (mp_memo_entry){.next = *bucket, .hash = hash, .bytes = bytes, .kind = kind};
    memcpy(entry->key, key, bytes);
    memo->entry_count++;
    *out = *bucket = entry;
    return MP_OK;
}

mp_status mp_memo_spend(mp_memo *memo, int64_t work)
{
    if (work > memo->work_left)
        return mp_fail(memo->err, MP_ELIMIT,
                       "the buffers fall into more pieces than the checker's work limit allows");
    memo->work_left -= work;
    return MP_OK;
}

mp_status mp_memo_append(mp_memo *memo, mp_growing *array, const void *item, size_t bytes)
{
    if (!array->items || array->bytes + bytes > array->capacity) {
        size_t capacity = 2 * array->capacity + bytes + FIRST_ARRAY_BYTES;
        void *items = mp_arena_alloc(memo->arena, capacity, 1);
        if (!items)
            return mp_arena_fail(memo->arena, memo->err);
        if (array->items)
            memcpy(items, array->items, array->bytes);
        array->items = items;
        array->capacity = capacity;
    }
    memcpy((char *)array->items + array->bytes, item, bytes);
    array->bytes += bytes;
    return MP_OK;
}

#include "meshplan/ids.h"

#include <sha2.h>
#include <string.h>

struct mp_ids {
    mp_digest digest;
    int32_t count;
    int32_t first_repeat;
    int32_t ascending;
    int32_t highest;
    int32_t index_bits;
    int32_t data[]; /* the values, then an open-addressed index of their places */
};

static size_t bytes_for(size_t count, int index_bits)
{
    return sizeof(mp_ids) + (count + ((size_t)1 << index_bits)) * sizeof(int32_t);
}

/* A daemon takes one client's digest for the list that another sent, and caches plans under it, so
 * nobody may be able to make a second list with a given one. mp_digest_of is not that strong. */
static mp_digest name_of(const int32_t *values, size_t count)
{
    SHA2_CTX state;
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256Init(&state);
    SHA256Update(&state, (const uint8_t *)values, count * sizeof *values);
    SHA256Final(hash, &state);
    mp_digest digest;
    memcpy(digest.bytes, hash, sizeof digest.bytes);
    return digest;
}

/* The index slot that holds `value`, or the empty one where it belongs. Seeding the hash with the
 * list's own digest keeps any list from being built to collide. */
static uint32_t slot_of(const mp_ids *ids, int32_t value)
{
    uint64_t seed;
    memcpy(&seed, ids->digest.bytes, sizeof seed);
    uint64_t hash = ((uint64_t)value ^ seed) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t slot = (uint32_t)(hash >> (64 - ids->index_bits));
    const int32_t *index = ids->data + ids->count;
    while (index[slot] >= 0 && ids->data[index[slot]] != value)
        slot = (slot + 1) & ((1U << ids->index_bits) - 1);
    return slot;
}

mp_status mp_ids_build(mp_arena *arena, const char *field, const int32_t *values, size_t count,
                       const mp_ids **out, mp_error *err)
{
    if (count == 0)
        return mp_fail(err, MP_EINVAL, "%s: the list is empty", field);
    if (count > MP_MAX_RANKS)
        return mp_fail(err, MP_ELIMIT, "%s: %zu entries, above the limit of %d", field, count,
                       MP_MAX_RANKS);
    int index_bits = 1;
    while ((size_t)1 << index_bits < 2 * count)
        index_bits++;
    mp_ids *ids = mp_arena_alloc(arena, 1, bytes_for(count, index_bits));
    if (!ids)
        return mp_arena_fail(arena, err);
    *ids = (mp_ids){.digest = name_of(values, count),
                    .count = (int32_t)count,
                    .first_repeat = -1,
                    .ascending = true,
                    .index_bits = index_bits};
    memcpy(ids->data, values, count * sizeof *values);
    int32_t *index = memset(ids->data + count, 0xff, sizeof *index << index_bits);
    for (int32_t place = 0; place < ids->count; place++) {
        if (values[place] < 0)
            return mp_fail(err, MP_EINVAL, "%s[%d]: %d is negative", field, place, values[place]);
        ids->ascending &= place == 0 || values[place - 1] < values[place];
        if (values[place] > ids->highest)
            ids->highest = values[place];
        uint32_t slot = slot_of(ids, values[place]);
        if (index[slot] < 0)
            index[slot] = place;
        else if (ids->first_repeat < 0)
            ids->first_repeat = place;
    }
    *out = ids;
    return MP_OK;
}

size_t mp_ids_bytes(const mp_ids *ids)
{
    return bytes_for((size_t)ids->count, ids->index_bits);
}

int32_t mp_ids_count(const mp_ids *ids)
{
    return ids->count;
}

const int32_t *mp_ids_values(const mp_ids *ids)
{
    return ids->data;
}

mp_digest mp_ids_digest(const mp_ids *ids)
{
    return ids->digest;
}

int32_t mp_ids_find(const mp_ids *ids, int32_t value)
{
    return ids->data[(uint32_t)ids->count + slot_of(ids, value)];
}

int32_t mp_ids_first_repeat(const mp_ids *ids)
{
    return ids->first_repeat;
}

bool mp_ids_ascending(const mp_ids *ids)
{
    return ids->ascending;
}

int32_t mp_ids_highest(const mp_ids *ids)
{
    return ids->highest;
}

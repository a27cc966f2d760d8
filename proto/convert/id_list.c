#include "convert/id_list.h"

#include "convert/unpack.h"

#include <inttypes.h>
#include <string.h>

typedef struct mp_held_ids {
    const mp_ids *ids;
    struct mp_held_ids *next;
} mp_held_ids;

void mp_decoder_release(mp_decoder *decoder)
{
    for (; decoder->held; decoder->held = decoder->held->next)
        mp_value_release(decoder->held->ids);
}

static mp_key key_of(const mp_digest *digest)
{
    return (mp_key){0, {digest->bytes, sizeof digest->bytes}};
}

static mp_status recall(mp_decoder *decoder, mp_digest digest, const mp_ids **out, mp_error *err)
{
    mp_held_ids *held = mp_arena_alloc(decoder->arena, 1, sizeof *held);
    if (!held)
        return mp_field_out_of_room(decoder->arena, err);
    *out = mp_cache_get(decoder->ids, key_of(&digest));
    if (!*out)
        return mp_fail(err, MP_ENOTFOUND, ": no list with this digest is known; send its values");
    *held = (mp_held_ids){*out, decoder->held};
    decoder->held = held;
    return MP_OK;
}

static mp_status remember(mp_cache *cache, const mp_ids *ids, mp_error *err)
{
    mp_digest digest = mp_ids_digest(ids);
    const mp_ids *known = mp_cache_get(cache, key_of(&digest));
    if (known) {
        mp_value_release(known);
        return MP_OK;
    }
    size_t bytes = mp_ids_bytes(ids);
    void *copy = mp_value_new(key_of(&digest), bytes);
    if (!copy)
        return mp_fail(err, MP_ENOMEM, ": out of memory");
    mp_cache_put(cache, memcpy(copy, ids, bytes));
    mp_value_release(copy);
    return MP_OK;
}

static mp_status build(mp_arena *arena, const Meshplan__V1__IdList *list, const mp_ids **out,
                       mp_error *err)
{
    int32_t *values = mp_arena_alloc(arena, list->n_values, sizeof *values);
    if (!values)
        return mp_field_out_of_room(arena, err);
    for (size_t i = 0; i < list->n_values; i++) {
        values[i] = (int32_t)list->values[i];
        if (values[i] != list->values[i])
            return mp_fail(err, MP_EINVAL, "[%zu]: %" PRId64 " is out of range; expected 0..%d", i,
                           list->values[i], INT32_MAX);
    }
    return mp_ids_build(arena, "", values, list->n_values, out, err);
}

mp_status mp_id_list_decode(mp_decoder *decoder, const Meshplan__V1__IdList *list,
                            const mp_ids **out, mp_error *err)
{
    MP_TRY(mp_unpacked_fields_check(&list->base, err));
    MP_TRY(mp_unpacked_text_check(list->digest, err));
    mp_digest digest;
    bool named = *list->digest;
    if (named && !mp_digest_parse(list->digest, &digest))
        return mp_fail(err, MP_EINVAL, ".digest: expected 32 hexadecimal digits");
    if (named && !list->n_values)
        return recall(decoder, digest, out, err);

    MP_TRY(build(decoder->arena, list, out, err));
    if (named && !mp_digest_equal(digest, mp_ids_digest(*out))) {
        char text[MP_DIGEST_TEXT_BYTES];
        mp_digest_format(mp_ids_digest(*out), text);
        return mp_fail(err, MP_EINVAL, ".digest: the values' digest is %s", text);
    }
    decoder->taught_ids |= named;
    return list->n_values > MP_SHORT_IDS ? remember(decoder->ids, *out, err) : MP_OK;
}

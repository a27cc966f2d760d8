/* Every part says where it ends, so no two requests run together into the same bytes. */
#include "convert/convert.h"
#include "convert/field.h"
#include "meshplan/ids.h"

typedef struct writer {
    uint8_t *key;
    size_t used, room;
    int32_t rank;
} writer;

static inline void put(writer *out, const void *data, size_t bytes)
{
    if (out->used + bytes <= out->room)
        memcpy(out->key + out->used, data, bytes);
    out->used += bytes;
}

static inline bool put_flag(writer *out, bool flag)
{
    put(out, &flag, sizeof flag);
    return flag;
}

static void put_struct(writer *out, const mp_mapping *mapping, const mp_scope *scope);

static inline void put_item(writer *out, const mp_field *field, const void *item,
                            const mp_scope *scope)
{
    if (field->item == MP_ITEM_TEXT) {
        const char *text = mp_field_text(field, item);
        if (put_flag(out, *text))
            put(out, text, strlen(text) + 1);
    } else if (field->item == MP_ITEM_IDS) {
        if (put_flag(out, mp_pointer_at(item))) {
            mp_digest digest = mp_ids_digest(mp_pointer_at(item));
            put(out, &digest, sizeof digest);
        }
    } else if (field->mapping) {
        put_struct(out, field->mapping, &(mp_scope){item, scope});
    } else if (field->item == MP_ITEM_RANK) {
        put(out, &out->rank, sizeof out->rank);
    } else if (field->item == MP_ITEM_SCALAR_MARK) {
        put_flag(out, mp_pointer_at(item));
    } else if (field->item != MP_ITEM_VERSION) {
        put(out, item, mp_field_item_bytes(field));
    }
}

static void put_array(writer *out, const mp_field *field, const mp_scope *scope)
{
    mp_items items = mp_field_items(field, scope);
    if (!put_flag(out, items.count || items.lacking))
        return;
    put(out, &items.count, sizeof items.count);
    size_t item_bytes = mp_field_item_bytes(field);
    if (mp_item_is_integer(field->item)) {
        put(out, items.first, items.count * item_bytes);
        return;
    }
    for (size_t i = 0; i < items.count; i++)
        put_item(out, field, mp_member(items.first, i * item_bytes), scope);
}

static void put_struct(writer *out, const mp_mapping *mapping, const mp_scope *scope)
{
    if (mapping->tag_offset)
        put(out, mp_member(scope->self, mapping->tag_offset), sizeof(int));
    for (size_t i = 0; i < mapping->field_count; i++) {
        const mp_field *field = &mapping->fields[i];
        if (field->form != MP_FORM_SINGLE)
            put_array(out, field, scope);
        else if ((!field->mapping && !field->variant) ||
                 put_flag(out, mp_field_present(mapping, field, scope->self)))
            put_item(out, field, mp_member(scope->self, field->offset), scope);
    }
}

size_t mp_request_key(const mp_mapping *mapping, const void *request, int32_t rank, uint8_t *key,
                      size_t room)
{
    writer out = {.room = room, .rank = rank};
    out.key = key;
    put_struct(&out, mapping, &(mp_scope){request, NULL});
    return out.used;
}

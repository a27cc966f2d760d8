#include "convert/unpack.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

/* Unpacked, a list of one-letter layouts takes 29 times its bytes; a model, which alone can be
 * long, takes 4 to 8 times. Empty messages and unknown fields would take 75 times and more. */
size_t mp_unpack_allowance(size_t request_bytes)
{
    enum { SHORT_GROWTH = 32, LONG_GROWTH = 8, SHORT_BYTES = 4 << 20, SPARE_BYTES = 1 << 16 };
    size_t short_bytes = request_bytes < SHORT_BYTES ? request_bytes : SHORT_BYTES;
    return SPARE_BYTES + SHORT_GROWTH * short_bytes + LONG_GROWTH * (request_bytes - short_bytes);
}

typedef struct budget {
    mp_arena *arena;
    size_t left_bytes;
    bool spent, arena_failed;
} budget;

/* Each allocation has its size before it, which is the only trace of a string's true length. */
static void *allocate(void *context, size_t bytes)
{
    budget *room = context;
    if (bytes > room->left_bytes) {
        room->spent = true;
        return NULL;
    }
    room->left_bytes -= bytes;
    uint64_t *size = mp_arena_alloc(room->arena, 1, sizeof *size + bytes);
    if (!size) {
        room->arena_failed = true;
        return NULL;
    }
    *size = bytes;
    return size + 1;
}

static void leave_to_arena(void *context, void *pointer)
{
    (void)context;
    (void)pointer;
}

mp_status mp_unpack(mp_arena *arena, const ProtobufCMessageDescriptor *descriptor, mp_bytes bytes,
                    size_t limit_bytes, const ProtobufCMessage **out, mp_error *err)
{
    budget room = {.arena = arena, .left_bytes = limit_bytes};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &room};
    *out = protobuf_c_message_unpack(descriptor, &allocator, bytes.size, bytes.data);
    if (*out)
        return MP_OK;
    if (room.arena_failed)
        return mp_arena_fail(arena, err);
    if (room.spent)
        return mp_fail(err, MP_ELIMIT, "%s: %zu bytes unpack to more than their limit of %zu",
                       descriptor->short_name, bytes.size, limit_bytes);
    return mp_fail(err, MP_EINVAL, "%s: truncated, or not this protobuf message",
                   descriptor->short_name);
}

mp_status mp_utf8_check(const char *text, size_t length, mp_error *err)
{
    unsigned char all_bits = 0;
    for (size_t i = 0; i < length; i++)
        all_bits |= (unsigned char)text[i];
    if (all_bits <= INT8_MAX)
        return MP_OK;
    /* Converting to UTF-16 also refuses what lies beyond Unicode. */
    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    if ((intptr_t)converter == -1)
        return mp_fail(err, MP_ENOMEM, ": out of memory");
    char *next = (char *)text;
    for (errno = E2BIG; length && errno == E2BIG;) {
        char converted[256], *end = converted;
        size_t room = sizeof converted;
        iconv(converter, &next, &length, &end, &room);
    }
    iconv_close(converter);
    return length ? mp_fail(err, MP_EINVAL, ": not UTF-8 at byte %td", next - text) : MP_OK;
}

mp_status mp_unpacked_text_check(const char *text, mp_error *err)
{
    if (text == protobuf_c_empty_string)
        return MP_OK;
    size_t length = strlen(text);
    uint64_t allocated;
    memcpy(&allocated, text - sizeof allocated, sizeof allocated);
    if (length + 1 != allocated)
        return mp_fail(err, MP_EINVAL, ": a NUL at byte %zu", length);
    return mp_utf8_check(text, length, err);
}

mp_status mp_unpacked_fields_check(const ProtobufCMessage *message, mp_error *err)
{
    if (!message->n_unknown_fields)
        return MP_OK;
    return mp_fail(err, MP_EINVAL, ": unknown field number %u", message->unknown_fields[0].tag);
}

#include "socket/connection.h"

#include <stdlib.h>
#include <string.h>

/* What the socket did not take at once: bytes of its own, then perhaps a large answer. */
typedef struct parcel {
    uv_write_t write;
    const void *answer;
    size_t held_bytes;
    uint8_t bytes[];
} parcel;

static void drop_answer(connection *self, const void *answer)
{
    if (answer)
        budget_give_back(&self->lobby->desk.engine->buffers, mp_value_bytes(answer));
    mp_value_release(answer);
}

static void on_written(uv_write_t *write, int failure)
{
    parcel *sent = (parcel *)write;
    connection *self = write->data;
    self->unread_bytes -= sent->held_bytes;
    self->unread_since_ns = 0;
    drop_answer(self, sent->answer);
    free(sent);
    if (failure)
        connection_close(self);
    connection_settle(self);
}

static void send_later(connection *self, mp_bytes bytes, const void *answer)
{
    parcel *unsent = self->closing ? NULL : malloc(sizeof *unsent + bytes.size);
    if (unsent) {
        size_t answer_bytes = answer ? mp_value_bytes(answer) : 0;
        const uv_buf_t parts[] = {
            {.base = memcpy(unsent->bytes, bytes.data, bytes.size), .len = bytes.size},
            {.base = (char *)answer, .len = answer_bytes}};
        unsent->write.data = self;
        unsent->answer = answer;
        unsent->held_bytes = sizeof *unsent + bytes.size + answer_bytes;
        if (!uv_write(&unsent->write, (uv_stream_t *)&self->pipe, parts, answer ? 2 : 1,
                      on_written)) {
            self->unread_bytes += unsent->held_bytes;
            return;
        }
    }
    free(unsent);
    drop_answer(self, answer);
    connection_close(self);
}

void writer_flush(connection *self)
{
    lobby *room = self->lobby;
    uv_buf_t ready = {.base = (char *)room->output, .len = room->output_bytes};
    room->output_bytes = 0;
    desk_time_replies(&room->desk);
    if (!ready.len || self->closing)
        return;
    int written = uv_try_write((uv_stream_t *)&self->pipe, &ready, 1);
    if (written == UV_EAGAIN)
        written = 0;
    if (written < 0)
        connection_close(self);
    else if ((size_t)written < ready.len)
        send_later(self, (mp_bytes){room->output + written, ready.len - (size_t)written}, NULL);
}

static void write_header(uint32_t id, reply out, uint8_t *header)
{
    mp_frame_write((mp_frame){(uint32_t)out.body.size, id, 0, (uint8_t)out.code}, header);
}

bool writer_has_room(const lobby *room)
{
    return room->output_bytes + MP_FRAME_HEADER_BYTES + SMALL_MESSAGE_BYTES <= sizeof room->output;
}

void writer_add(lobby *room, uint32_t id, reply out)
{
    uint8_t *header = room->output + room->output_bytes;
    write_header(id, out, header);
    memcpy(header + MP_FRAME_HEADER_BYTES, out.body.data, out.body.size);
    room->output_bytes += MP_FRAME_HEADER_BYTES + out.body.size;
}

void writer_reply(connection *self, const ticket *about, outcome *result)
{
    lobby *room = self->lobby;
    reply out = desk_reply(&room->desk, about, result, self->job_bytes + self->unread_bytes);
    if (out.body.size > SMALL_MESSAGE_BYTES) {
        uint8_t header[MP_FRAME_HEADER_BYTES];
        write_header(about->id, out, header);
        writer_flush(self);
        send_later(self, (mp_bytes){header, sizeof header}, result->answer);
    } else {
        if (!writer_has_room(room))
            writer_flush(self);
        writer_add(room, about->id, out);
        mp_value_release(result->answer);
    }
    result->answer = NULL;
}

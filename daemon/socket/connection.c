#include "socket/connection.h"

#include "monitor/log.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Past either, a connection waits instead of being refused: one client cannot fill a queue. */
    MAX_JOBS = 32,
    MAX_JOB_BYTES = 8 << 20,
    /* The most of a large body to copy in one turn. */
    BODY_READ_BYTES = 256 << 10,
    /* Enough requests to make up for a read that finds nothing. */
    BATCH_BYTES = 512,
};

static budget *buffers_of(const connection *self)
{
    return &self->lobby->desk.engine->buffers;
}

static void free_if_unused(connection *self)
{
    if (!self->closed || self->job_count)
        return;
    if (self->receiving)
        job_free(buffers_of(self), self->receiving);
    LIST_REMOVE(self, in_lobby);
    free(self->backlog);
    free(self);
}

static void on_closed(uv_handle_t *pipe)
{
    connection *self = pipe->data;
    self->closed = true;
    free_if_unused(self);
}

static void on_resume(uv_idle_t *resume);

static void set_runnable(connection *self, bool runnable)
{
    lobby *room = self->lobby;
    if (runnable == self->runnable)
        return;
    self->runnable = runnable;
    if (runnable) {
        TAILQ_INSERT_TAIL(&room->runnable, self, in_runnable);
        uv_idle_start(&room->resume, on_resume);
    } else {
        TAILQ_REMOVE(&room->runnable, self, in_runnable);
    }
}

void connection_close(connection *self)
{
    if (self->closing)
        return;
    self->closing = true;
    set_runnable(self, false);
    job *pending;
    LIST_FOREACH (pending, &self->jobs, of_owner)
        atomic_store(&pending->cancelled, true);
    counter_add(&self->lobby->desk.engine->socket_connections, -1);
    uv_close((uv_handle_t *)&self->pipe, on_closed);
}

bool connection_is_full(const connection *self)
{
    return self->job_count >= MAX_JOBS || self->job_bytes > MAX_JOB_BYTES ||
           self->unread_bytes > (size_t)self->lobby->desk.engine->config->unread_bytes;
}

/* One connection a turn, so that the loop looks for new requests in between. */
static void on_resume(uv_idle_t *resume)
{
    lobby *room = resume->data;
    connection *self = TAILQ_FIRST(&room->runnable);
    if (!self) {
        uv_idle_stop(resume);
        return;
    }
    set_runnable(self, false);
    self->backlog_start +=
        reader_consume(self, (mp_bytes){self->backlog + self->backlog_start,
                                        self->backlog_end - self->backlog_start});
    if (self->backlog_start == self->backlog_end) {
        free(self->backlog);
        self->backlog = NULL;
    }
    connection_settle(self);
}

static void keep_backlog(connection *self, const uint8_t *rest, size_t bytes)
{
    if (!(self->backlog = malloc(bytes))) {
        connection_close(self);
        return;
    }
    memcpy(self->backlog, rest, bytes);
    self->backlog_start = 0;
    self->backlog_end = bytes;
}

/* After a read that fills its room libuv makes up to 31 more, unless it is given none. */
static void on_room_needed(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    connection *self = pipe->data;
    if (self->filled_room)
        *room = uv_buf_init(NULL, 0);
    else if (self->receiving && self->missing_bytes > SMALL_MESSAGE_BYTES)
        *room = uv_buf_init((char *)connection_body_end(self), self->missing_bytes < BODY_READ_BYTES
                                                                   ? (unsigned)self->missing_bytes
                                                                   : BODY_READ_BYTES);
    else
        *room = uv_buf_init((char *)self->lobby->input, sizeof self->lobby->input);
}

static void take_input(connection *self, size_t bytes)
{
    const uint8_t *input = self->lobby->input;
    size_t used = reader_consume(self, (mp_bytes){input, bytes});
    if (used < bytes)
        keep_backlog(self, input + used, bytes - used);
    connection_settle(self);
}

/* A client that shares the daemon's core runs as soon as its replies are written, and by now has
 * sent its next batch. Asking the loop first would cost as much as answering that. Errors and the
 * stream's end are left for the loop to find. */
static void take_batches(connection *self, ssize_t bytes)
{
    uint64_t end_ns = uv_hrtime() + TURN_NS;
    for (int fd; bytes > 0; bytes = recv(fd, self->lobby->input, sizeof self->lobby->input, 0)) {
        take_input(self, (size_t)bytes);
        bool may_read = self->reading && !self->closing && !connection_is_mid_frame(self);
        if (bytes < BATCH_BYTES || !may_read || uv_hrtime() > end_ns ||
            uv_fileno((uv_handle_t *)&self->pipe, &fd))
            return;
    }
}

static void on_read(uv_stream_t *pipe, ssize_t bytes, const uv_buf_t *room)
{
    connection *self = pipe->data;
    self->filled_room = bytes == (ssize_t)room->len;
    if (bytes == UV_ENOBUFS)
        return;
    if (bytes == UV_EOF) {
        reader_end(self);
        connection_settle(self);
        connection_sweep(self);
    } else if (bytes < 0) {
        connection_close(self);
    } else if (room->base == (const char *)self->lobby->input) {
        take_batches(self, bytes);
    } else {
        reader_advance(self, (size_t)bytes, uv_hrtime());
        connection_settle(self);
    }
}

void connection_settle(connection *self)
{
    writer_flush(self);
    if (self->closing)
        return;
    bool leaving = self->ended || self->lobby->desk.engine->draining;
    bool full = connection_is_full(self);
    bool read = connection_is_mid_frame(self) || !(leaving || full || self->backlog);
    if (leaving && !read && !self->backlog && !self->job_count && !self->unread_bytes) {
        connection_close(self);
        return;
    }
    set_runnable(self, self->backlog && !full);
    if (read && !self->reading)
        uv_read_start((uv_stream_t *)&self->pipe, on_room_needed, on_read);
    else if (!read && self->reading)
        uv_read_stop((uv_stream_t *)&self->pipe);
    self->reading = read;
}

/* Unlike the end of its requests, this means that nobody is left to read the replies. */
static bool has_hung_up(const connection *self)
{
    struct pollfd peer = {0};
    return !uv_fileno((const uv_handle_t *)&self->pipe, &peer.fd) && poll(&peer, 1, 0) > 0;
}

static bool is_overdue(const connection *self, bool waiting, uint64_t *since_ns)
{
    uint64_t now_ns = waiting ? uv_hrtime() : 0;
    if (!waiting || !*since_ns)
        *since_ns = now_ns;
    return now_ns - *since_ns > (uint64_t)self->lobby->desk.engine->config->stall_timeout_us * 1000;
}

void connection_sweep(connection *self)
{
    if (self->closing)
        return;
    bool slow_frame = is_overdue(self, connection_is_mid_frame(self), &self->frame_since_ns);
    if (slow_frame || is_overdue(self, self->unread_bytes, &self->unread_since_ns)) {
        counter_add(&self->lobby->desk.tally->stalls, 1);
        LOG(LEVEL_WARN, "client_stalled", TEXT_FIELD("door", "socket"),
            TEXT_FIELD("message",
                       slow_frame ? "it left a frame unfinished" : "it left replies unread"));
        connection_close(self);
    } else if (self->job_count && !self->reading && has_hung_up(self)) {
        connection_close(self);
    }
}

/* On a pool's thread. No lock, which a thread of low priority could keep from the loop. */
static void hand_back(job *done)
{
    lobby *room = ((connection *)done->owner)->lobby;
    done->next_finished = atomic_load(&room->finished);
    while (!atomic_compare_exchange_weak(&room->finished, &done->next_finished, done))
        continue;
    uv_async_send(&room->wake);
}

void connection_submit(connection *self, job *pending)
{
    pending->owner = self;
    pending->client = (uintptr_t)self;
    pending->finished = hand_back;
    LIST_INSERT_HEAD(&self->jobs, pending, of_owner);
    self->job_count++;
    self->job_bytes += pending->request_bytes;
    desk_submit(&self->lobby->desk, pending);
}

static void on_jobs_finished(uv_async_t *wake)
{
    lobby *room = wake->data;
    for (job *next = atomic_exchange(&room->finished, NULL), *done; (done = next);) {
        next = done->next_finished;
        connection *self = done->owner;
        LIST_REMOVE(done, of_owner);
        self->job_count--;
        self->job_bytes -= done->request_bytes;
        writer_reply(self, &done->ticket, &done->outcome);
        job_free(buffers_of(self), done);
        connection_settle(self);
        free_if_unused(self);
    }
}

mp_status connection_open(lobby *room, int fd, mp_error *err)
{
    connection *self = calloc(1, sizeof *self);
    if (!self)
        return mp_fail(err, MP_ENOMEM, "out of memory");
    self->lobby = room;
    uv_pipe_init(room->wake.loop, &self->pipe, 0);
    self->pipe.data = self;
    LIST_INSERT_HEAD(&room->connections, self, in_lobby);
    counter_add(&room->desk.engine->socket_connections, 1);
    int failure = uv_pipe_open(&self->pipe, fd);
    if (failure) {
        connection_close(self);
        return mp_fail(err, MP_EUNAVAILABLE, "cannot take a connection: %s", uv_strerror(failure));
    }
    counter_add(&room->desk.tally->accepted, 1);
    connection_settle(self);
    return MP_OK;
}

mp_status lobby_init(lobby *room, uv_loop_t *loop, engine *core, mp_error *err)
{
    room->desk = desk_open(core, DOOR_SOCKET);
    TAILQ_INIT(&room->runnable);
    uv_idle_init(loop, &room->resume);
    int failure = uv_async_init(loop, &room->wake, on_jobs_finished);
    room->resume.data = room->wake.data = room;
    return failure
               ? mp_fail(err, MP_EUNAVAILABLE, "cannot set up the loop: %s", uv_strerror(failure))
               : MP_OK;
}

#include "work/desk.h"

#include "monitor/log.h"

#include <string.h>
#include <uv.h>

desk desk_open(engine *core, door_kind door)
{
    return (desk){.engine = core, .door = door, .tally = &core->tallies[door]};
}

void desk_close(desk *self)
{
    desk_abandon(self);
}

bool desk_answer(desk *self, unsigned method, mp_bytes request, outcome *out)
{
    mp_service *service = self->engine->service;
    out->answer = NULL;
    if (request.size > SMALL_MESSAGE_BYTES || mp_method_describe(method)->bulk)
        return false;
    if ((out->answer = mp_service_recall(service, method, request)))
        return true;
    if (!self->call && !(self->call = mp_call_new(service))) {
        mp_error_set(&out->error, MP_ENOMEM, "out of memory");
        return true;
    }
    mp_call_begin(self->call, method, request);
    self->begun = !mp_call_advance(self->call);
    if (!self->begun)
        outcome_take(out, self->call);
    return !self->begun;
}

void desk_submit(desk *self, job *pending)
{
    if (self->begun) {
        mp_call_move_request(self->call, pending->request);
        pending->call = self->call;
        self->call = NULL;
        self->begun = false;
    }
    bool bulk = mp_method_describe(pending->ticket.method)->bulk;
    pool_submit(self->engine->pools[bulk ? QUEUE_BULK : QUEUE_WORKERS], pending);
}

void desk_abandon(desk *self)
{
    mp_call_free(self->call);
    self->call = NULL;
    self->begun = false;
}

void desk_time_replies(desk *self)
{
    if (!self->any_untimed)
        return;
    uint64_t latency_ns = uv_hrtime() - self->arrived_ns;
    int bucket = 0;
    while (bucket < TALLY_BUCKETS - 1 && latency_ns > tally_bucket_bound_ns(bucket))
        bucket++;
    for (int method = 0; method < TALLY_METHODS; method++) {
        int replies = self->untimed[method];
        if (!replies)
            continue;
        counter_add(&self->tally->methods[method].by_latency[bucket], replies);
        counter_add(&self->tally->methods[method].total_ns, (int64_t)latency_ns * replies);
        self->untimed[method] = 0;
    }
    self->any_untimed = false;
}

void desk_count(desk *self, const ticket *about, int code, int replies, size_t body_bytes)
{
    unsigned method = about->method < MP_METHOD_COUNT ? about->method : MP_METHOD_COUNT;
    if (about->arrived_ns != self->arrived_ns)
        desk_time_replies(self);
    self->arrived_ns = about->arrived_ns;
    self->untimed[method] += replies;
    self->any_untimed = true;
    counter_add(&self->tally->methods[method].by_code[code], replies);
    counter_add(&self->tally->sent_bytes, (int64_t)body_bytes);
}

static void log_failure(const desk *self, const ticket *about, const mp_error *error)
{
    bool ours =
        error->status == MP_ELIMIT || error->status == MP_ENOMEM || error->status == MP_EINTERNAL;
    LOG(ours ? LEVEL_WARN : LEVEL_DEBUG, "request_failed",
        TEXT_FIELD("door", door_names[self->door]),
        TEXT_FIELD("method", mp_method_name(about->method)),
        TEXT_FIELD("code", mp_status_name(error->status)), TEXT_FIELD("message", error->message));
}

reply desk_reply(desk *self, const ticket *about, outcome *result, size_t held_bytes)
{
    reply out = {0};
    if (result->answer) {
        out.body = (mp_bytes){result->answer, mp_value_bytes(result->answer)};
        if (budget_take(&self->engine->buffers, out.body.size, held_bytes, &result->error)) {
            mp_value_release(result->answer);
            result->answer = NULL;
        }
    }
    if (!result->answer) {
        out.code = mp_status_grpc_code(result->error.status);
        out.body = (mp_bytes){(uint8_t *)result->error.message, strlen(result->error.message)};
        log_failure(self, about, &result->error);
    }
    desk_count(self, about, out.code, 1, out.body.size);
    return out;
}

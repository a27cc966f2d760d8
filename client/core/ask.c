/* The way of a query: the cache, then the daemon, then planning in process. */
#include "convert/convert.h"
#include "remote.h"
#include "service/job.h"

#include <string.h>

/* Holds the key of any ordinary request, so that a hit allocates nothing. */
enum { SHORT_KEY_BYTES = 1024 };

/* Queries that missed the cache, waiting to go to the daemon together. */
typedef struct pending {
    mp_client *client;
    mp_lane *lane; /* taken at the first miss */
    size_t count;
    mp_miss misses[MP_MOST_RPCS];
} pending;

static bool is_cached(const mp_client *client, const mp_query *query)
{
    return client->answers && !mp_handler_find(query->method)->info.uncached;
}

static void plan_in_process(mp_lane *lane, mp_miss *miss)
{
    mp_query *query = miss->query;
    mp_question question = {query->method, query->request, query->rank};
    query->error.status = mp_call_answer(lane->call, question, miss->key, query->progress,
                                         &miss->answer, &query->error);
}

/* Plans in process what the daemon has left, and counts the miss. */
static void settle(mp_client *client, mp_lane *lane, mp_miss *miss)
{
    bool may_fall_back = client->mode == MP_CLIENT_AUTO;
    if (client->mode == MP_CLIENT_IN_PROCESS || (may_fall_back && miss->fallback)) {
        plan_in_process(lane, miss);
    } else if (may_fall_back && miss->query->error.status == MP_EINVAL) {
        /* The fault may lie in the message alone, such as a field that an older daemon lacks. */
        mp_error refusal = miss->query->error;
        plan_in_process(lane, miss);
        if (miss->answer) {
            miss->fallback = MP_FALLBACK_VERSION;
            mp_remote_note_fallback(client, &refusal);
        }
    }
    if (client->mode == MP_CLIENT_IN_PROCESS) {
        client->in_process_answers++;
    } else if (!miss->fallback) {
        client->daemon_answers++;
    } else if (may_fall_back) {
        client->in_process_answers++;
        client->fallbacks[miss->fallback]++;
    }
}

static void answer_pending(pending *batch)
{
    mp_client *client = batch->client;
    if (client->mode != MP_CLIENT_IN_PROCESS)
        mp_remote_ask(client, batch->lane, batch->misses, batch->count);
    for (mp_miss *miss = batch->misses; miss < batch->misses + batch->count; miss++) {
        settle(client, batch->lane, miss);
        if (!miss->answer)
            continue;
        if (is_cached(client, miss->query))
            mp_cache_put(client->answers, miss->answer);
        miss->query->answer = miss->answer;
        miss->query->error.message[0] = '\0';
    }
    batch->count = 0;
    mp_arena_reset(batch->lane->arena);
}

static mp_status take_lane(pending *batch, mp_error *err)
{
    if (!batch->lane)
        batch->lane = mp_lane_take(batch->client);
    return batch->lane ? MP_OK : mp_fail(err, MP_ENOMEM, "out of memory");
}

/* Looks in the cache. Only after a miss is `*key` set, with its bytes in the lane's arena. */
static mp_status recall(pending *batch, mp_query *query, mp_key *key, mp_error *err)
{
    const mp_mapping *mapping = mp_handler_find(query->method)->request;
    uint8_t short_key[SHORT_KEY_BYTES], *lasting;
    size_t bytes =
        mp_request_key(mapping, query->request, query->rank, short_key, sizeof short_key);
    bool fits = bytes <= sizeof short_key;
    mp_cache *answers = batch->client->answers;
    if (fits &&
        (query->answer = mp_cache_get(answers, (mp_key){query->method, {short_key, bytes}})))
        return MP_OK;

    MP_TRY(take_lane(batch, err));
    mp_arena *arena = batch->lane->arena;
    mp_arena_mark start = mp_arena_here(arena);
    MP_ALLOC(arena, lasting, bytes, err);
    *key = (mp_key){query->method, {lasting, bytes}};
    if (fits) {
        memcpy(lasting, short_key, bytes);
        return MP_OK;
    }
    mp_request_key(mapping, query->request, query->rank, lasting, bytes);
    if ((query->answer = mp_cache_get(answers, *key)))
        mp_arena_rewind(arena, start);
    return MP_OK;
}

/* Answers from the cache, or else adds the query to the pending ones. */
static mp_status look_up(pending *batch, mp_query *query, mp_error *err)
{
    const mp_handler *handler = mp_handler_find(query->method);
    if (!handler)
        return mp_fail(err, MP_EINVAL, "method: %u is not an mp_method", query->method);
    if (!query->request && handler->request->field_count)
        return mp_fail(err, MP_EINVAL, "request: NULL");
    mp_key key = {0};
    if (is_cached(batch->client, query))
        MP_TRY(recall(batch, query, &key, err));
    if (query->answer)
        return MP_OK;
    MP_TRY(mp_request_check(handler->request, query->request, err));
    MP_TRY(take_lane(batch, err));
    batch->misses[batch->count++] = (mp_miss){.query = query, .key = key};
    return MP_OK;
}

mp_status mp_client_batch(mp_client *client, mp_query *queries, size_t count)
{
    /* Set field by field, to leave the large array alone. */
    pending batch;
    batch.client = client;
    batch.lane = NULL;
    batch.count = 0;
    size_t most = client->mode == MP_CLIENT_IN_PROCESS ? 1 : MP_MOST_RPCS;
    for (size_t i = 0; i < count; i++) {
        mp_query *query = &queries[i];
        query->answer = NULL;
        query->error.message[0] = '\0';
        query->error.status = look_up(&batch, query, &query->error);
        if (batch.count == most)
            answer_pending(&batch);
    }
    if (batch.count)
        answer_pending(&batch);
    if (batch.lane)
        mp_lane_return(client, batch.lane);
    for (size_t i = 0; i < count; i++)
        MP_TRY(queries[i].error.status);
    return MP_OK;
}

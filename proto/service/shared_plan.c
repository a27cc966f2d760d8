/* Where a plan that all ranks share comes from: the cache, the cluster's store, or the planner. */
#include "service/job.h"

#include <string.h>

bool mp_job_find_plan(mp_job *job)
{
    job->plan = mp_cache_get(job->service->tier[MP_TIER_PLANS], job->key);
    return job->plan != NULL;
}

static const mp_store *store_for(const mp_job *job)
{
    const mp_store *store = &job->service->options.store;
    bool pays = !store->threshold_us || job->effort_us - job->check_us >= store->threshold_us;
    return store->fetch && pays ? store : NULL;
}

bool mp_job_plan_is_long(const mp_job *job)
{
    return job->effort_us > MP_QUICK_US || store_for(job);
}

static mp_status keep(mp_job *job, mp_bytes plan, mp_error *err)
{
    void *value = mp_value_new(job->key, plan.size);
    if (!value)
        return mp_fail(err, MP_ENOMEM, "out of memory");
    mp_cache_put(job->service->tier[MP_TIER_PLANS], memcpy(value, plan.data, plan.size));
    job->plan = value;
    return MP_OK;
}

void mp_job_publish_plan(const mp_job *job)
{
    const mp_store *store = store_for(job);
    if (store)
        store->publish(store->context, job->key, (mp_bytes){job->plan, mp_value_bytes(job->plan)});
}

static bool fetch(const mp_job *job, const mp_handler *handler, mp_bytes *plan)
{
    const mp_store *store = store_for(job);
    mp_bytes stored;
    if (!store || !store->fetch(store->context, job->key, job->arena, &stored))
        return false;
    mp_status status = handler->load(job, stored, plan, NULL);
    /* A plan that is too large to check says nothing of the store's health. */
    if (status != MP_ELIMIT && status != MP_ENOMEM)
        ++*(status == MP_OK ? &job->service->store_hits : &job->service->store_rejects);
    return status == MP_OK;
}

static mp_status build(const mp_job *job, const mp_handler *handler, mp_bytes *plan, mp_error *err)
{
    size_t failures = mp_arena_failures(job->arena);
    mp_status status = handler->build(job, plan, err);
    MP_TRY(mp_job_had_room(job, failures, err));
    job->service->plans_built += status == MP_OK;
    return status;
}

mp_status mp_job_obtain_plan(mp_job *job, const mp_handler *handler, bool *fetched, mp_error *err)
{
    mp_arena_mark start = mp_arena_here(job->arena);
    mp_bytes plan;
    *fetched = fetch(job, handler, &plan);
    if (!*fetched) {
        mp_arena_rewind(job->arena, start);
        MP_TRY(build(job, handler, &plan, err));
    }
    MP_TRY(keep(job, plan, err));
    mp_arena_rewind(job->arena, start);
    if (!*fetched)
        mp_job_publish_plan(job);
    return MP_OK;
}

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
    return store->fetch && job->effort_us >= store->threshold_us ? store : NULL;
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

mp_status mp_job_obtain_plan(mp_job *job, const mp_handler *handler, bool *fetched, mp_error *err)
{
    const mp_store *store = store_for(job);
    mp_arena_mark start = mp_arena_here(job->arena);
    mp_bytes stored, plan;
    bool found = store && store->fetch(store->context, job->key, job->arena, &stored);
    *fetched = found && handler->load(job, stored, &plan, NULL) == MP_OK;
    if (found)
        ++*(*fetched ? &job->service->store_hits : &job->service->store_rejects);
    if (!*fetched) {
        mp_arena_rewind(job->arena, start);
        MP_TRY(handler->build(job, &plan, err));
        job->service->plans_built++;
    }
    MP_TRY(keep(job, plan, err));
    if (store && !*fetched)
        store->publish(store->context, job->key, plan, found);
    mp_arena_rewind(job->arena, start);
    return MP_OK;
}

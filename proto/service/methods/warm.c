#include "convert/mappings.h"
#include "service/job.h"

static mp_status warm_one(const mp_job *whole, const mp_handler *handler, const void *request,
                          mp_warmed *warmed, mp_error *err)
{
    mp_job job = *whole;
    job.request = request;
    mp_arena_mark start = mp_arena_here(job.arena);
    MP_TRY(handler->prepare(&job, err));
    if (mp_job_find_plan(&job)) {
        warmed->cached++;
        mp_job_publish_plan(&job); /* the store may have been down, or have lost it */
    } else {
        bool fetched;
        MP_TRY(mp_job_obtain_plan(&job, handler, &fetched, err));
        ++*(fetched ? &warmed->fetched : &warmed->planned);
    }
    mp_value_release(job.plan);
    mp_arena_rewind(job.arena, start);
    return MP_OK;
}

static mp_status warm(const mp_job *job, void *answer, mp_error *err)
{
    const mp_warm_request *request = job->request;
    size_t total = request->plan_count + request->transfer_count;
    for (size_t done = 0; done < total; done++) {
        if (!mp_progress_report(job->progress, (int64_t)done, (int64_t)total))
            return mp_fail(err, MP_ECANCELLED, "cancelled after %zu of %zu plans", done, total);
        bool is_plan = done < request->plan_count;
        size_t i = is_plan ? done : done - request->plan_count;
        mp_status status =
            is_plan ? warm_one(job, &mp_plan_handler, &request->plans[i], answer, err)
                    : warm_one(job, &mp_transfer_handler, &request->transfers[i], answer, err);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "%s[%zu]: ", is_plan ? "plans" : "transfers", i);
    }
    return MP_OK;
}

const mp_handler mp_warm_handler = {
    .info = {MP_METHOD_NAMED("Warm", MP_MODEL_REQUEST_BYTES), .uncached = true, .bulk = true},
    .request = &mp_warm_request_mapping,
    .answer = &mp_warmed_mapping,
    .render = warm,
};

/* Infer and Propagate. */
#include "convert/mappings.h"
#include "service/job.h"

static bool is_quick(const mp_job *job)
{
    return mp_infer_is_quick(job->request);
}

static mp_status infer(const mp_job *job, void *answer, mp_error *err)
{
    return mp_infer(job->arena, job->request, job->rank, answer, err);
}

const mp_handler mp_infer_handler = {
    .info = {MP_METHOD_NAMED("Infer", MP_REQUEST_BYTES)},
    .request = &mp_infer_request_mapping,
    .answer = &mp_inference_mapping,
    .is_quick = is_quick,
    .render = infer,
};

static mp_status propagate(const mp_job *job, void *answer, mp_error *err)
{
    return mp_propagate(job->arena, job->request, job->progress, answer, err);
}

const mp_handler mp_propagate_handler = {
    .info = {MP_METHOD_NAMED("Propagate", MP_REQUEST_BYTES), .bulk = true},
    .request = &mp_propagate_request_mapping,
    .answer = &mp_propagation_mapping,
    .render = propagate,
};

/* Transfer and EstimateTransfer. */
#include "convert/mappings.h"
#include "service/job.h"

enum { LEAST_TRANSFER_US = 1000 };

static mp_status prepare(mp_job *job, mp_error *err)
{
    const mp_transfer_request *request = job->request;
    const mp_transfer_problem *problem;
    MP_TRY(mp_transfer_parse(job->arena, request, &problem, err));
    job->problem = problem;
    job->key.kind = MP_METHOD_TRANSFER;
    job->key.bytes.data = mp_transfer_key(problem, &job->key.bytes.size);
    job->effort_us = LEAST_TRANSFER_US + (int64_t)request->tensor_count;
    return MP_OK;
}

static mp_bytes bytes_of(const mp_transfer_plan *plan)
{
    return (mp_bytes){(const uint8_t *)plan, mp_transfer_plan_bytes(plan)};
}

static mp_status build(const mp_job *job, mp_bytes *out, mp_error *err)
{
    const mp_transfer_plan *plan;
    MP_TRY(mp_transfer_build(job->arena, job->problem, job->progress, &plan, err));
    *out = bytes_of(plan);
    return MP_OK;
}

static mp_status load(const mp_job *job, mp_bytes stored, mp_bytes *out, mp_error *err)
{
    const mp_transfer_plan *plan;
    MP_TRY(mp_transfer_load(job->arena, job->problem, stored.data, stored.size, &plan, err));
    *out = bytes_of(plan);
    return MP_OK;
}

static mp_status render(const mp_job *job, void *answer, mp_error *err)
{
    return mp_transfer_view_build(job->arena, job->problem, job->plan, job->rank, answer, err);
}

const mp_handler mp_transfer_handler = {
    .info = {MP_METHOD_NAMED("Transfer", MP_MODEL_REQUEST_BYTES)},
    .request = &mp_transfer_request_mapping,
    .answer = &mp_transfer_view_mapping,
    .prepare = prepare,
    .build = build,
    .load = load,
    .render = render,
};

static mp_status rank_candidates(const mp_job *job, void *answer, mp_error *err)
{
    const mp_ranking_request *request = job->request;
    mp_ranking *ranking = answer;
    ranking->count = request->candidate_count;
    return mp_transfer_rank(job->arena, &request->model, request->candidates, ranking->count,
                            job->progress, &ranking->candidates, err);
}

const mp_handler mp_ranking_handler = {
    .info = {MP_METHOD_NAMED("EstimateTransfer", MP_MODEL_REQUEST_BYTES), .bulk = true},
    .request = &mp_ranking_request_mapping,
    .answer = &mp_ranking_mapping,
    .render = rank_candidates,
};

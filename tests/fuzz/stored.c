#include "fuzz/stored.h"

typedef struct either_problem {
    mp_problem move;
    const mp_transfer_problem *transfer;
} either_problem;

static mp_status parse(mp_arena *arena, const mp_query *query, either_problem *out, mp_error *err)
{
    out->transfer = NULL;
    if (query->method == MP_METHOD_PLAN)
        return mp_problem_parse(query->request, &out->move, err);
    if (query->method == MP_METHOD_TRANSFER)
        return mp_transfer_parse(arena, query->request, &out->transfer, err);
    return mp_fail(err, MP_EUNIMPLEMENTED, "%s stores no plan", mp_method_name(query->method));
}

mp_status stored_plan_build(mp_arena *arena, const mp_query *query, mp_bytes *out, mp_error *err)
{
    either_problem problem;
    MP_TRY(parse(arena, query, &problem, err));
    if (problem.transfer) {
        const mp_transfer_plan *plan;
        MP_TRY(mp_transfer_build(arena, problem.transfer, NULL, &plan, err));
        *out = (mp_bytes){(const uint8_t *)plan, mp_transfer_plan_bytes(plan)};
        return MP_OK;
    }
    const mp_plan *plan;
    MP_TRY(mp_plan_build(arena, &problem.move, &plan, err));
    *out = (mp_bytes){(const uint8_t *)plan, mp_plan_bytes(plan)};
    return MP_OK;
}

mp_status stored_plan_load(mp_arena *arena, const mp_query *query, mp_bytes plan, mp_error *err)
{
    either_problem problem;
    MP_TRY(parse(arena, query, &problem, err));
    if (problem.transfer) {
        const mp_transfer_plan *loaded;
        mp_transfer_view view;
        MP_TRY(mp_transfer_load(arena, problem.transfer, plan.data, plan.size, &loaded, err));
        return mp_transfer_view_build(arena, problem.transfer, loaded, query->rank, &view, err);
    }
    const mp_plan *loaded;
    mp_view view;
    MP_TRY(mp_plan_load(arena, &problem.move, plan.data, plan.size, &loaded, err));
    return mp_view_build(arena, &problem.move, loaded, query->rank, &view, err);
}

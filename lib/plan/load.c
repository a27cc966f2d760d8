/* Stored plans. Only the arrangements are believed, once they are well formed: the plan is built
 * again along them, must come out as the same bytes, and must then pass the checker. */
#include "meshplan/check.h"
#include "plan/stored.h"

#include <string.h>

static bool digit_in_mesh(const mp_digit *digit, const mp_mesh *mesh)
{
    if (digit->axis < 0 || digit->axis >= mesh->axis_count || digit->size < 2 || digit->stride < 1)
        return false;
    int64_t low = mesh->stride[digit->axis], high = low * mesh->size[digit->axis];
    return digit->stride % low == 0 && high % ((int64_t)digit->stride * digit->size) == 0;
}

static bool digits_apart(mp_digits digits, const mp_mesh *mesh, uint32_t allowed_axes)
{
    for (const mp_digit *a = digits.at; a < digits.at + digits.count; a++) {
        if (a->axis == -1 && a->size == 1 && a->stride == 1)
            continue;
        if (!digit_in_mesh(a, mesh) || !(allowed_axes >> a->axis & 1))
            return false;
        for (const mp_digit *b = digits.at; b < a; b++)
            if (b->axis >= 0 && a->stride % (b->stride * b->size) &&
                b->stride % (a->stride * a->size))
                return false;
    }
    return true;
}

static bool places_in_order(mp_digits digits, int ndim)
{
    int partings = 0;
    for (const mp_digit *digit = digits.at; digit < digits.at + digits.count; digit++) {
        partings += digit->size == 1;
        if (digit->dim < 0 || digit->dim >= ndim || digit->outer < 1 ||
            digit->outer > MP_MAX_TENSOR_BYTES / digit->size)
            return false;
        if (digit > digits.at &&
            (digit[-1].dim > digit->dim ||
             (digit[-1].dim == digit->dim && digit->outer % mp_digit_end(digit - 1))))
            return false;
    }
    return partings <= MP_MAX_PLACED - MP_MAX_DIGITS;
}

/* Collectives change nothing but their own digits, and those go where the others leave room. */
static bool collective_fits(const mp_leg *leg)
{
    if (!mp_nested_surplus(leg->before, leg->after))
        return false;
    int32_t before = mp_digits_volume(leg->before), after = mp_digits_volume(leg->after);
    if (leg->op == MP_STEP_ALL_GATHER)
        return mp_nested_surplus(leg->after, leg->before) == 1;
    if (leg->op == MP_STEP_ALL_TO_ALL)
        return before == after;
    return mp_nested_surplus(leg->before, leg->after) == 1;
}

static const mp_route *retrace(mp_planner *planner, const mp_route *route, const mp_leg *leg)
{
    bool exchange = leg->op == MP_STEP_EXCHANGE, reduces_all = leg->op == MP_STEP_ALL_REDUCE;
    const mp_problem *problem = planner->problem;
    const mp_mesh *mesh = exchange ? &problem->dst.mesh : planner->mesh;
    uint32_t axes = 0;
    for (int axis = 0; axis < mesh->axis_count; axis++)
        axes |= (uint32_t)(exchange ? !problem->dst.layout.pending[axis]
                                    : planner->free_axes >> axis & 1)
                << axis;
    mp_digits digits = reduces_all ? leg->group : leg->after;
    if (leg->op >= MP_STEP_OP_COUNT || leg->reduce > MP_REDUCE_ANY ||
        digits.count > MP_MAX_PLACED ||
        (exchange ? !planner->may_exchange
                  : !planner->one_mesh && route->leg.op == MP_STEP_EXCHANGE) ||
        (leg->op == MP_STEP_PERMUTE && !planner->one_mesh) || !digits_apart(digits, mesh, axes))
        return NULL;
    if (reduces_all ? mp_digits_volume(digits) >> digits.count == 0
                    : !places_in_order(digits, planner->shape.ndim))
        return NULL;
    mp_leg from_route = {.op = leg->op, .before = route->leg.after, .after = digits};
    if (!exchange && !reduces_all && leg->op != MP_STEP_PERMUTE && !collective_fits(&from_route))
        return NULL;
    return mp_route_extend(planner, route, leg->op, leg->reduce, digits);
}

static bool leg_in_bounds(const mp_stored_leg *stored, const char *end)
{
    ptrdiff_t room = end - (const char *)stored - (ptrdiff_t)sizeof *stored;
    return room >= 0 &&
           (size_t)room / sizeof(mp_digit) >= (size_t)stored->group_count + stored->after_count;
}

static const mp_route *retrace_all(mp_planner *planner, const mp_plan *plan, size_t bytes)
{
    enum { MOST_LEGS = 128 };
    const char *end = (const char *)plan + bytes;
    if (bytes < sizeof *plan || plan->leg_count > MOST_LEGS ||
        !leg_in_bounds((const mp_stored_leg *)(plan + 1), end))
        return NULL;
    const mp_route *route = planner->start;
    mp_leg_reader reader;
    mp_leg_reader_init(&reader, plan);
    for (int32_t i = 0; route && i < plan->leg_count; i++) {
        if (!leg_in_bounds(reader.next, end))
            return NULL;
        mp_leg_reader_advance(&reader);
        route = retrace(planner, route, &reader.leg);
    }
    return route;
}

mp_status mp_plan_load(mp_arena *arena, const mp_problem *problem, const void *data, size_t bytes,
                       const mp_plan **out, mp_error *err)
{
    mp_planner planner;
    MP_TRY(mp_planner_init(&planner, arena, problem, NULL, err));
    const mp_plan *aligned = mp_arena_copy(arena, data, bytes, 1);
    const mp_route *route = aligned ? retrace_all(&planner, aligned, bytes) : NULL;
    if (!aligned || planner.out_of_memory)
        return mp_arena_fail(arena, err);
    mp_plan *plan = NULL;
    if (route)
        MP_TRY(mp_plan_store(&planner, route, &plan, err));
    if (!plan || plan->bytes != bytes || memcmp((const void *)plan, data, bytes) != 0)
        return mp_fail(err, MP_EINVAL, "the stored plan is damaged, or is for another request");

    mp_arena_mark mark = mp_arena_here(arena);
    mp_view view;
    MP_TRY(mp_view_build(arena, problem, plan, MP_ALL_RANKS, &view, err));
    MP_TRY(mp_view_check(arena, problem, &view, NULL, err));
    mp_arena_rewind(arena, mark);
    *out = plan;
    return MP_OK;
}

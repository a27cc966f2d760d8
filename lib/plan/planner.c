/* Runs the generators, skipping each that cannot win. */
#include "plan/planner.h"

/* Offers a route that has reached the target, or its fan-out. */
static void arrive(mp_planner *planner, const mp_route *route, mp_digits reached)
{
    mp_step_op share = planner->one_mesh ? MP_STEP_ALL_GATHER : MP_STEP_EXCHANGE;
    if (reached.at != planner->target.at)
        route = mp_route_extend(planner, route, share, MP_REDUCE_NONE, planner->target);
    mp_route_offer(planner, route);
}

static bool finish_at(mp_planner *planner, const mp_route *route, mp_digits target)
{
    uint32_t uneven = !planner->even;
    if (target.at != planner->target.at)
        mp_digits_largest_tile(target, &planner->shape, &uneven);
    bool closed_form = planner->one_mesh && !planner->classic && !uneven && !route->uneven_dims;
    if (closed_form) {
        const mp_route *found = mp_route_nested(planner, route, target);
        bool nested = found;
        if (nested && route == planner->start && target.at == planner->target.at)
            planner->floor = found->score.traffic;
        if (!nested)
            found = mp_route_permuted(planner, route, target, planner->may_exchange);
        arrive(planner, found, target);
        if (found && (nested || (found->score.demand == MP_NEEDS_WHOLE_AXES && !planner->timed)) &&
            found->score.traffic - route->score.traffic <= planner->target_tile)
            return true;
        if (!planner->may_exchange)
            arrive(planner, mp_route_two_hops(planner, route, target), target);
    }
    if (!planner->may_exchange)
        return false;
    const mp_route *exchanged =
        mp_route_extend(planner, route, MP_STEP_EXCHANGE, MP_REDUCE_NONE, target);
    arrive(planner, exchanged, target);
    /* With blocks, ranks hold much of their targets already, and unevenly. Fewer replicas to deal
     * among can then balance better. */
    if (closed_form && (mp_digits_any_blocked(target) || mp_digits_any_blocked(route->leg.after)))
        arrive(planner,
               mp_route_extend(planner, mp_route_slice_ahead(planner, route, target),
                               MP_STEP_EXCHANGE, MP_REDUCE_NONE, target),
               target);
    return exchanged && (closed_form || planner->needs_exchange);
}

bool mp_planner_finish(mp_planner *planner, const mp_route *route)
{
    if (!route)
        return false;
    if (planner->fan_out.count)
        finish_at(planner, route, planner->fan_out);
    return finish_at(planner, route, planner->target);
}

static mp_status refuse_without_exchange(const mp_planner *planner, mp_error *err)
{
    const char *move = !planner->one_mesh ? "a move to another mesh or other ranks"
                       : planner->classic ? "a move of blocks"
                                          : "a move of blocks that do not divide their extent";
    mp_profile steps = planner->problem->options.steps;
    if (planner->too_many_pairs)
        return mp_fail(err, MP_ELIMIT,
                       "topology: ranks x ranks of a node is above an exchange's limit of %d",
                       MP_MAX_NODE_PAIRS);
    if (steps == MP_PROFILE_ANY)
        return mp_fail(err, MP_EPRECOND, "shape: %s takes an exchange, which needs every extent",
                       move);
    return mp_fail(err, MP_EPRECOND, "steps: \"%s\" has no step for %s; use \"any\"",
                   mp_profile_name(steps), move);
}

static mp_status explain_failure(const mp_planner *planner, mp_error *err)
{
    if (planner->out_of_memory)
        return mp_arena_fail(planner->arena, err);
    if (planner->too_many_blocks)
        return mp_fail(
            err, MP_ELIMIT,
            "from, to: the blocks of all ranks' tiles are above an exchange's limit of %d",
            MP_MAX_EXCHANGE_BLOCKS);
    if (planner->problem->options.sorted_groups)
        return mp_fail(err, MP_EPRECOND,
                       "sorted_groups: this rank list puts a group that the move needs out of "
                       "ascending order; lift sorted_groups");
    return mp_fail(err, MP_EINTERNAL, "no generator found a plan");
}

mp_status mp_planner_run(mp_planner *planner, const mp_route **out, mp_error *err)
{
    if (planner->needs_exchange && !planner->may_exchange)
        return refuse_without_exchange(planner, err);
    *out = planner->start;
    if (planner->one_mesh && !planner->pending_axes &&
        mp_digits_equal(planner->start->leg.after, planner->target)) {
        planner->floor = 0;
        return MP_OK;
    }
    mp_digit_list fan_out;
    if (planner->timed && !planner->classic && !planner->one_node && mp_fan_out(planner, &fan_out))
        planner->fan_out = mp_digits_of(&fan_out);
    if (planner->pending_axes || !mp_planner_finish(planner, planner->start))
        mp_search(planner, MP_LEAST_TRAFFIC);
    if (planner->timed && (planner->pending_axes || !planner->needs_exchange))
        mp_search(planner, MP_LEAST_TIME);
    planner->fan_out = (mp_digits){NULL, 0};
    *out = planner->best[planner->timed ? MP_LEAST_TIME : MP_LEAST_TRAFFIC];
    return *out && !planner->out_of_memory ? MP_OK : explain_failure(planner, err);
}

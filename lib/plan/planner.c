/* Runs the generators, skipping each that cannot win. */
#include "plan/exchange.h"

/* Costing an uneven exchange takes a pass over the ranks. Past this much of that work, a search's
 * routes are compared by a rough figure, and only the best of them is costed, at the end. */
enum { MEASURING_BUDGET = 8000 };

/* Where the generators aim: at the target, or at its fan-out, which one more step completes. */
typedef struct aim {
    mp_digits digits;
    bool fanned_out, by_exchange;
} aim;

static bool measuring_is_dear(const mp_planner *planner)
{
    int64_t ranks = mp_max(planner->mesh->rank_count, planner->problem->dst.mesh.rank_count);
    return planner->measuring_work + ranks > MEASURING_BUDGET;
}

static void arrive(mp_planner *planner, const mp_route *route, aim reached)
{
    mp_step_op share = planner->one_mesh ? MP_STEP_ALL_GATHER : MP_STEP_EXCHANGE;
    if (reached.fanned_out)
        route = mp_route_extend(planner, route, share, MP_REDUCE_NONE, planner->target);
    mp_route_offer(planner, route);
}

/* Whether a closed form that goes on from `route` leaves no reason to cost an exchange. With a
 * topology, that can save a round. */
static bool beats_exchange(const mp_planner *planner, const mp_route *route, const mp_route *found,
                           bool nested)
{
    if (!found || found->score.traffic - route->score.traffic > planner->target_tile)
        return false;
    if (planner->timed)
        return nested &&
               (found->score.rounds <= route->score.rounds + 1 || measuring_is_dear(planner));
    return nested || found->score.demand == MP_NEEDS_WHOLE_AXES;
}

/* Returns whether one of them has the least traffic, and `*unbeaten` whether an exchange has
 * nothing to win. */
static bool offer_closed_forms(mp_planner *planner, const mp_route *route, aim to, bool *unbeaten)
{
    const mp_route *found = mp_route_nested(planner, route, to.digits);
    bool nested = found;
    if (!nested)
        found = mp_route_permuted(planner, route, to.digits, to.by_exchange);
    arrive(planner, found, to);
    *unbeaten = beats_exchange(planner, route, found, nested);
    if (nested || *unbeaten)
        return true;
    if (!to.by_exchange)
        arrive(planner, mp_route_two_hops(planner, route, to.digits), to);
    return false;
}

static bool offer_exchange(mp_planner *planner, const mp_route *route, aim to)
{
    route = mp_route_extend(planner, route, MP_STEP_EXCHANGE, MP_REDUCE_NONE, to.digits);
    arrive(planner, route, to);
    return route;
}

static bool finish_at(mp_planner *planner, const mp_route *route, aim to)
{
    uint32_t uneven = !planner->even;
    if (to.fanned_out)
        mp_digits_largest_tile(to.digits, &planner->shape, &uneven);
    bool closed_form = planner->one_mesh && !planner->classic && !uneven && !route->uneven_dims;
    bool unbeaten = false, least = closed_form && offer_closed_forms(planner, route, to, &unbeaten);
    if (unbeaten || !to.by_exchange)
        return least;
    bool exchanged = offer_exchange(planner, route, to);
    /* With blocks, every rank may hold some of its target already, and unevenly. Fewer replicas to
     * deal among can then balance better. */
    if (closed_form && !mp_leaves_a_rank_nothing(route->leg.after, to.digits))
        offer_exchange(planner, mp_route_slice_ahead(planner, route, to.digits), to);
    return least || (exchanged && (closed_form || planner->needs_exchange));
}

static bool finish(mp_planner *planner, const mp_route *route, bool by_exchange)
{
    if (planner->fan_out.count)
        finish_at(planner, route, (aim){planner->fan_out, true, by_exchange});
    return finish_at(planner, route, (aim){planner->target, false, by_exchange});
}

static bool exchange_needs_measuring(const mp_planner *planner, const mp_route *route)
{
    return !planner->even || !planner->one_mesh || route->uneven_dims ||
           !mp_leaves_a_rank_nothing(route->leg.after, planner->target);
}

static void postpone_exchange(mp_planner *planner, const mp_route *route)
{
    mp_leg leg = {MP_STEP_EXCHANGE, .before = route->leg.after, .after = planner->target};
    mp_dealing dealing;
    mp_dealing_init(&dealing, planner->problem, &leg);
    int64_t load =
        mp_max(planner->target_tile, mp_saturate(mp_dealing_share(&dealing, route->tile)));
    int64_t cost = planner->timed ? mp_saturating_add(route->score.time_ns,
                                                      mp_link_time(planner, leg.op, 0, load))
                                  : mp_saturating_add(route->score.traffic, load);
    if (!planner->postponed || cost < planner->postponed_cost) {
        planner->postponed = route;
        planner->postponed_cost = cost;
    }
}

bool mp_planner_finish(mp_planner *planner, const mp_route *route)
{
    if (!route)
        return false;
    bool postpones = planner->may_exchange && measuring_is_dear(planner) &&
                     exchange_needs_measuring(planner, route);
    if (postpones)
        postpone_exchange(planner, route);
    return finish(planner, route, planner->may_exchange && !postpones);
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

static const mp_route *find_best(mp_planner *planner)
{
    if (planner->one_mesh && !planner->pending_axes &&
        mp_digits_equal(planner->start->leg.after, planner->target))
        return planner->start;
    mp_digit_list fan_out;
    if (planner->timed && !planner->classic && planner->nodes->count > 1 &&
        mp_fan_out(planner, &fan_out))
        planner->fan_out = mp_digits_of(&fan_out);
    if (planner->pending_axes || !finish(planner, planner->start, planner->may_exchange))
        mp_search(planner, MP_LEAST_TRAFFIC);
    if (planner->timed && (planner->pending_axes || !planner->needs_exchange))
        mp_search(planner, MP_LEAST_TIME);
    if (planner->postponed)
        finish(planner, planner->postponed, true);
    planner->fan_out = (mp_digits){NULL, 0};
    return planner->best[planner->timed ? MP_LEAST_TIME : MP_LEAST_TRAFFIC];
}

mp_status mp_planner_run(mp_planner *planner, const mp_route **out, mp_error *err)
{
    if (planner->needs_exchange && !planner->may_exchange)
        return refuse_without_exchange(planner, err);
    const mp_route *best = find_best(planner);
    if (planner->out_of_memory || (!best && !planner->gave_up))
        return explain_failure(planner, err);
    if (best && planner->timed)
        mp_planner_affords(planner, MP_LEAST_TIME, best->score.time_ns);
    else if (best)
        mp_planner_affords(planner, MP_LEAST_TRAFFIC, best->score.traffic);
    *out = planner->gave_up ? NULL : best;
    return MP_OK;
}

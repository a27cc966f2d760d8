#include "plan/exchange.h"
#include "plan/planner.h"

enum { LEG_WORK = 12 }; /* search moves that take as long as building a leg */

/* The digits that the leg places, moves or removes, outermost first. */
static bool find_changed_digits(const mp_leg *leg, mp_digit_list *group)
{
    bool removes = mp_op_concatenates(leg->op);
    mp_digits others = removes ? leg->after : leg->before;
    mp_digits digits = removes ? leg->before : leg->after;
    mp_digit_list room;
    if (!mp_digits_refine(&digits, others, &room))
        return false;
    for (const mp_digit *digit = digits.at; digit < digits.at + digits.count; digit++) {
        if (digit->size == 1)
            continue;
        bool changes = !mp_digits_find(others, digit);
        if (leg->op == MP_STEP_ALL_TO_ALL) {
            if (changes)
                return false;
            mp_digit landed = mp_digits_locate(others, *digit);
            changes = !mp_digit_same_place(digit, &landed);
        }
        if (changes)
            group->at[group->count++] = *digit;
    }
    return true;
}

/* Ranks trade data only along the axes that either end uses, save those that lead both alike. */
static void find_trading_axes(const mp_mesh *mesh, const mp_leg *leg, mp_digit_list *group)
{
    uint32_t axes = mp_digits_axes(leg->before) | mp_digits_axes(leg->after);
    for (int i = 0; i < leg->before.count;) {
        int dim = leg->before.at[i].dim;
        mp_digits from = mp_digits_on_dim(leg->before, dim), to = mp_digits_on_dim(leg->after, dim);
        for (int k = 0; k < from.count && k < to.count; k++) {
            if (!mp_digits_equal((mp_digits){from.at + k, 1}, (mp_digits){to.at + k, 1}))
                break;
            if (from.at[k].axis >= 0 && from.at[k].size == mesh->size[from.at[k].axis])
                axes &= ~(1U << from.at[k].axis);
        }
        i += from.count;
    }
    for (int axis = 0; axis < mesh->axis_count; axis++)
        if (axes >> axis & 1)
            group->at[group->count++] = mp_axis_digit(mesh, axis);
}

static bool along_whole_axes(const mp_mesh *mesh, mp_digits group)
{
    int32_t whole = 1;
    for (uint32_t axes = mp_digits_axes(group); axes; axes &= axes - 1)
        whole *= mesh->size[__builtin_ctz(axes)];
    return whole == mp_digits_volume(group);
}

static bool several(uint32_t mask)
{
    return mask & (mask - 1);
}

static bool weigh_collective(mp_planner *planner, mp_route *next, int64_t *load)
{
    const mp_plan_options *options = &planner->problem->options;
    const mp_leg *leg = &next->leg;
    uint32_t split = 0, concatenated = 0, uneven = next->earlier->uneven_dims | next->uneven_dims;
    if (uneven || planner->classic)
        mp_leg_dims(leg, &split, &concatenated);
    uneven &= split | concatenated;
    if ((planner->classic && (several(split) || several(concatenated))) ||
        (leg->op == MP_STEP_ALL_TO_ALL && options->no_all_to_all))
        return false;
    /* Another member order takes blocks, and blocks must divide. */
    bool may_reorder = leg->op == MP_STEP_ALL_REDUCE || (!planner->classic && !uneven);
    if (!mp_group_allowed(planner, next->digits, leg->group.count, may_reorder))
        return false;
    if (leg->op == MP_STEP_SLICE)
        return true;
    if (!along_whole_axes(planner->mesh, leg->group))
        next->score.demand = MP_NEEDS_NEW_GROUPS;
    *load = uneven ? mp_uneven_load(leg, &planner->shape, &planner->work)
                   : mp_even_load(leg->op, next->earlier->tile, next->tile,
                                  mp_digits_volume(leg->group));
    return true;
}

/* Between even arrangements on one mesh, the dealing gives no sender more than a target tile. If
 * each tile has one sender, that sender keeps as much as every rank holds already. */
static bool weigh_even_exchange(const mp_planner *planner, const mp_route *next, int64_t *load)
{
    const mp_leg *leg = &next->leg;
    if (!planner->one_mesh || next->uneven_dims || next->earlier->uneven_dims)
        return false;
    *load = mp_even_lack(leg->before, leg->after, next->tile);
    if (*load < 0 || *load == next->tile)
        return *load >= 0;
    mp_dealing dealing;
    mp_dealing_init(&dealing, planner->problem, leg);
    return dealing.senders == 1;
}

static bool weigh_exchange(mp_planner *planner, mp_route *next, int64_t *load, int64_t *time_ns)
{
    mp_leg *leg = &next->leg;
    leg->spanning =
        !planner->one_mesh || !mp_group_allowed(planner, next->digits, leg->group.count, true);
    if (next->score.demand < MP_NEEDS_EXCHANGE)
        next->score.demand = MP_NEEDS_EXCHANGE;
    if (weigh_even_exchange(planner, next, load))
        return true;
    mp_exchange_load measured;
    if (!mp_exchange_measure(planner, leg, planner->timed, &measured))
        return false;
    *load = measured.busiest;
    *time_ns = measured.time_ns;
    return true;
}

static bool find_group(const mp_planner *planner, const mp_leg *leg, mp_digits digits,
                       mp_digit_list *group)
{
    group->count = 0;
    if (leg->op == MP_STEP_ALL_REDUCE)
        mp_digits_copy(group, digits);
    else if (leg->op != MP_STEP_PERMUTE && leg->op != MP_STEP_EXCHANGE)
        return find_changed_digits(leg, group);
    else if (planner->one_mesh)
        find_trading_axes(planner->mesh, leg, group);
    return true;
}

/* A copy of the leg in the arena, after `route` and with its score so far. */
static mp_route *append_leg(mp_planner *planner, const mp_route *route, const mp_leg *leg)
{
    size_t digit_bytes = (size_t)(leg->group.count + leg->after.count) * sizeof(mp_digit);
    mp_route *next = mp_planner_alloc(planner, 1, sizeof *next + digit_bytes);
    if (!next)
        return NULL;
    mp_digit *placed = next->digits + leg->group.count;
    for (int i = 0; i < leg->group.count; i++) {
        const mp_digit *member = &leg->group.at[i];
        next->digits[i] = (mp_digit){0, 0, member->axis, member->size, member->stride};
    }
    for (int i = 0; i < leg->after.count; i++)
        placed[i] = leg->after.at[i];
    next->earlier = route;
    next->leg = (mp_leg){leg->op,
                         leg->reduce,
                         route->leg.after,
                         {placed, leg->after.count},
                         {next->digits, leg->group.count},
                         leg->relay,
                         false};
    next->score = route->score;
    next->tile = mp_digits_largest_tile(next->leg.after, &planner->shape, &next->uneven_dims);
    return next;
}

/* Adds the last leg to the route's score; false if the options forbid it. */
static bool score_leg(mp_planner *planner, mp_route *route)
{
    mp_step_op op = route->leg.op;
    int64_t load = op == MP_STEP_PERMUTE ? route->earlier->tile : 0, time_ns = -1;
    if (op == MP_STEP_EXCHANGE ? !weigh_exchange(planner, route, &load, &time_ns)
                               : op != MP_STEP_PERMUTE && !weigh_collective(planner, route, &load))
        return false;
    mp_score *score = &route->score;
    if (planner->timed && time_ns < 0)
        time_ns = mp_step_time(planner, op, load, route->leg.group);
    if (planner->timed)
        score->time_ns = mp_saturating_add(score->time_ns, time_ns);
    score->traffic = mp_saturating_add(score->traffic, load);
    score->peak = mp_max(score->peak, route->tile);
    score->rounds += load > 0;
    score->legs++;
    return true;
}

const mp_route *mp_route_extend(mp_planner *planner, const mp_route *route, mp_step_op op,
                                mp_reduce reduce, mp_digits digits)
{
    if (!route)
        return NULL;
    bool crossed = !planner->one_mesh && route->leg.op == MP_STEP_EXCHANGE;
    mp_digit_list after, group;
    mp_leg leg = {op, reduce, route->leg.after, route->leg.after, {group.at, 0}, crossed, false};
    if (op != MP_STEP_ALL_REDUCE)
        leg.after = (mp_digits){after.at, mp_digits_merge(digits, after.at)};
    if (!find_group(planner, &leg, digits, &group))
        return NULL;
    if (op == MP_STEP_PERMUTE || op == MP_STEP_EXCHANGE
            ? planner->one_mesh && mp_digits_equal(leg.before, leg.after)
            : group.count == 0)
        return route;
    leg.group.count = group.count;
    planner->work += LEG_WORK;
    mp_route *next = append_leg(planner, route, &leg);
    return next && score_leg(planner, next) ? next : NULL;
}

mp_wide mp_score_key(const mp_planner *planner, const mp_score *score, mp_objective objective)
{
    /* `classic` cannot always keep to the peak limit cheaply, so there it only breaks ties. */
    uint64_t oversized = score->peak > planner->peak_limit;
    uint64_t major = (uint64_t)(objective == MP_LEAST_TIME ? score->time_ns : score->traffic);
    uint64_t minor = oversized << 60 | (uint64_t)score->demand << 56 |
                     (uint64_t)score->rounds << MP_SCORE_TIE_BITS | (uint64_t)score->legs;
    return (oversized && !planner->classic ? MP_SCORE_OVERSIZED : 0) | (mp_wide)major << 64 | minor;
}

static void keep_if_best(mp_planner *planner, const mp_route *route, mp_objective objective)
{
    const mp_route **best = &planner->best[objective];
    if (route && (!*best || mp_score_key(planner, &route->score, objective) <
                                mp_score_key(planner, &(*best)->score, objective)))
        *best = route;
}

void mp_route_offer(mp_planner *planner, const mp_route *route)
{
    keep_if_best(planner, route, MP_LEAST_TRAFFIC);
    if (!planner->timed || !route)
        return;
    keep_if_best(planner, route, MP_LEAST_TIME);
    if (!planner->classic)
        keep_if_best(planner, mp_route_by_nodes(planner, route), MP_LEAST_TIME);
}

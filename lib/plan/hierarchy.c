/* Plans that know nodes: data crosses to a node once and fans out inside it, and terms are added up
 * inside a node before they leave it. */
#include "plan/planner.h"

/* Cuts the arrangement further by `digit`, where its tile divides if there is such a dimension, and
 * else along its longest. False if no dimension can take it. */
static bool cut_further(const mp_planner *planner, mp_digit_list *list, mp_digit digit)
{
    int64_t best = 0;
    for (int dim = 0; dim < planner->shape.ndim; dim++) {
        mp_digits on_dim = mp_digits_on_dim(mp_digits_of(list), dim);
        int64_t pieces = mp_digits_pieces(on_dim), extent = planner->shape.extent[dim];
        bool divides = extent % pieces == 0 && extent / pieces % digit.size == 0;
        int64_t merit = divides ? INT64_MAX : extent / pieces;
        if (merit > best && merit >= digit.size &&
            (divides || !(mp_digits_blocked(on_dim) || planner->stand_in_dims >> dim & 1))) {
            best = merit;
            digit.dim = dim;
            digit.outer = pieces;
        }
    }
    if (best)
        mp_digits_place(list, digit);
    return best;
}

bool mp_fan_out(mp_planner *planner, mp_digit_list *out)
{
    const mp_placement *target = &planner->problem->dst;
    uint32_t used = mp_digits_axes(planner->target);
    bool cut = false;
    mp_digits_copy(out, planner->target);
    for (int axis = 0; axis < target->mesh.axis_count; axis++) {
        mp_digit digit = mp_axis_digit(&target->mesh, axis);
        digit.size = planner->nodes->of[MP_TO].local_size[axis];
        if (!(used >> axis & 1) && !target->layout.pending[axis] && digit.size > 1)
            cut |= cut_further(planner, out, digit);
    }
    return cut;
}

static void part_by_nodes(const mp_planner *planner, mp_digits group, mp_digit_list *local,
                          mp_digit_list *remote)
{
    local->count = remote->count = 0;
    for (int i = 0; i < group.count; i++) {
        mp_digit rest = group.at[i];
        int32_t across = rest.size / mp_digit_local_size(planner->nodes, planner->mesh, &rest);
        if (across > 1)
            remote->at[remote->count++] = mp_digit_take_leading(&rest, across);
        if (rest.size > 1)
            local->at[local->count++] = rest;
    }
}

static const mp_route *all_reduce_by_nodes(mp_planner *planner, const mp_route *route,
                                           const mp_leg *leg, mp_digits local, mp_digits remote)
{
    mp_digit_list scattered;
    mp_digits_copy(&scattered, leg->before);
    for (int i = 0; i < local.count; i++)
        if (!cut_further(planner, &scattered, local.at[i]))
            return mp_route_extend(planner,
                                   mp_route_extend(planner, route, leg->op, leg->reduce, local),
                                   leg->op, leg->reduce, remote);
    route = mp_route_extend(planner, route, MP_STEP_REDUCE_SCATTER, leg->reduce,
                            mp_digits_of(&scattered));
    route = mp_route_extend(planner, route, MP_STEP_ALL_REDUCE, leg->reduce, remote);
    return mp_route_extend(planner, route, MP_STEP_ALL_GATHER, MP_REDUCE_NONE, leg->after);
}

/* The leg as two or three, or NULL if it does not span both classes of link. */
static const mp_route *part_leg(mp_planner *planner, const mp_route *route, const mp_route *whole)
{
    const mp_leg *leg = &whole->leg;
    bool gathers = leg->op == MP_STEP_ALL_GATHER;
    if (!gathers && leg->op != MP_STEP_REDUCE_SCATTER && leg->op != MP_STEP_ALL_REDUCE)
        return NULL;
    mp_digit_list local, remote, between;
    part_by_nodes(planner, leg->group, &local, &remote);
    if (!local.count || !remote.count)
        return NULL;
    if (leg->op == MP_STEP_ALL_REDUCE)
        return all_reduce_by_nodes(planner, route, leg, mp_digits_of(&local),
                                   mp_digits_of(&remote));

    uint32_t split, concatenated;
    mp_leg_dims(leg, &split, &concatenated);
    if ((split | concatenated) & (whole->uneven_dims | whole->earlier->uneven_dims))
        return NULL;
    mp_digits_copy(&between, gathers ? leg->after : leg->before);
    for (int i = 0; i < local.count; i++)
        mp_digits_place(&between,
                        mp_digits_locate(gathers ? leg->before : leg->after, local.at[i]));
    route = mp_route_extend(planner, route, leg->op, leg->reduce, mp_digits_of(&between));
    return mp_route_extend(planner, route, leg->op, leg->reduce, leg->after);
}

const mp_route *mp_route_by_nodes(mp_planner *planner, const mp_route *route)
{
    if (!route->earlier)
        return route;
    const mp_leg *leg = &route->leg;
    const mp_route *earlier = mp_route_by_nodes(planner, route->earlier), *whole = route;
    if (earlier != route->earlier)
        whole = mp_route_extend(planner, earlier, leg->op, leg->reduce,
                                leg->op == MP_STEP_ALL_REDUCE ? leg->group : leg->after);
    const mp_route *parted = whole ? part_leg(planner, earlier, whole) : NULL;
    return parted && parted->score.time_ns < whole->score.time_ns ? parted : whole;
}

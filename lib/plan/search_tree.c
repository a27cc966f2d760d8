#include "plan/search_tree.h"

enum { DISTANCE_SHIFT = 32 };

static void tighten_bound(mp_tree *tree)
{
    const mp_space *space = &tree->space;
    const mp_route *best = space->planner->best[space->objective];
    tree->bound = ~(mp_wide)0;
    if (best)
        tree->bound = mp_score_key(space->planner, &best->score, space->objective) &
                      tree->bound << MP_SCORE_TIE_BITS;
}

void mp_tree_init(mp_tree *tree, mp_planner *planner, mp_objective objective)
{
    mp_space_move start;
    mp_space_init(&tree->space, planner, objective, &start);
    tighten_bound(tree);
    tree->root = mp_tree_follow(tree, &(mp_way){0}, &start);
    tree->root.earlier = NULL;
}

/* Steps of one kind in a row become one step, where the options allow it. */
static bool may_merge(const mp_tree *tree, mp_step_op earlier, mp_reduce earlier_reduce,
                      mp_step_op op, mp_reduce reduce)
{
    if (op != earlier || reduce != earlier_reduce)
        return false;
    return op == MP_STEP_SLICE || (tree->space.objective == MP_LEAST_TRAFFIC &&
                                   (op == MP_STEP_ALL_GATHER || op == MP_STEP_REDUCE_SCATTER));
}

mp_way mp_tree_follow(const mp_tree *tree, const mp_way *from, const mp_space_move *move)
{
    const mp_planner *planner = tree->space.planner;
    bool merges = may_merge(tree, from->op, from->reduce, move->op, move->reduce) &&
                  (!planner->classic || from->pile == move->pile);
    int64_t cost = mp_saturating_add(from->cost, move->cost);
    int64_t total = mp_saturating_add(cost, move->cost_left), peak = mp_max(from->peak, move->tile);
    int rounds = from->rounds + (move->cost > 0 && !merges);
    /* What is left may still merge into this step. */
    int rounds_left =
        move->rounds_left - (move->rounds_left > 0 && move->op != MP_STEP_SLICE &&
                             may_merge(tree, move->op, move->reduce, move->op, move->reduce));
    mp_score best_case = {total, total, peak, rounds + rounds_left, 0, MP_NEEDS_WHOLE_AXES};
    return (mp_way){
        .earlier = from,
        .state = move->state,
        .key = mp_score_key(planner, &best_case, tree->space.objective) | (uint64_t)move->distance
                                                                              << DISTANCE_SHIFT,
        .cost = cost,
        .least_total = total,
        .peak = peak,
        .axes = (uint16_t)mp_digits_axes(move->group),
        .op = (uint8_t)move->op,
        .reduce = (uint8_t)move->reduce,
        .pile = (uint8_t)move->pile,
        .rounds = (uint8_t)rounds,
        .distance = (uint8_t)move->distance,
        .pending = move->pending,
        .nested = move->nested,
    };
}

static const mp_route *route_along(const mp_tree *tree, const mp_way *way)
{
    mp_planner *planner = tree->space.planner;
    /* A beam may come back to a state, which makes the moves in between pointless. */
    for (const mp_way *earlier = way->earlier; earlier; earlier = earlier->earlier)
        if (mp_state_equal(earlier->state, way->state))
            way = earlier;
    if (!way->earlier)
        return planner->start;
    const mp_route *route = route_along(tree, way->earlier), *merged = NULL;
    mp_digit_list list;
    mp_space_digits(&tree->space, way->op, way->earlier->state, way->state, &list);
    mp_digits digits = mp_digits_of(&list);
    if (route && route->earlier &&
        may_merge(tree, route->leg.op, route->leg.reduce, way->op, way->reduce))
        merged = mp_route_extend(planner, route->earlier, way->op, way->reduce, digits);
    return merged ? merged : mp_route_extend(planner, route, way->op, way->reduce, digits);
}

bool mp_tree_offer_endings(mp_tree *tree, const mp_way *way)
{
    mp_planner *planner = tree->space.planner;
    if (way->pending || !way->earlier)
        return false;
    bool settled = way->distance == 0;
    if (settled && !planner->needs_exchange)
        mp_route_offer(planner, route_along(tree, way));
    else if (!tree->space.moves_alone &&
             (way->earlier->pending || (way->nested && planner->even && way->op != MP_STEP_SLICE)))
        settled |= mp_planner_finish(planner, route_along(tree, way)) &&
                   tree->space.objective == MP_LEAST_TRAFFIC;
    tighten_bound(tree);
    return settled;
}

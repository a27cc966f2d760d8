/* The closed form for nested arrangements, where no place is held by different digits at the two
 * ends. From dp,None,ep to None,(dp,tp),None: slice tp into its place, move dp by all-to-all, and
 * gather ep. With U the product of the digits that move or go, a rank starts with 1/U of its target
 * tile D, and the three steps bring it exactly the D(1 - 1/U) that it lacks. */
#include "plan/planner.h"

bool mp_digit_fits(const mp_digit *digit, mp_digits others)
{
    for (const mp_digit *other = others.at; other < others.at + others.count; other++) {
        if (other->dim != digit->dim)
            continue;
        const mp_digit *first = other->outer < digit->outer ? other : digit;
        const mp_digit *second = first == digit ? other : digit;
        if (first->outer == second->outer
                ? first->stride != second->stride || first->size != second->size
                : second->outer % mp_digit_end(first) != 0)
            return false;
    }
    return true;
}

/* Parts each end's digits where the other's are parted; false unless the two are nested. */
static bool refine_nested(mp_digits *from, mp_digits *to, mp_digit_list room[2])
{
    mp_digits given = *from;
    if (!mp_digits_refine(from, *to, &room[MP_FROM]) || !mp_digits_refine(to, given, &room[MP_TO]))
        return false;
    for (int i = 0; i < from->count; i++)
        if (!mp_digit_fits(&from->at[i], *to))
            return false;
    return true;
}

int32_t mp_nested_surplus(mp_digits from, mp_digits to)
{
    mp_digit_list room[2];
    if (!refine_nested(&from, &to, room))
        return 0;
    int32_t surplus = 1;
    for (const mp_digit *digit = from.at; digit < from.at + from.count; digit++) {
        const mp_digit *kept = mp_digits_find(to, digit);
        if (!kept || !mp_digit_same_place(kept, digit))
            surplus *= digit->size;
    }
    return surplus;
}

/* Whether the two digits share a place, and give it to different parts of the mesh. */
static bool clash(const mp_digit *a, const mp_digit *b)
{
    int64_t outer = mp_max(a->outer, b->outer), end = mp_min(mp_digit_end(a), mp_digit_end(b));
    if (a->dim != b->dim || end <= outer || end % outer || outer % a->outer || outer % b->outer ||
        mp_digit_end(a) % end || mp_digit_end(b) % end)
        return false;
    return a->stride * (mp_digit_end(a) / end) != b->stride * (mp_digit_end(b) / end);
}

bool mp_leaves_a_rank_nothing(mp_digits from, mp_digits to)
{
    if (!mp_digits_any_blocked(from) && !mp_digits_any_blocked(to))
        return true;
    for (const mp_digit *held = from.at; held < from.at + from.count; held++)
        for (const mp_digit *wanted = to.at; wanted < to.at + to.count; wanted++)
            if (clash(held, wanted))
                return true;
    return false;
}

int64_t mp_even_lack(mp_digits from, mp_digits to, int64_t tile)
{
    int32_t surplus = mp_nested_surplus(from, to);
    if (surplus)
        return tile - tile / surplus;
    return mp_leaves_a_rank_nothing(from, to) ? tile : -1;
}

/* Adds the digits of `others` that `digits` lack; returns whether there were any. */
static bool unite(mp_digits digits, mp_digits others, mp_digit_list *out)
{
    mp_digits_copy(out, digits);
    for (int i = 0; i < others.count; i++)
        if (!mp_digits_find(digits, &others.at[i]))
            mp_digits_place(out, others.at[i]);
    return out->count > digits.count;
}

const mp_route *mp_route_slice_ahead(mp_planner *planner, const mp_route *route, mp_digits target)
{
    mp_digits held = route->leg.after;
    mp_digit_list sliced;
    mp_digits_copy(&sliced, held);
    for (const mp_digit *digit = target.at; digit < target.at + target.count; digit++)
        if (!(mp_digits_axes(held) >> digit->axis & 1) && mp_digit_fits(digit, held))
            mp_digits_place(&sliced, *digit);
    return mp_route_extend(planner, route, MP_STEP_SLICE, MP_REDUCE_NONE, mp_digits_of(&sliced));
}

const mp_route *mp_route_nested(mp_planner *planner, const mp_route *route, mp_digits target)
{
    if (!route || mp_digits_equal(route->leg.after, target))
        return route;
    mp_digits start = route->leg.after, end = target;
    mp_digit_list room[2], sliced, moved;
    if (!refine_nested(&start, &end, room))
        return NULL;
    if (unite(start, end, &sliced))
        route =
            mp_route_extend(planner, route, MP_STEP_SLICE, MP_REDUCE_NONE, mp_digits_of(&sliced));
    bool gathers = unite(end, start, &moved);
    if (!mp_digits_equal(mp_digits_of(&sliced), mp_digits_of(&moved))) {
        /* After the slice every element has one sender, so an exchange too meets the floor. */
        if (planner->problem->options.no_all_to_all && planner->may_exchange)
            return mp_route_extend(planner, route, MP_STEP_EXCHANGE, MP_REDUCE_NONE, target);
        route = mp_route_extend(planner, route, MP_STEP_ALL_TO_ALL, MP_REDUCE_NONE,
                                mp_digits_of(&moved));
    }
    return gathers ? mp_route_extend(planner, route, MP_STEP_ALL_GATHER, MP_REDUCE_NONE, target)
                   : route;
}

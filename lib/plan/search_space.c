#include "plan/search_space.h"

#include <string.h>

enum {
    PLACE_COUNT = MP_PENDING + 1,
    NO_AXIS = 0xff,
    PENDING_DISTANCE = 3, /* above what a reduce-scatter into the wrong place adds */
};

void mp_space_stack(const mp_space *space, int pile, const mp_level *below, int axis,
                    bool keeps_blocks, mp_level *out)
{
    int32_t size = space->planner->mesh->size[axis];
    int place = below->depth ? below->top : MP_ON_PILE + pile;
    bool on_goal = !keeps_blocks && space->goal[axis] == place;
    bool matches = on_goal && below->matched == below->depth;
    int64_t blocks = keeps_blocks ? space->start_blocks[axis]
                     : matches    ? space->goal_blocks[axis]
                                  : 1;
    /* A misplaced axis costs a step of its own if the target uses it, or wants its place. */
    bool detours = !on_goal && (space->goal[axis] != MP_IDLE || space->wanted_places >> place & 1);
    int64_t extent = mp_ceil_div(below->extent, size);
    int64_t pieces = mp_saturating_mul(below->pieces, blocks * size);
    bool blocked = below->blocked || blocks > 1;
    *out = (mp_level){
        .extent = extent,
        .pieces = pieces,
        .detours = below->detours + (detours ? space->detour[axis] : 0),
        .surplus = below->surplus * (matches ? 1 : size),
        .depth = (uint8_t)(below->depth + 1),
        .matched = (uint8_t)(below->matched + matches),
        .top = (uint8_t)axis,
        .detour_count = (uint8_t)(below->detour_count + detours),
        .even = blocked ? space->level[pile][0].extent % pieces == 0
                        : below->even && extent * size == below->extent,
        .blocked = blocked,
    };
}

static void find_carried(const mp_space *space, mp_state state, uint8_t carries[PLACE_COUNT])
{
    memset(carries, NO_AXIS, PLACE_COUNT);
    for (uint32_t axes = space->axes; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        carries[state.rests_on[axis] & ~MP_KEEPS_BLOCKS] = (uint8_t)axis;
    }
}

static uint32_t axes_at(const mp_space *space, mp_state state, int place)
{
    uint32_t found = 0;
    for (uint32_t axes = space->axes; axes; axes &= axes - 1)
        found |= state.rests_on[__builtin_ctz(axes)] == place ? axes & -axes : 0;
    return found;
}

void mp_space_enter(mp_space *space, mp_state state)
{
    uint8_t carries[PLACE_COUNT];
    find_carried(space, state, carries);
    space->state = state;
    space->idle = axes_at(space, state, MP_IDLE);
    space->pending = axes_at(space, state, MP_PENDING);
    space->tile = space->other_extents;
    for (int pile = 0; pile < space->pile_count; pile++) {
        mp_level *level = space->level[pile];
        for (int axis = carries[MP_ON_PILE + pile]; axis != NO_AXIS; axis = carries[axis], level++)
            mp_space_stack(space, pile, level, axis, state.rests_on[axis] & MP_KEEPS_BLOCKS,
                           level + 1);
        space->top[pile] = level;
        space->tile *= level->extent;
    }
}

/* Reducing over R ranks costs m(R - 1), for a least tile m. */
static int64_t least_to_reduce(const mp_space *space, uint32_t pending, const int32_t *local_size)
{
    int64_t terms = 1;
    for (; pending; pending &= pending - 1) {
        int axis = __builtin_ctz(pending);
        terms *= local_size ? space->planner->mesh->size[axis] / local_size[axis]
                            : space->planner->mesh->size[axis];
    }
    return space->least_tile * (terms - 1);
}

/* Terms on different nodes have to meet over the slower links, however the rest is done. */
static int64_t least_time_left(const mp_space *space, uint32_t pending, int64_t traffic, int rounds)
{
    const mp_planner *planner = space->planner;
    int64_t time_ns = mp_least_time(planner, traffic, rounds);
    int64_t remote = least_to_reduce(space, pending, planner->nodes->of[MP_FROM].local_size);
    return remote
               ? mp_max(time_ns,
                        mp_saturating_add(mp_link_time(planner, MP_STEP_REDUCE_SCATTER, 0, remote),
                                          mp_least_time(planner, 0, rounds - 1)))
               : time_ns;
}

/* The neediest rank lacks the target tile D, or D(1 - 1/U) if the piles are nested with the
 * target's. With moves alone, growing from the least tile m to D costs D - m, on top of the
 * detours. Reducing comes on top of either. Uneven tiles can beat these
 * bounds by their rounding, which is not worth a search. */
void mp_space_look_ahead(const mp_space *space, uint32_t pending, mp_space_move *move)
{
    const mp_planner *planner = space->planner;
    int64_t tile = space->other_extents, detours = 0,
            target = planner->needs_exchange ? 0 : planner->target_tile;
    int32_t surplus = 1;
    int distance = 0, detour_count = 0;
    bool conflict = false, even = true;
    for (int pile = 0; pile < space->pile_count; pile++) {
        const mp_level *top = space->top[pile];
        int misplaced = top->depth - top->matched, missing = space->goal_depth[pile] - top->matched;
        tile *= top->extent;
        detours = mp_saturating_add(detours, top->detours);
        detour_count += top->detour_count;
        surplus *= top->surplus;
        distance += misplaced + missing;
        conflict |= misplaced && missing;
        even &= top->even;
    }
    int64_t left = conflict ? target : surplus == 1 ? 0 : target - mp_ceil_div(target, surplus);
    int rounds = surplus > 1;
    if (space->moves_alone && detour_count > 1) {
        left = mp_max(left, mp_saturating_add(target - space->least_tile, detours));
        rounds = detour_count;
    }
    if (planner->needs_exchange)
        left = distance = rounds = 0;
    if (pending) {
        distance += PENDING_DISTANCE * __builtin_popcount(pending);
        left = mp_saturating_add(mp_max(left, target - space->least_tile),
                                 least_to_reduce(space, pending, NULL));
        rounds++;
    }
    if (space->objective == MP_LEAST_TIME)
        left = least_time_left(space, pending, left, rounds);
    move->tile = tile;
    move->cost_left = left;
    move->rounds_left = rounds;
    move->distance = distance;
    move->pending = pending;
    move->nested = !conflict && even;
}

static void list_placed(const mp_space *space, mp_state state, mp_digit_list *out)
{
    const mp_planner *planner = space->planner;
    uint8_t carries[PLACE_COUNT];
    find_carried(space, state, carries);
    out->count = 0;
    for (int pile = 0; pile < space->pile_count; pile++) {
        mp_level level = space->level[pile][0];
        for (int axis = carries[MP_ON_PILE + pile]; axis != NO_AXIS; axis = carries[axis]) {
            mp_space_stack(space, pile, &level, axis, state.rests_on[axis] & MP_KEEPS_BLOCKS,
                           &level);
            mp_digit digit = mp_axis_digit(planner->mesh, axis);
            digit.dim = space->dim_of[pile];
            digit.outer = level.pieces / digit.size;
            mp_digits_place(out, digit);
        }
    }
    mp_digits source = planner->start->leg.after;
    for (int i = 0; planner->frozen_dims && i < source.count; i++)
        if (planner->frozen_dims >> source.at[i].dim & 1)
            mp_digits_place(out, source.at[i]);
}

void mp_space_digits(const mp_space *space, mp_step_op op, mp_state from, mp_state to,
                     mp_digit_list *out)
{
    if (op != MP_STEP_ALL_REDUCE) {
        list_placed(space, to, out);
        return;
    }
    uint32_t reduced = axes_at(space, from, MP_PENDING) & ~axes_at(space, to, MP_PENDING);
    mp_digits_idle((mp_digits){out->at, 0}, space->planner->mesh, reduced, out);
}

void mp_space_price(const mp_space *space, mp_space_move *move, int64_t load)
{
    move->cost = space->objective == MP_LEAST_TIME
                     ? mp_step_time(space->planner, move->op, load, move->group)
                     : load;
}

void mp_space_settle(mp_space *space, mp_space_move *move)
{
    mp_planner *planner = space->planner;
    mp_digit_list before, after;
    list_placed(space, space->state, &before);
    list_placed(space, move->state, &after);
    mp_leg leg = {move->op, move->reduce, mp_digits_of(&before), mp_digits_of(&after),
                  .group = move->group};
    planner->work += 8;
    mp_space_price(space, move, mp_uneven_load(&leg, &planner->shape, &planner->work));
    move->exact = true;
}

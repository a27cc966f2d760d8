#include "plan/search_space.h"

#include <string.h>

enum {
    ON_PILE = MP_MAX_AXES, /* plus the pile: first on it */
    IDLE = ON_PILE + MP_MAX_DIMS,
    PENDING,
    PLACE_COUNT,
    NO_AXIS = 0xff,
    KEEPS_BLOCKS = 0x40, /* a flag: the axis has not moved, and follows the source's blocks */
    /* Each dimension that neither end cuts multiplies the states, and more seldom help. */
    MOST_SPARE_DIMS = 3,
};

/* Puts `axis` on a pile. It follows the target's blocks if this is its target place. */
static void stack(const mp_space *space, int pile, const mp_level *below, int axis,
                  bool keeps_blocks, mp_level *out)
{
    int32_t size = space->planner->mesh->size[axis];
    int place = below->depth ? below->top : ON_PILE + pile;
    bool on_goal = !keeps_blocks && space->goal[axis] == place;
    bool matches = on_goal && below->matched == below->depth;
    int64_t blocks = keeps_blocks ? space->start_blocks[axis]
                     : matches    ? space->goal_blocks[axis]
                                  : 1;
    /* A misplaced axis costs a step of its own if the target uses it, or wants its place. */
    bool detours = !on_goal && (space->goal[axis] != IDLE || space->wanted_places >> place & 1);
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
        carries[state.rests_on[axis] & ~KEEPS_BLOCKS] = (uint8_t)axis;
    }
}

static uint32_t axes_at(const mp_space *space, mp_state state, int place)
{
    uint32_t found = 0;
    for (uint32_t axes = space->axes; axes; axes &= axes - 1)
        found |= state.rests_on[__builtin_ctz(axes)] == place ? axes & -axes : 0;
    return found;
}

static void enter(mp_space *space, mp_state state)
{
    uint8_t carries[PLACE_COUNT];
    find_carried(space, state, carries);
    space->state = state;
    space->idle = axes_at(space, state, IDLE);
    space->pending = axes_at(space, state, PENDING);
    space->tile = space->other_extents;
    for (int pile = 0; pile < space->pile_count; pile++) {
        mp_level *level = space->level[pile];
        for (int axis = carries[ON_PILE + pile]; axis != NO_AXIS; axis = carries[axis], level++)
            stack(space, pile, level, axis, state.rests_on[axis] & KEEPS_BLOCKS, level + 1);
        space->top[pile] = level;
        space->tile *= level->extent;
    }
}

/* Bounds the rest of the way from the piles in `space->top`.
 *
 * The neediest rank lacks the target tile D, or D(1 - 1/U) if the piles are nested with the
 * target's. Under `classic`, growing from the least tile m to D costs D - m, on top of the detours.
 * Reducing over R ranks costs m(R - 1) on top of either. Uneven tiles can beat these
 * bounds by their rounding, which is not worth a search. */
static void look_ahead(const mp_space *space, uint32_t pending, mp_move *move)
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
    if (planner->classic && detour_count > 1) {
        left = mp_max(left, mp_saturating_add(target - space->least_tile, detours));
        rounds = detour_count;
    }
    if (planner->needs_exchange)
        left = distance = rounds = 0;
    if (pending) {
        int64_t terms = 1;
        for (uint32_t axes = pending; axes; axes &= axes - 1, distance += 3)
            terms *= planner->mesh->size[__builtin_ctz(axes)];
        left = mp_saturating_add(mp_max(left, target - space->least_tile),
                                 space->least_tile * (terms - 1));
        rounds++;
    }
    if (space->objective == MP_LEAST_TIME)
        left = mp_least_time(planner, left, rounds);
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
        for (int axis = carries[ON_PILE + pile]; axis != NO_AXIS; axis = carries[axis]) {
            stack(space, pile, &level, axis, state.rests_on[axis] & KEEPS_BLOCKS, &level);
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
    uint32_t reduced = axes_at(space, from, PENDING) & ~axes_at(space, to, PENDING);
    mp_digits_idle((mp_digits){out->at, 0}, space->planner->mesh, reduced, out);
}

static void price(const mp_space *space, mp_move *move, int64_t load)
{
    move->cost = space->objective == MP_LEAST_TIME
                     ? mp_step_time(space->planner, move->op, load, move->group)
                     : load;
}

void mp_space_settle(mp_space *space, mp_move *move)
{
    mp_planner *planner = space->planner;
    mp_digit_list before, after;
    list_placed(space, space->state, &before);
    list_placed(space, move->state, &after);
    mp_leg leg = {move->op, move->reduce, mp_digits_of(&before), mp_digits_of(&after),
                  .group = move->group};
    planner->work += 8;
    price(space, move, mp_uneven_load(&leg, &planner->shape, &planner->work));
    move->exact = true;
}

typedef struct expansion {
    mp_space *space;
    mp_move_visitor *visit;
    void *context;
    mp_digit group[MP_MAX_AXES];
    mp_move move;
} expansion;

static void set_group(expansion *e, const uint8_t *axes, int count)
{
    for (int i = 0; i < count; i++)
        e->group[i] = mp_axis_digit(e->space->planner->mesh, axes[i]);
    e->move.group = (mp_digits){e->group, count};
}

static bool order_allowed(expansion *e, bool may_reorder)
{
    if (!e->space->planner->problem->options.sorted_groups)
        return true;
    mp_digit_list order;
    mp_digits_copy(&order, e->move.group);
    return mp_group_allowed(e->space->planner, order.at, order.count, may_reorder);
}

/* Visits the move that leads to `e->move.state` and the piles in `space->top`. */
static void propose(expansion *e, mp_step_op op, uint32_t pending, bool even)
{
    mp_space *space = e->space;
    mp_move *move = &e->move;
    space->planner->work++;
    if (!order_allowed(e, op == MP_STEP_ALL_REDUCE || (even && !space->planner->classic)))
        return;
    look_ahead(space, pending, move);
    move->op = op;
    move->exact = even || op == MP_STEP_SLICE;
    price(space, move, mp_even_load(op, space->tile, move->tile, mp_digits_volume(move->group)));
    e->visit(e->context, move);
}

/* Proposes the group's axes on top of each pile but `origin`. */
static void propose_landings(expansion *e, mp_step_op op, int origin, uint32_t pending, bool even)
{
    mp_space *space = e->space;
    mp_digits group = e->move.group;
    for (int pile = 0; pile < space->pile_count; pile++) {
        const mp_level *below = space->top[pile];
        if (pile == origin || (space->twin[pile] && pile - 1 != origin && !below->depth &&
                               !space->top[pile - 1]->depth))
            continue;
        mp_level level = *below;
        e->move.state = space->state;
        for (int i = 0; i < group.count; i++) {
            int axis = group.at[i].axis;
            e->move.state.rests_on[axis] = level.depth ? level.top : (uint8_t)(ON_PILE + pile);
            stack(space, pile, &level, axis, false, &level);
        }
        if (!level.even &&
            (level.blocked || space->planner->stand_in_dims >> space->dim_of[pile] & 1))
            continue;
        space->top[pile] = &level;
        e->move.pile = pile;
        propose(e, op, pending, even && level.even);
        space->top[pile] = below;
    }
}

static void propose_idling(expansion *e, mp_step_op op, uint32_t pending, bool even)
{
    e->move.state = e->space->state;
    for (int i = 0; i < e->move.group.count; i++)
        e->move.state.rests_on[e->group[i].axis] = IDLE;
    propose(e, op, pending, even);
}

static void propose_removals(expansion *e, int pile)
{
    mp_space *space = e->space;
    const mp_level *top = space->top[pile];
    uint8_t axes[MP_MAX_AXES];
    for (int depth = top->depth - 1; depth >= 0; depth--) {
        axes[depth] = space->level[pile][depth + 1].top;
        set_group(e, axes + depth, top->depth - depth);
        space->top[pile] = &space->level[pile][depth];
        e->move.pile = pile;
        propose_idling(e, MP_STEP_ALL_GATHER, space->pending, top->even);
        if (!space->planner->problem->options.no_all_to_all)
            propose_landings(e, MP_STEP_ALL_TO_ALL, pile, space->pending, top->even);
    }
    space->top[pile] = top;
}

static void propose_reductions(expansion *e)
{
    mp_space *space = e->space;
    const uint8_t *kind_of = space->planner->problem->src.layout.pending;
    for (uint32_t axes = space->pending; axes; axes &= axes - 1) {
        uint8_t alike[MP_MAX_AXES] = {(uint8_t)__builtin_ctz(axes)};
        uint32_t left = space->pending & ~(1U << alike[0]);
        e->move.reduce = kind_of[alike[0]];
        set_group(e, alike, 1);
        propose_landings(e, MP_STEP_REDUCE_SCATTER, -1, left, true);
        propose_idling(e, MP_STEP_ALL_REDUCE, left, true);

        int count = 1;
        for (int axis = alike[0] + 1; axes >> axis; axis++) {
            if (axes >> axis & 1 && kind_of[axis] == e->move.reduce) {
                alike[count++] = (uint8_t)axis;
                left &= ~(1U << axis);
            }
        }
        set_group(e, alike, count);
        if (count > 1)
            propose_idling(e, MP_STEP_ALL_REDUCE, left, true);
    }
    e->move.reduce = MP_REDUCE_NONE;
}

void mp_space_expand(mp_space *space, mp_state state, mp_move_visitor *visit, void *context)
{
    expansion e;
    e.space = space;
    e.visit = visit;
    e.context = context;
    e.move.pile = 0;
    enter(space, state);
    propose_reductions(&e);
    for (uint32_t axes = space->idle; axes; axes &= axes - 1) {
        uint8_t axis = (uint8_t)__builtin_ctz(axes);
        set_group(&e, &axis, 1);
        propose_landings(&e, MP_STEP_SLICE, -1, space->pending, true);
    }
    for (int pile = 0; pile < space->pile_count && !space->planner->needs_exchange; pile++)
        propose_removals(&e, pile);
}

static void add_pile(mp_space *space, int dim)
{
    int pile = space->pile_count++;
    space->dim_of[pile] = dim;
    space->twin[pile] = false;
    space->goal_depth[pile] = 0;
    space->level[pile][0] = (mp_level){
        .extent = space->planner->shape.extent[dim], .pieces = 1, .surplus = 1, .even = true};
}

/* Piles for the dimensions that either end cuts, and for the spare ones that divide best. */
static uint32_t choose_piles(mp_space *space, mp_digits source, mp_digits target)
{
    const mp_planner *planner = space->planner;
    const int64_t *extent = planner->shape.extent;
    int32_t ranks = planner->mesh->rank_count;
    uint32_t spare = 0, piled = 0;
    int64_t divides[MP_MAX_DIMS];
    space->pile_count = 0;
    for (int dim = 0; dim < planner->shape.ndim; dim++) {
        if (planner->frozen_dims >> dim & 1)
            continue;
        if (mp_digits_on_dim(source, dim).count || mp_digits_on_dim(target, dim).count) {
            add_pile(space, dim);
            piled |= 1U << dim;
        } else if (extent[dim] > 1) {
            divides[dim] = mp_gcd(extent[dim], ranks);
            spare |= 1U << dim;
        }
    }
    for (int chosen = 0; spare && chosen < MOST_SPARE_DIMS; chosen++) {
        int best = __builtin_ctz(spare);
        for (int dim = best + 1; spare >> dim; dim++)
            if (spare >> dim & 1 && (divides[dim] > divides[best] ||
                                     (divides[dim] == divides[best] && divides[dim] < ranks &&
                                      extent[dim] > extent[best])))
                best = dim;
        add_pile(space, best);
        space->twin[space->pile_count - 1] = chosen > 0 && divides[best] == ranks;
        spare &= ~(1U << best);
        piled |= 1U << best;
    }
    return piled;
}

/* Notes what each axis rests on, and after how many blocks. */
static void read_piles(const mp_space *space, mp_digits digits, uint8_t *rests_on, int64_t *blocks)
{
    for (int pile = 0; pile < space->pile_count; pile++) {
        mp_digits on_dim = mp_digits_on_dim(digits, space->dim_of[pile]);
        for (int i = 0; i < on_dim.count; i++) {
            const mp_digit *digit = &on_dim.at[i];
            rests_on[digit->axis] = (uint8_t)(i ? digit[-1].axis : ON_PILE + pile);
            blocks[digit->axis] = i ? digit->outer / mp_digit_end(digit - 1) : digit->outer;
        }
    }
}

static void read_goal(mp_space *space, mp_digits target)
{
    memset(space->goal, IDLE, sizeof space->goal);
    read_piles(space, target, space->goal, space->goal_blocks);
    space->wanted_places = 0;
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        space->wanted_places |= UINT64_C(1) << space->goal[axis];
    for (int pile = 0; pile < space->pile_count; pile++)
        space->goal_depth[pile] = (uint8_t)mp_digits_on_dim(target, space->dim_of[pile]).count;
}

static mp_state read_start(mp_space *space, mp_digits source)
{
    mp_state state;
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        state.rests_on[axis] = space->planner->pending_axes >> axis & 1 ? PENDING : IDLE;
    read_piles(space, source, state.rests_on, space->start_blocks);
    for (int pile = 0; pile < space->pile_count; pile++) {
        mp_digits on_dim = mp_digits_on_dim(source, space->dim_of[pile]);
        bool matches = true;
        for (const mp_digit *digit = on_dim.at; digit < on_dim.at + on_dim.count; digit++) {
            matches &= state.rests_on[digit->axis] == space->goal[digit->axis];
            if (space->start_blocks[digit->axis] !=
                (matches ? space->goal_blocks[digit->axis] : 1)) {
                state.rests_on[digit->axis] |= KEEPS_BLOCKS;
                matches = false;
            }
        }
    }
    return state;
}

void mp_space_init(mp_space *space, mp_planner *planner, mp_objective objective, mp_move *start)
{
    mp_digits source = planner->start->leg.after, target = planner->target;
    if (planner->needs_exchange)
        target.count = 0;
    space->planner = planner;
    space->objective = objective;
    space->axes = planner->free_axes;
    uint32_t piled = choose_piles(space, source, target);

    int64_t local[MP_MAX_DIMS], volume = 1, ranks = 1;
    mp_digits_local_shape(source, &planner->shape, MP_LARGEST, local);
    space->other_extents = 1;
    for (int dim = 0; dim < planner->shape.ndim; dim++) {
        if (piled >> dim & 1) {
            volume *= planner->shape.extent[dim];

        } else {
            space->other_extents *= local[dim];
            space->axes &= ~mp_digits_axes(mp_digits_on_dim(source, dim));
        }
    }
    volume *= space->other_extents;
    for (uint32_t axes = space->axes; axes; axes &= axes - 1)
        ranks *= planner->mesh->size[__builtin_ctz(axes)];
    space->least_tile = volume / ranks;

    for (int axis = 0; axis < planner->mesh->axis_count; axis++)
        space->detour[axis] =
            space->least_tile - mp_ceil_div(space->least_tile, planner->mesh->size[axis]);

    read_goal(space, target);
    *start = (mp_move){.state = read_start(space, source), .op = MP_STEP_OP_COUNT, .exact = true};
    enter(space, start->state);
    look_ahead(space, space->pending, start);
}

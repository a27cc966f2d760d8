/* The legal moves from one state of the search. */
#include "plan/search_space.h"

typedef struct expansion {
    mp_space *space;
    mp_move_visitor *visit;
    void *context;
    mp_digit group[MP_MAX_AXES];
    mp_space_move move;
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
    mp_space_move *move = &e->move;
    space->planner->work += space->objective == MP_LEAST_TIME ? 2 : 1;
    if (!order_allowed(e, op == MP_STEP_ALL_REDUCE || (even && !space->planner->classic)))
        return;
    mp_space_look_ahead(space, pending, move);
    move->op = op;
    move->exact = even || op == MP_STEP_SLICE;
    mp_space_price(space, move,
                   mp_even_load(op, space->tile, move->tile, mp_digits_volume(move->group)));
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
            e->move.state.rests_on[axis] = level.depth ? level.top : (uint8_t)(MP_ON_PILE + pile);
            mp_space_stack(space, pile, &level, axis, false, &level);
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
        e->move.state.rests_on[e->group[i].axis] = MP_IDLE;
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
    mp_space_enter(space, state);
    propose_reductions(&e);
    for (uint32_t axes = space->idle; axes; axes &= axes - 1) {
        uint8_t axis = (uint8_t)__builtin_ctz(axes);
        set_group(&e, &axis, 1);
        propose_landings(&e, MP_STEP_SLICE, -1, space->pending, true);
    }
    for (int pile = 0; pile < space->pile_count && !space->planner->needs_exchange; pile++)
        propose_removals(&e, pile);
}

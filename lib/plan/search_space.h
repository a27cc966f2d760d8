/* The states and moves of the search: layouts over whole axes.
 *
 * Each dimension is a pile of axes, and a state says what every axis rests on. Moves put an idle or
 * pending axis on a pile, take the top of a pile off, or carry it to another pile. */
#ifndef MESHPLAN_PLAN_SEARCH_SPACE_H
#define MESHPLAN_PLAN_SEARCH_SPACE_H

#include "plan/planner.h"

enum {
    MP_ON_PILE = MP_MAX_AXES, /* plus the pile: first on it */
    MP_IDLE = MP_ON_PILE + MP_MAX_DIMS,
    MP_PENDING,
    MP_KEEPS_BLOCKS = 0x40, /* a flag: the axis has not moved, and follows the source's blocks */
};

typedef union mp_state {
    uint8_t rests_on[MP_MAX_AXES]; /* another axis, or one of those places */
    uint64_t word[2];
} mp_state;

static inline bool mp_state_equal(mp_state a, mp_state b)
{
    return a.word[0] == b.word[0] && a.word[1] == b.word[1];
}

/* A pile up to some axis. */
typedef struct mp_level {
    int64_t extent;  /* of the largest tile */
    int64_t pieces;  /* the product of the cuts */
    int64_t detours; /* a bound on the traffic that its misplaced axes will take */
    int32_t surplus; /* the product of the axes past those in their target places */
    uint8_t depth, matched, top, detour_count;
    bool even, blocked;
} mp_level;

typedef struct mp_space_move {
    mp_state state; /* where it leads */
    mp_step_op op;
    mp_reduce reduce;
    mp_digits group;
    int pile;           /* that it adds to, or else takes from */
    int64_t cost, tile; /* by the objective; the largest tile after it */
    bool exact;         /* or else `cost` is a lower bound, until mp_space_settle */
    int64_t cost_left;  /* lower bounds on the rest of the way */
    int rounds_left;
    int distance; /* 0 at the target; some move always lowers it */
    bool pending, nested;
} mp_space_move;

typedef struct mp_space {
    mp_planner *planner;
    mp_objective objective;
    bool moves_alone; /* no closed form or exchange can finish the way */
    uint32_t axes;    /* those that move */
    int pile_count;
    int dim_of[MP_MAX_DIMS];
    bool twin[MP_MAX_DIMS]; /* interchangeable with the pile before it while both are empty */
    uint8_t goal_depth[MP_MAX_DIMS];
    uint8_t goal[MP_MAX_AXES]; /* what each axis rests on at the target */
    uint64_t wanted_places;
    int64_t goal_blocks[MP_MAX_AXES], start_blocks[MP_MAX_AXES];
    int64_t other_extents; /* the product of the local extents without a pile */
    int64_t least_tile;    /* with every axis in use */
    int64_t detour[MP_MAX_AXES];

    /* The state being left. */
    mp_state state;
    int64_t tile;
    uint32_t idle, pending;
    mp_level level[MP_MAX_DIMS][MP_MAX_AXES + 1];
    const mp_level *top[MP_MAX_DIMS];
} mp_space;

typedef void mp_move_visitor(void *context, mp_space_move *move);

/* Describes the source as a move that leads there. */
void mp_space_init(mp_space *space, mp_planner *planner, mp_objective objective,
                   mp_space_move *start);
/* Visits each legal move from `state`, in a fixed order. */
void mp_space_expand(mp_space *space, mp_state state, mp_move_visitor *visit, void *context);
/* Makes the cost of a move exact; call it while the move is being visited. */
void mp_space_settle(mp_space *space, mp_space_move *move);
/* What mp_route_extend takes for the move between two states. */
void mp_space_digits(const mp_space *space, mp_step_op op, mp_state from, mp_state to,
                     mp_digit_list *out);

/* For the space's own files. */

/* Puts `axis` on a pile. It follows the target's blocks if this is its target place. */
void mp_space_stack(const mp_space *space, int pile, const mp_level *below, int axis,
                    bool keeps_blocks, mp_level *out);
/* Makes `state` the one being left. */
void mp_space_enter(mp_space *space, mp_state state);
/* Fills in the move's tile and its bounds on the rest of the way, from the piles in `space->top`.
 */
void mp_space_look_ahead(const mp_space *space, uint32_t pending, mp_space_move *move);
void mp_space_price(const mp_space *space, mp_space_move *move, int64_t load);

#endif

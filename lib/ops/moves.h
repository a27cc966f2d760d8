/* Moves of an operator's tensors: as problems for the planner, and their costs guessed quickly. */
#ifndef MESHPLAN_OPS_MOVES_H
#define MESHPLAN_OPS_MOVES_H

#include "ops/rule.h"

typedef struct mp_move {
    const mp_slot *slot;
    const mp_layout *from, *to;
} mp_move;

/* Whether any rank's tile changes. */
bool mp_move_needed(const mp_mesh *mesh, mp_move move);
/* How many reductions are pending in the target but not in the source; no plan makes those. */
int mp_move_gains(const mp_mesh *mesh, mp_move move);

/* A problem is begun once, and then set to one move after another; none may gain a reduction. */
void mp_move_problem_init(const mp_op_context *context, mp_problem *problem);
void mp_move_problem_set(mp_move move, mp_problem *problem);

typedef struct mp_guess {
    int64_t traffic; /* in elements */
    int changes;     /* axes that change their place */
    bool even;
    bool sure; /* no plan has less traffic */
} mp_guess;

/* `problem` must be set to the move. */
mp_guess mp_move_guess(mp_arena *arena, mp_move move, mp_problem *problem);

/* The blocks of all ranks' tiles, which the planner weighs one by one; 0 where it need not. */
int64_t mp_move_cells(const mp_problem *problem, bool even);

/* Costs count an unknown extent as the least that both layouts divide. This counts it as the number
 * of ranks, whatever the layouts, so that moves to different layouts compare. */
int64_t mp_move_comparable(const mp_mesh *mesh, mp_move move, int64_t traffic);

/* Adds `cost`, with its elements counted as `item_bytes` each. */
void mp_cost_accumulate(mp_cost *total, const mp_cost *cost, int item_bytes);

#endif

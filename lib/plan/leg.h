/* A step in symbolic form, and what it costs its busiest rank. */
#ifndef MESHPLAN_PLAN_LEG_H
#define MESHPLAN_PLAN_LEG_H

#include "meshplan/view.h"
#include "plan/extents.h"

typedef struct mp_leg {
    mp_step_op op;
    mp_reduce reduce;
    mp_digits before, after;
    mp_digits group; /* in member order; their places mean nothing */
    bool relay;      /* `before` already lies on the target's mesh */
    bool spanning;   /* an exchange in one group of every rank, for want of a pattern */
} mp_leg;

static inline bool mp_op_splits(mp_step_op op)
{
    return op == MP_STEP_SLICE || op == MP_STEP_ALL_TO_ALL || op == MP_STEP_REDUCE_SCATTER;
}

static inline bool mp_op_concatenates(mp_step_op op)
{
    return op == MP_STEP_ALL_GATHER || op == MP_STEP_ALL_TO_ALL;
}

/* The load of a collective or a permute whose largest buffers are `in` and `out`, if it cuts
 * evenly. If it does not, the busiest rank's load is no lower. */
int64_t mp_even_load(mp_step_op op, int64_t in, int64_t out, int32_t members);

/* The exact load of an all-gather, all-to-all or reduce-scatter. Adds its effort to `work`. */
int64_t mp_uneven_load(const mp_leg *leg, const mp_shape *shape, int64_t *work);

/* The masks of the dimensions that the leg splits and concatenates. */
void mp_leg_dims(const mp_leg *leg, uint32_t *split, uint32_t *concatenated);

#endif

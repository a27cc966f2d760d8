/* Planning on terms, for callers in the library that weigh many plans under one budget. */
#ifndef MESHPLAN_PLAN_ATTEMPT_H
#define MESHPLAN_PLAN_ATTEMPT_H

#include "meshplan/plan.h"
#include "plan/nodes.h"

typedef struct mp_plan_terms {
    /* A count, the same on every machine, of steps of some 30 ns. Planning takes from it. */
    int64_t work_left;
    int64_t most;          /* that the plan may cost: traffic, or with a topology nanoseconds */
    const mp_nodes *nodes; /* with a topology; NULL has them surveyed for this plan alone */
} mp_plan_terms;

/* The plan of mp_plan_build, or NULL as soon as the work runs out or the plan must cost too much,
 * which on uneven tiles of a few elements is an estimate. Fails as mp_plan_build does. */
mp_status mp_plan_attempt(mp_arena *arena, const mp_problem *problem, mp_plan_terms *terms,
                          const mp_plan **out, mp_error *err);

/* A lower bound on that plan's traffic, in constant time: the floor itself where shapes divide. */
int64_t mp_plan_least_traffic(mp_arena *arena, const mp_problem *problem);

#endif

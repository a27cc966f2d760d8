/* Estimates for callers in the library that budget many of them. */
#ifndef MESHPLAN_PLAN_APPRAISE_H
#define MESHPLAN_PLAN_APPRAISE_H

#include "meshplan/plan.h"

/* As mp_plan_estimate, and adds to `*work` what planning took. That is a count, the same on every
 * machine, of steps of some tens of nanoseconds. */
mp_status mp_plan_appraise(mp_arena *arena, const mp_problem *problem, mp_cost *out, int64_t *work,
                           mp_error *err);

#endif

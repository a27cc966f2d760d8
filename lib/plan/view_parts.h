/* The parts of a step that view.c puts together. */
#ifndef MESHPLAN_PLAN_VIEW_PARTS_H
#define MESHPLAN_PLAN_VIEW_PARTS_H

#include "plan/leg.h"

/* pieces.c */

/* The digits that part a buffer, in member order, with their places in that buffer. */
typedef struct mp_parting {
    int count;
    mp_digit at[MP_MAX_DIGITS];
} mp_parting;

/* The parting that takes a buffer from arrangement `held` to holding the group's digits too, at the
 * places that they have in `placed`. */
void mp_parting_init(mp_parting *parting, mp_digits group, mp_digits held, mp_digits placed);

mp_status mp_cuts_build(mp_arena *arena, const mp_parting *parting, mp_cuts *out, mp_error *err);

/* The boxes of a buffer of `shape`: every member's, or that of `only`. */
mp_status mp_pieces_build(mp_arena *arena, const mp_parting *parting, const int64_t *shape,
                          int ndim, int32_t only, mp_pieces *out, mp_error *err);

/* exchange_group.c */

/* Fills in an exchange's group and, in one rank's view, what it trades with each member. */
mp_status mp_exchange_group(mp_arena *arena, const mp_problem *problem, const mp_leg *leg,
                            int32_t rank, mp_step *step, mp_error *err);

#endif

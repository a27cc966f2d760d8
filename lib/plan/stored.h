/* The block of bytes that an mp_plan is. */
#ifndef MESHPLAN_PLAN_STORED_H
#define MESHPLAN_PLAN_STORED_H

#include "plan/planner.h"

struct mp_plan {
    mp_digest fingerprint;
    uint32_t bytes;
    int32_t leg_count;
    mp_cost cost;
    /* Then the start and each leg: an mp_stored_leg, its group's digits, and those after it. */
};

typedef struct mp_stored_leg {
    uint8_t op, reduce, relay, spanning;
    uint16_t group_count, after_count;
} mp_stored_leg;

/* Reads the legs in turn. At first only `leg.after` is set: to the source's arrangement. */
typedef struct mp_leg_reader {
    const mp_stored_leg *next;
    mp_leg leg;
} mp_leg_reader;

void mp_leg_reader_init(mp_leg_reader *reader, const mp_plan *plan);
void mp_leg_reader_advance(mp_leg_reader *reader);

/* Costs the route and stores it in the planner's arena. */
mp_status mp_plan_store(mp_planner *planner, const mp_route *route, mp_plan **out, mp_error *err);

#endif

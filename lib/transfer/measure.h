/* What a plan costs, from its hops alone and without spelling out any round. */
#ifndef MESHPLAN_TRANSFER_MEASURE_H
#define MESHPLAN_TRANSFER_MEASURE_H

#include "transfer/hops.h"

/* The time is steady_ns + drain_ns / slices + round_ns * rounds. */
typedef struct mp_measurement {
    mp_transfer_cost cost; /* all but the floor */
    int64_t steady_ns;     /* the busiest link's own time */
    int64_t drain_ns;      /* of the beats after the last slice has left, were there only one */
    int64_t round_ns;
    int64_t slices_for_cap; /* with as many, even shares leave room for the slack */
    bool within_caps;
} mp_measurement;

mp_status mp_measure(mp_arena *arena, const mp_tables *tables, mp_measurement *out, mp_error *err);

#endif

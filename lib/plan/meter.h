/* The loads of one exchange, rank by rank. */
#ifndef MESHPLAN_PLAN_METER_H
#define MESHPLAN_PLAN_METER_H

#include "plan/overlap.h"

typedef struct mp_meter {
    mp_planner *planner;
    mp_dealing dealing;
    mp_overlaps overlaps;
    mp_wide *share;          /* by source tile */
    int64_t *sent;           /* by source tile and then sender; it saturates, and then stays */
    int64_t *lacked;         /* by target position */
    int64_t overlaps_inside; /* how many were found or dealt, between the ranks of a node */
} mp_meter;

static inline int32_t mp_meter_ranks(const mp_meter *m, int end)
{
    return m->dealing.side[end].mesh->rank_count;
}

static inline int64_t *mp_meter_sent(const mp_meter *m, int32_t tile)
{
    return m->sent + (size_t)tile * (size_t)m->dealing.senders;
}

/* Parts the loads between the two classes of link. False when memory is out. */
bool mp_meter_links(mp_meter *m, bool relay, mp_exchange_load *out);

#endif

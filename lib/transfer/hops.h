/* The hops of a plan: who sends what stream to whom, and when. */
#ifndef MESHPLAN_TRANSFER_HOPS_H
#define MESHPLAN_TRANSFER_HOPS_H

#include "transfer/plan.h"

enum { MP_ALL_WORKERS = -1 };

typedef struct mp_hop {
    int32_t from, to;               /* workers */
    int32_t from_repeat, to_repeat; /* which of a worker's places for the data */
    int32_t lane;                   /* that a holder sends; -1 for a relay */
    int32_t shortcut;               /* among the plan's, or -1 */
    int32_t route; /* a relay carries all its lanes that have no shortcut to the taker */
    int32_t taker; /* among the route's */
    int32_t delay; /* in beats */
    int32_t turn;
} mp_hop;

typedef mp_status mp_hop_visitor(void *context, const mp_hop *hop);

/* Visits the hops from or to `worker`, and stops at the first failure. */
mp_status mp_hops_visit(const mp_tables *tables, int32_t worker, mp_hop_visitor *visit,
                        void *context);

/* The relay that a shortcut takes its lane off. */
mp_hop mp_hop_replaced(const mp_tables *tables, const mp_hop *shortcut);

/* By taker. */
int mp_compare_shortcuts(const void *left, const void *right);
bool mp_relay_carries(const mp_tables *tables, const mp_hop *relay, const mp_lane *lane);

/* What a hop carries. For a relay, the lanes that take shortcuts are counted in. */
typedef struct mp_flow {
    int64_t bytes;
    int64_t slack_bytes; /* by which a slice may exceed an even share */
    int64_t slice_bytes; /* no slice has more */
} mp_flow;

typedef struct mp_flows {
    mp_flow *of_lane, *of_route;
    int64_t *abroad_bytes;       /* what each lane takes out of its sender's node in one beat */
    mp_buckets starting, ending; /* the lanes whose shifts do so, for each beat */
} mp_flows;

typedef struct mp_peak {
    int64_t bytes, abroad_bytes, lanes;
} mp_peak;

/* With each lane in one of some groups, the most that each group carries in any beat. */
mp_status mp_flows_peaks(mp_arena *arena, const mp_tables *tables, const mp_flows *flows,
                         const int32_t *group_of_lane, int32_t groups, mp_peak **out,
                         mp_error *err);

mp_status mp_flows_build(mp_arena *arena, const mp_tables *tables, mp_flows *out, mp_error *err);

static inline const mp_flow *mp_hop_flow(const mp_flows *flows, const mp_hop *hop)
{
    return hop->lane < 0 ? &flows->of_route[hop->route] : &flows->of_lane[hop->lane];
}

static inline bool mp_hop_leaves_node(const mp_tables *tables, const mp_hop *hop)
{
    return tables->workers.at[hop->from].node != tables->workers.at[hop->to].node;
}

/* The lanes of each route, in order. */
mp_status mp_lanes_by_route(mp_arena *arena, const mp_tables *tables, mp_buckets *out,
                            mp_error *err);

#endif

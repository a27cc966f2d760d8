/* Lets the lanes of a route run one after another, as far as their senders' links are idle.
 *
 * Say 640 senders feed one route for 80 beats, and each could send 80 times what it must. Side by
 * side they would make 640 small messages a beat. In shifts of one beat they make 8 large ones. */
#include "transfer/builder.h"
#include "transfer/hops.h"
#include "transfer/stream.h"

enum {
    /* A sender's pace stays within this part of the busiest link's, so that it is never the
       slowest. */
    PACE_SHARE = 2,
    /* One that is busy relaying may still add this part to it, and to the cap. */
    BURST_SHARE = 32,
    /* Its lanes also have equal shares in this part, with which small ones can run much faster. */
    SMALL_BURST_SHARE = 64,
};

typedef struct roster {
    mp_builder *b;
    bool mixed;
    mp_flows flows;
    mp_buckets lanes_of_route;
    /* What each worker sends: on lanes bound for other nodes, on shortcuts, and all else. */
    int64_t *own, *cut_short, *other;
    int32_t *own_lanes;
    int32_t *shifts; /* for each route */
} roster;

static mp_status add_hop(void *context, const mp_hop *hop)
{
    roster *r = context;
    const mp_tables *t = &r->b->tables;
    int64_t *sent = r->other;
    if (hop->shortcut >= 0)
        sent = r->cut_short;
    else if (hop->lane >= 0 &&
             (mp_hop_leaves_node(t, hop) || t->routes.at[hop->route].stops.count > 1))
        sent = r->own;
    else if (hop->lane >= 0)
        r->shifts[hop->route] = 1;
    r->own_lanes[hop->from] += sent == r->own;
    sent[hop->from] += mp_hop_flow(&r->flows, hop)->bytes;
    return MP_OK;
}

/* A lane in one of n shifts runs n times as fast. */
static int64_t most_shifts(const roster *r, int32_t lane, int64_t busiest_link_bytes)
{
    const mp_tables *t = &r->b->tables;
    int32_t sender = t->lanes.at[lane].sender;
    int64_t share = busiest_link_bytes / SMALL_BURST_SHARE / r->own_lanes[sender];
    int64_t spare = mp_max(busiest_link_bytes / BURST_SHARE,
                           busiest_link_bytes / PACE_SHARE - r->other[sender]);
    int64_t room = mp_saturating_mul(t->problem->round_bytes, t->pacing.slices) / BURST_SHARE;
    int64_t by_pace = mp_max(spare / r->own[sender], share / r->flows.of_lane[lane].bytes);
    return mp_min(by_pace, room / mp_max(1, r->cut_short[sender]));
}

static mp_status count_shifts(roster *r, int64_t busiest_link_bytes)
{
    const mp_tables *t = &r->b->tables;
    const int32_t *starts = r->lanes_of_route.starts;
    for (int32_t route = 0; route < t->routes.count; route++)
        r->shifts[route] = (int32_t)mp_max(1, starts[route + 1] - starts[route]);
    MP_TRY(mp_hops_visit(t, MP_ALL_WORKERS, add_hop, r));
    for (const mp_lane *lane = t->lanes.at; lane < t->lanes.at + t->lanes.count; lane++) {
        if (r->shifts[lane->route] == 1)
            continue;
        int64_t most = mp_min(r->shifts[lane->route],
                              most_shifts(r, (int32_t)(lane - t->lanes.at), busiest_link_bytes));
        r->shifts[lane->route] = (int32_t)mp_max(1, most);
    }
    /* No shift may be shorter than its even share of the beats. */
    for (int32_t route = 0; route < t->routes.count; route++)
        r->shifts[route] =
            (int32_t)(t->pacing.slices / mp_ceil_div(t->pacing.slices, r->shifts[route]));
    return MP_OK;
}

/* Steps of this length reach every one of `count` places, and any stretch of them evenly. */
static int64_t golden_step(int32_t count)
{
    int64_t step = mp_fraction(count, 618, 1000);
    while (mp_gcd(step, count) > 1)
        step++;
    return step;
}

/* Lays the route's lanes end to end over the beats, and cuts them where shifts change. */
static mp_status add_lanes(const roster *r, const mp_lane *lanes, int32_t route)
{
    mp_builder *b = r->b;
    mp_tables *t = &b->tables;
    const mp_buckets *listed = &r->lanes_of_route;
    int32_t beats = t->pacing.slices, shift = 0;
    int64_t before = 0, bytes = r->flows.of_route[route].bytes;
    int32_t count = listed->starts[route + 1] - listed->starts[route];
    int64_t step = r->mixed ? golden_step(count) : 1;
    for (int32_t i = 0; i < count; i++) {
        int32_t number = listed->order[listed->starts[route] + i * step % count];
        const mp_lane *whole = &lanes[number];
        const mp_bundle *bundle = &t->bundles.at[whole->bundle];
        for (mp_lane part = *whole; part.begin < whole->end; part.begin = part.end) {
            int32_t first = (int32_t)mp_fraction(beats, shift, r->shifts[route]);
            int32_t end = (int32_t)mp_fraction(beats, shift + 1, r->shifts[route]);
            int64_t room = (mp_fraction(bytes, end, beats) - before) / bundle->item_bytes;
            bool spills = room < whole->end - whole->begin;
            part.shift = (mp_range){first, end - first};
            part.end = spills ? mp_stream_snap(t, bundle, whole->begin + room) : whole->end;
            shift += spills;
            if (part.begin < part.end)
                MP_PUSH(b->arena, t->lanes, b->err, part);
        }
        before += r->flows.of_lane[number].bytes;
    }
    return MP_OK;
}

mp_status mp_assign_shifts(mp_builder *b, int64_t busiest_link_bytes, bool mixed)
{
    mp_tables *t = &b->tables;
    roster r = {.b = b, .mixed = mixed};
    mp_arena_mark mark = mp_arena_here(b->arena);
    MP_TRY(mp_flows_build(b->arena, t, &r.flows, b->err));
    MP_TRY(mp_lanes_by_route(b->arena, t, &r.lanes_of_route, b->err));
    MP_ZEROED(b->arena, r.own, t->workers.count, b->err);
    MP_ZEROED(b->arena, r.cut_short, t->workers.count, b->err);
    MP_ZEROED(b->arena, r.other, t->workers.count, b->err);
    MP_ZEROED(b->arena, r.own_lanes, t->workers.count, b->err);
    MP_ALLOC(b->arena, r.shifts, t->routes.count, b->err);
    MP_TRY(count_shifts(&r, busiest_link_bytes));
    int64_t cuts = 0;
    for (int32_t route = 0; route < t->routes.count; route++)
        cuts += r.shifts[route] - 1;
    if (!cuts) {
        mp_arena_rewind(b->arena, mark);
        return MP_OK;
    }
    const mp_lane *lanes = t->lanes.at;
    int64_t most = t->lanes.count + cuts;
    memset(&t->lanes, 0, sizeof t->lanes);
    MP_RESERVE(b->arena, t->lanes, most, b->err);
    for (int32_t route = 0; route < t->routes.count; route++)
        MP_TRY(add_lanes(&r, lanes, route));
    return MP_OK;
}

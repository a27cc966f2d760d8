/* Chooses how finely streams are cut, and into how many slices. */
#include "transfer/loads.h"
#include "transfer/measure.h"
#include "transfer/stream.h"

#include <inttypes.h>

enum {
    MOST_GRAIN_BYTES = 1 << 20,
    GRAINS_IN_FLOOR = 1024,    /* so that uncut parts hardly upset the balance */
    GRAINS_PER_LANE = 8,       /* in the cap, so that they hardly eat into it */
    SPARE_LANES = 128,         /* for the cuts between senders and between routes */
    WEIGHED_SPARE_LANES = 512, /* the same for weighed routes, which are more */
    DRAIN_SHARE = 10,          /* more slices are not worth it once draining adds a tenth */
    BURST_ROOM_SHARE = 8,      /* more slices, if bursts of senders in shifts pass the cap */
};

/* The most deliveries that one worker has a part in. */
static mp_status count_deliveries(mp_builder *b, int64_t *most)
{
    int64_t *by_audience, *by_set, *by_worker;
    MP_ZEROED(b->arena, by_audience, b->audiences.count, b->err);
    MP_ZEROED(b->arena, by_set, b->tables.sets.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        by_audience[b->deliveries.at[i].audience]++;
        by_set[b->deliveries.at[i].senders]++;
    }
    for (int32_t k = 0; k < b->audiences.count; k++)
        for (int32_t i = 0; i < b->audiences.at[k].sites.count; i++)
            by_set[b->audiences.at[k].sites.at[i]] += by_audience[k];
    MP_TRY(mp_spread_over_members(b, by_set, false, &by_worker));
    *most = mp_largest_load(b, by_worker);
    return MP_OK;
}

mp_status mp_choose_grain(mp_builder *b)
{
    mp_tables *t = &b->tables;
    int64_t cap = b->problem->round_bytes;
    int64_t lanes;
    MP_TRY(count_deliveries(b, &lanes));
    lanes += b->sent ? WEIGHED_SPARE_LANES : SPARE_LANES;
    int64_t grain = mp_min(MOST_GRAIN_BYTES, cap / GRAINS_PER_LANE / lanes);
    if (b->floor_bytes)
        grain = mp_min(grain, b->floor_bytes / GRAINS_IN_FLOOR);
    t->pacing = (mp_pacing){.grain_bytes = mp_max(1, grain), .slices = 1, .turns = 1};
    for (int32_t k = 0; k < t->bundles.count; k++) {
        mp_bundle *bundle = &t->bundles.at[k];
        bundle->unit = 0;
        for (int32_t i = 0; i < bundle->cells.count; i++) {
            const mp_cell *cell = mp_bundle_cell(t, bundle, i);
            bundle->unit = mp_max(bundle->unit, mp_cell_unit(t, cell));
            if (bundle->unit * bundle->item_bytes <= cap)
                continue;
            mp_error_set(b->err, MP_EINVAL,
                         "max_round_bytes: %" PRId64 " is less than the %" PRId64
                         " bytes of one element or aligned block",
                         cap, bundle->unit * bundle->item_bytes);
            return mp_blame_kind(b->problem, cell->kind, 0, MP_EINVAL, b->err);
        }
    }
    return MP_OK;
}

static int64_t count_slices(const mp_tables *t, const mp_measurement *whole)
{
    int64_t slices = 1;
    while (whole->steady_ns / DRAIN_SHARE < whole->drain_ns / slices &&
           whole->drain_ns / slices - whole->drain_ns / (slices + 1) > whole->round_ns)
        slices++;
    slices = mp_max(slices, whole->slices_for_cap);
    /* Turns can part any two hops, but each must fit on its own. */
    for (int32_t i = 0; i < t->lanes.count; i++) {
        const mp_lane *lane = &t->lanes.at[i];
        const mp_bundle *bundle = &t->bundles.at[lane->bundle];
        int64_t most = t->problem->round_bytes / bundle->item_bytes;
        if (lane->end - lane->begin > most)
            slices = mp_max(slices, mp_ceil_div(lane->end - lane->begin, most - bundle->unit + 1));
    }
    return slices;
}

static mp_status check_rounds(mp_builder *b, int64_t rounds)
{
    if (rounds <= MP_MAX_TRANSFER_ROUNDS)
        return MP_OK;
    b->too_large = true;
    return mp_fail(b->err, MP_ELIMIT,
                   "max_round_bytes: %" PRId64 ", with max_round_ops %" PRId64
                   ", needs more rounds than the limit of %d",
                   b->problem->round_bytes, b->problem->round_ops, MP_MAX_TRANSFER_ROUNDS);
}

static void set_slices(mp_tables *t, int64_t slices)
{
    t->pacing.slices = (int32_t)slices;
    for (int32_t i = 0; i < t->lanes.count; i++)
        t->lanes.at[i].shift.count = t->pacing.slices;
}

/* Leaves the lanes as they were, and `measured` not within the caps, unless shifts fit them. */
static mp_status try_shifts(mp_builder *b, int64_t slices, mp_measurement *measured)
{
    mp_tables steady = b->tables;
    mp_arena_mark mark = mp_arena_here(b->arena);
    int64_t tries[] = {slices,
                       mp_min(slices + slices / BURST_ROOM_SHARE, MP_MAX_TRANSFER_ROUNDS / 2)};
    measured->within_caps = false;
    for (int i = 0; i < 1 + (tries[1] > slices); i++) {
        set_slices(&b->tables, tries[i]);
        MP_TRY(mp_assign_shifts(b, measured->cost.busiest_link_bytes, i > 0));
        if (b->tables.lanes.at == steady.lanes.at)
            break;
        MP_TRY(mp_measure(b->arena, &b->tables, measured, b->err));
        if (measured->within_caps)
            return MP_OK;
        b->tables = steady;
        mp_arena_rewind(b->arena, mark);
    }
    set_slices(&b->tables, slices);
    return MP_OK;
}

mp_status mp_pace_rounds(mp_builder *b, mp_transfer_cost *cost)
{
    mp_tables *t = &b->tables;
    for (int32_t i = 0; i < t->routes.count; i++)
        MP_TRY(mp_builder_spend(b, mp_route_takers(t, i)));
    mp_measurement measured;
    MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    int64_t slices = count_slices(t, &measured);
    MP_TRY(check_rounds(b, slices));
    if (slices > 1) {
        MP_TRY(try_shifts(b, slices, &measured));
        if (!measured.within_caps)
            MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    }
    if (!measured.within_caps) {
        MP_TRY(mp_take_turns(b));
        MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    }
    *cost = measured.cost;
    return check_rounds(b, cost->rounds);
}

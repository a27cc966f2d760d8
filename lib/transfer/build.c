/* Runs the generator's stages in order. */
#include "transfer/builder.h"

enum {
    /* The part of the floor by which the busiest link may exceed it; more where tries are dear. */
    TOLERATED_SHARE = 50,
    DEARLY_TOLERATED_SHARE = 25,
    DEAR_STEPS = 1 << 22,
    SPARE_STEPS = 1 << 25, /* for further tries, beyond a few times those of the first */
};

/* From deliveries to whole tables. */
static mp_status plan_traffic(mp_builder *b, mp_transfer_cost *cost)
{
    mp_tables *t = &b->tables;
    t->stops.count = t->routes.count = t->lanes.count = t->shortcuts.count = t->turns.count = 0;
    MP_TRY(mp_choose_grain(b));
    MP_TRY(mp_lay_routes(b));
    MP_TRY(mp_deal_lanes(b));
    MP_TRY(mp_add_shortcuts(b));
    return mp_pace_rounds(b, cost);
}

static mp_status pack(mp_builder *b, mp_transfer_cost cost, const mp_transfer_plan **out)
{
    cost.floor_bytes = b->floor_bytes;
    return mp_tables_pack(b->arena, &b->tables, &cost, out, b->err);
}

static bool near_floor(const mp_builder *b, mp_transfer_cost cost)
{
    int share = b->steps > DEAR_STEPS ? DEARLY_TOLERATED_SHARE : TOLERATED_SHARE;
    return cost.busiest_link_bytes <= b->floor_bytes + b->floor_bytes / share;
}

/* Weighs each worker's load ever more finely, and keeps a try if it is clearly better. */
static mp_status improve(mp_builder *b, const mp_transfer_plan **best)
{
    static const int32_t routes_in_floor[] = {4, 16, 64};
    for (size_t i = 0; i < sizeof routes_in_floor / sizeof *routes_in_floor; i++) {
        mp_transfer_cost kept = mp_transfer_plan_cost(*best), tried;
        if (near_floor(b, kept))
            break;
        b->routes_in_floor = routes_in_floor[i];
        MP_TRY(plan_traffic(b, &tried));
        if (tried.busiest_link_bytes + b->floor_bytes / TOLERATED_SHARE / 2 <
            kept.busiest_link_bytes)
            MP_TRY(pack(b, tried, best));
    }
    return MP_OK;
}

static mp_status spare_the_busy(mp_builder *b, mp_deliveries listed)
{
    b->deliveries = listed;
    mp_weigh_audiences(b);
    MP_TRY(mp_choose_outlets(b));
    return mp_split_home_deliveries(b);
}

/* Equal work for all takers makes the fewest messages, and mostly meets the floor. Where it does
 * not, further tries get some more work; the best plan so far stands if they need too much. */
static mp_status plan_near_floor(mp_builder *b, const mp_transfer_plan **best)
{
    mp_deliveries listed = b->deliveries;
    mp_transfer_cost even;
    MP_TRY(mp_split_home_deliveries(b));
    MP_TRY(plan_traffic(b, &even));
    b->done++;
    if (near_floor(b, even))
        return pack(b, even, best);
    b->step_limit = mp_min(b->step_limit, 8 * b->steps + SPARE_STEPS);
    mp_status status = spare_the_busy(b, listed);
    if (status == MP_OK || b->too_large)
        MP_TRY(pack(b, even, best)); /* with the floor, which may have risen */
    if (status == MP_OK)
        status = improve(b, best);
    return b->too_large ? MP_OK : status;
}

mp_status mp_transfer_build(mp_arena *arena, const mp_transfer_problem *problem,
                            const mp_progress *progress, const mp_transfer_plan **out,
                            mp_error *err)
{
    mp_builder b = {.arena = arena,
                    .err = err,
                    .problem = problem,
                    .tables = {.problem = problem},
                    .progress = progress,
                    .step_limit = MP_MAX_TRANSFER_STEPS};
    MP_TRY(mp_list_workers(&b));
    MP_TRY(mp_cut_cells(&b));
    MP_TRY(mp_bundle_cells(&b));
    MP_TRY(mp_list_deliveries(&b));
    MP_TRY(mp_find_floor(&b));
    b.done++;
    const mp_transfer_plan *plan;
    MP_TRY(plan_near_floor(&b, &plan));
    b.done++;
    MP_TRY(mp_builder_report(&b));
    *out = plan;
    return MP_OK;
}

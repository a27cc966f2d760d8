#include "transfer/builder.h"

#include <stdlib.h>

enum {
    STEPS_PER_REPORT = 1 << 16,
    STAGE_COUNT = 3,       /* bundles, the first try at the traffic, and the others */
    TOLERATED_SHARE = 50,  /* of the floor, by which the busiest link may exceed it */
    SPARE_STEPS = 1 << 25, /* for further tries, beyond a few times those of the first */
};

/* Progress is in kinds of tensor, and then stages. */
static mp_status report(mp_builder *b)
{
    b->next_report = b->steps + STEPS_PER_REPORT;
    if (!mp_progress_report(b->progress, b->done, b->problem->kinds.count + STAGE_COUNT))
        return mp_fail(b->err, MP_ECANCELLED, "planning the transfer was cancelled");
    return MP_OK;
}

mp_status mp_builder_spend(mp_builder *b, int64_t steps)
{
    b->steps += steps;
    b->too_large = b->steps > b->step_limit;
    if (b->too_large)
        return mp_fail(b->err, MP_ELIMIT,
                       "tensors: planning takes more than the limit of %d steps; move the model in "
                       "several parts",
                       MP_MAX_TRANSFER_STEPS);
    return b->steps < b->next_report ? MP_OK : report(b);
}

mp_status mp_builder_set(mp_builder *b, const int32_t *workers, int32_t count, int32_t *set)
{
    mp_tables *t = &b->tables;
    MP_TRY(mp_intern(b->arena, &b->sets, workers, (size_t)count * sizeof *workers, set, b->err));
    if (*set == t->sets.count) {
        MP_PUSH(b->arena, t->sets, b->err, (mp_range){t->members.count, count});
        MP_APPEND(b->arena, t->members, workers, count, b->err);
    }
    return mp_builder_spend(b, count);
}

mp_status mp_builder_scratch_set(mp_builder *b, int32_t *set)
{
    int32_t *workers = b->scratch.at, count = b->scratch.count, sorted = 1;
    while (sorted < count && workers[sorted - 1] <= workers[sorted])
        sorted++;
    if (sorted < count)
        qsort(workers, (size_t)count, sizeof *workers, mp_compare_int32);
    b->scratch.count = 0;
    return mp_builder_set(b, workers, count, set);
}

mp_set mp_builder_members(const mp_builder *b, int32_t set)
{
    return (mp_set){b->sets.items.at[set].data, b->tables.sets.at[set].count};
}

/* From deliveries to a whole plan. */
static mp_status plan_traffic(mp_builder *b, const mp_transfer_plan **out)
{
    mp_tables *t = &b->tables;
    mp_transfer_cost cost;
    t->stops.count = t->routes.count = t->lanes.count = t->shortcuts.count = t->turns.count = 0;
    MP_TRY(mp_split_home_deliveries(b));
    MP_TRY(mp_choose_grain(b));
    MP_TRY(mp_lay_routes(b));
    MP_TRY(mp_deal_lanes(b));
    MP_TRY(mp_add_shortcuts(b));
    MP_TRY(mp_pace_rounds(b, &cost));
    return mp_tables_pack(b->arena, t, &cost, out, b->err);
}

/* Equal work for all takers makes the fewest messages, and mostly meets the floor. Where it does
 * not, further tries weigh each worker's load ever more finely, and are kept if clearly better. */
static mp_status plan_near_floor(mp_builder *b, const mp_transfer_plan **best)
{
    static const int32_t routes_in_floor[] = {4, 16, 64};
    mp_deliveries listed = b->deliveries;
    int64_t tolerated = b->floor_bytes / TOLERATED_SHARE;
    MP_TRY(plan_traffic(b, best));
    b->done++;
    b->step_limit = mp_min(b->step_limit, 8 * b->steps + SPARE_STEPS);
    for (size_t i = 0; i < sizeof routes_in_floor / sizeof *routes_in_floor; i++) {
        int64_t busiest = mp_transfer_plan_cost(*best).busiest_link_bytes;
        if (busiest <= b->floor_bytes + tolerated)
            break;
        const mp_transfer_plan *tried = NULL;
        b->deliveries = listed;
        mp_weigh_audiences(b);
        b->routes_in_floor = routes_in_floor[i];
        mp_status status = mp_choose_outlets(b);
        if (status == MP_OK)
            status = plan_traffic(b, &tried);
        if (status != MP_OK)
            return b->too_large ? MP_OK : status;
        if (mp_transfer_plan_cost(tried).busiest_link_bytes + tolerated / 2 < busiest)
            *best = tried;
    }
    return MP_OK;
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
    MP_TRY(mp_foresee_cells(&b));
    MP_TRY(mp_list_workers(&b));
    for (int32_t kind = 0; kind < problem->kinds.count; kind++, b.done++) {
        int32_t first_patch = b.tables.patches.count;
        MP_TRY(mp_list_patches(&b, kind));
        MP_TRY(mp_cut_cells(&b, kind, first_patch));
    }
    MP_TRY(mp_bundle_cells(&b));
    MP_TRY(mp_list_deliveries(&b));
    MP_TRY(mp_find_floor(&b));
    b.done++;
    const mp_transfer_plan *plan;
    MP_TRY(plan_near_floor(&b, &plan));
    b.done++;
    MP_TRY(report(&b));
    *out = plan;
    return MP_OK;
}

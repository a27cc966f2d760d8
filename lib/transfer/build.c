#include "transfer/builder.h"

#include <stdlib.h>

enum { STEPS_PER_REPORT = 1 << 16 };

static mp_status (*const stages[])(mp_builder *) = {
    mp_bundle_cells, mp_list_deliveries, mp_find_floor, mp_shape_deliveries,
    mp_choose_grain, mp_lay_routes,      mp_deal_lanes,
};
enum { STAGE_COUNT = sizeof stages / sizeof *stages };

/* Progress is in kinds of tensor, then stages, and last the rounds. */
static mp_status report(mp_builder *b)
{
    const mp_progress *progress = b->progress;
    b->next_report = b->steps + STEPS_PER_REPORT;
    if (progress && progress->report &&
        !progress->report(progress->context, b->done, b->problem->kinds.count + STAGE_COUNT + 1))
        return mp_fail(b->err, MP_ECANCELLED, "planning the transfer was cancelled");
    return MP_OK;
}

mp_status mp_builder_spend(mp_builder *b, int64_t steps)
{
    b->steps += steps;
    if (b->steps > MP_MAX_TRANSFER_STEPS)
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

mp_status mp_transfer_build(mp_arena *arena, const mp_transfer_problem *problem,
                            const mp_progress *progress, const mp_transfer_plan **out,
                            mp_error *err)
{
    mp_builder b = {.arena = arena,
                    .err = err,
                    .problem = problem,
                    .tables = {.problem = problem},
                    .progress = progress};
    MP_TRY(mp_foresee_cells(&b));
    MP_TRY(mp_list_workers(&b));
    for (int32_t kind = 0; kind < problem->kinds.count; kind++, b.done++) {
        int32_t first_patch = b.tables.patches.count;
        MP_TRY(mp_list_patches(&b, kind));
        MP_TRY(mp_cut_cells(&b, kind, first_patch));
    }
    for (int stage = 0; stage < STAGE_COUNT; stage++, b.done++)
        MP_TRY(stages[stage](&b));
    mp_transfer_cost cost;
    MP_TRY(mp_pace_rounds(&b, &cost));
    b.done++;
    MP_TRY(report(&b));
    return mp_tables_pack(arena, &b.tables, &cost, out, err);
}

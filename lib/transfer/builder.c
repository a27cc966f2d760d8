#include "transfer/builder.h"

#include <stdlib.h>

enum {
    STEPS_PER_REPORT = 1 << 16,
    STAGE_COUNT = 3, /* bundles, the first try at the traffic, and the others */
};

mp_status mp_builder_report(mp_builder *b)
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
    return b->steps < b->next_report ? MP_OK : mp_builder_report(b);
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

mp_status mp_builder_audience(mp_builder *b, mp_audience wanted, int32_t *audience)
{
    MP_PUSH(b->arena, b->scratch, b->err, wanted.at_home ? wanted.outlet : -1);
    MP_APPEND(b->arena, b->scratch, wanted.sites.at, wanted.sites.count, b->err);
    MP_TRY(mp_intern(b->arena, &b->audience_keys, b->scratch.at,
                     (size_t)b->scratch.count * sizeof(int32_t), audience, b->err));
    b->scratch.count = 0;
    wanted.sites.at = (const int32_t *)b->audience_keys.items.at[*audience].data + 1;
    if (*audience == b->audiences.count)
        MP_PUSH(b->arena, b->audiences, b->err, wanted);
    return mp_builder_spend(b, wanted.sites.count);
}

void mp_weigh_audiences(mp_builder *b)
{
    for (int32_t k = 0; k < b->audiences.count; k++)
        b->audiences.at[k].bytes = 0;
    for (int32_t i = 0; i < b->deliveries.count; i++)
        b->audiences.at[b->deliveries.at[i].audience].bytes += b->deliveries.at[i].bytes;
}

mp_status mp_deliver_part(mp_builder *b, mp_delivery delivery, int64_t first, int64_t end)
{
    delivery.first_byte = first;
    delivery.bytes = end - first;
    if (first < end)
        MP_PUSH(b->arena, b->deliveries, b->err, delivery);
    return MP_OK;
}

#include "transfer/passages.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct finder {
    mp_arena *arena;
    mp_error *err;
    const mp_tables *tables;
    bool all_ranks;
    mp_buckets lanes_of_route;
    mp_tally *of_lane; /* all zero until it is needed */
    mp_passages *passages;
} finder;

static mp_status check_size(const finder *f, int64_t size, int64_t limit, const char *unit)
{
    if (size <= limit)
        return MP_OK;
    return mp_fail(f->err, MP_ELIMIT, "rank: the answer is above the limit of %" PRId64 " %s; %s",
                   limit, unit,
                   f->all_ranks ? "ask for one rank at a time"
                                : "raise max_round_bytes, or move the model in several parts");
}

static void tally_lane(const mp_tables *t, int32_t number, mp_tally *out)
{
    const mp_lane *lane = &t->lanes.at[number];
    int64_t box[2 * MP_MAX_DIMS];
    mp_cursor cursor = mp_stream_open(t, &t->bundles.at[lane->bundle], lane->begin, box);
    mp_run run;
    for (int32_t slice = 0; slice < lane->shift.count; slice++) {
        int64_t start = cursor.at, end = mp_slice_end(t, number, slice);
        for (; mp_stream_next(t, &cursor, &end, &run); out->copies++)
            out->boxes += run.instances;
        out->messages += cursor.at > start;
    }
}

static mp_status add_passage(finder *f, const mp_hop *hop, int32_t number)
{
    const mp_tables *t = f->tables;
    const mp_lane *lane = &t->lanes.at[number];
    MP_PUSH(f->arena, f->passages->list, f->err,
            (mp_passage){*hop,
                         t->workers.at[hop->from].rank,
                         t->workers.at[hop->to].rank,
                         number,
                         (int32_t)t->bundles.at[lane->bundle].item_bytes,
                         {lane->shift.first + hop->delay, lane->shift.count}});
    mp_tally *own = &f->of_lane[number], *total = &f->passages->total;
    if (!own->copies)
        tally_lane(t, number, own);
    total->messages += own->messages;
    total->copies += own->copies;
    total->boxes += own->boxes;
    int64_t visits = (int64_t)f->passages->list.count * t->pacing.slices;
    MP_TRY(check_size(f, visits, MP_MAX_TRANSFER_STEPS, "steps"));
    MP_TRY(check_size(f, total->boxes, f->all_ranks ? MP_MAX_ALL_RANKS_BOXES : MP_MAX_RANK_BOXES,
                      "boxes"));
    return check_size(f, total->copies, MP_MAX_TRANSFER_COPIES, "copies");
}

static mp_status add_passages(void *context, const mp_hop *hop)
{
    finder *f = context;
    if (hop->lane >= 0)
        return add_passage(f, hop, hop->lane);
    const mp_buckets *lanes = &f->lanes_of_route;
    for (int32_t i = lanes->starts[hop->route]; i < lanes->starts[hop->route + 1]; i++)
        if (mp_relay_carries(f->tables, hop, &f->tables->lanes.at[lanes->order[i]]))
            MP_TRY(add_passage(f, hop, lanes->order[i]));
    return MP_OK;
}

/* A total order, so that both ends of a message agree on it. */
static int compare_passages(const void *left, const void *right)
{
    const mp_passage *a = left, *b = right;
    int32_t first[] = {a->hop.turn, a->from_rank, a->to_rank, b->item_bytes, a->lane};
    int32_t second[] = {b->hop.turn, b->from_rank, b->to_rank, a->item_bytes, b->lane};
    for (size_t i = 0; i < sizeof first / sizeof *first; i++)
        if (first[i] != second[i])
            return mp_compare(first[i], second[i]);
    return mp_compare(a->hop.to_repeat, b->hop.to_repeat);
}

mp_status mp_passages_find(mp_arena *arena, const mp_tables *t, int32_t rank, mp_passages *out,
                           mp_error *err)
{
    *out = (mp_passages){0};
    finder f = {.arena = arena,
                .err = err,
                .tables = t,
                .all_ranks = rank == MP_ALL_RANKS,
                .passages = out};
    int32_t worker = f.all_ranks ? MP_ALL_WORKERS : 0;
    while (!f.all_ranks && worker < t->workers.count && t->workers.at[worker].rank != rank)
        worker++;
    MP_ZEROED(arena, f.of_lane, t->lanes.count, err);
    MP_TRY(mp_lanes_by_route(arena, t, &f.lanes_of_route, err));
    MP_RESERVE(arena, out->list, 0, err);
    MP_TRY(mp_hops_visit(t, worker, add_passages, &f));
    qsort(out->list.at, (size_t)out->list.count, sizeof(mp_passage), compare_passages);
    return MP_OK;
}

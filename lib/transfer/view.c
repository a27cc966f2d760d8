/* Spells out a plan. The hops are put in message order once, however many rounds there are. Lanes
 * are cut into runs twice, to count and then to write, which is quicker than keeping the runs. */
#include "transfer/hops.h"
#include "transfer/stream.h"

#include <inttypes.h>
#include <stdlib.h>

/* One lane on one hop. */
typedef struct leg {
    int64_t at; /* how far it has been written, in its bundle's stream */
    mp_hop hop;
    int32_t from_rank, to_rank;
    int32_t lane, item_bytes;
    mp_range beats;
} leg;

typedef struct tally {
    int64_t messages, copies, boxes;
} tally;

/* The view's arrays, while they are written. */
typedef struct output {
    int32_t *round_starts, *from, *to, *message_starts, *counts, *src_firsts, *dst_firsts;
    int64_t *message_bytes, *src_offsets, *dst_offsets, *sizes;
    bool *relays;
    int32_t messages, copies;
} output;

typedef struct speller {
    mp_arena *arena;
    mp_error *err;
    mp_tables tables;
    bool all_ranks;
    mp_buckets lanes_of_route;
    tally *of_lane; /* all zero until it is needed */
    tally total;
    MP_LIST(leg) legs;
    output out;
} speller;

static mp_status check_size(const speller *s, int64_t size, int64_t limit, const char *unit)
{
    if (size <= limit)
        return MP_OK;
    return mp_fail(s->err, MP_ELIMIT, "rank: the answer is above the limit of %" PRId64 " %s; %s",
                   limit, unit,
                   s->all_ranks ? "ask for one rank at a time"
                                : "raise max_round_bytes, or move the model in several parts");
}

/* Where a slice ends, given where it starts. */
static int64_t slice_end(const mp_tables *t, const mp_lane *lane, int32_t slice, int64_t at)
{
    int64_t end = lane->begin + mp_fraction(lane->end - lane->begin, slice + 1, lane->shift.count);
    return end > at ? mp_stream_snap(t, &t->bundles.at[lane->bundle], end) : at;
}

static void tally_lane(const mp_tables *t, const mp_lane *lane, tally *out)
{
    int64_t at = lane->begin, box[2 * MP_MAX_DIMS];
    for (int32_t slice = 0; slice < lane->shift.count; slice++) {
        int64_t end = slice_end(t, lane, slice, at);
        for (out->messages += at < end; at < end; out->copies++) {
            mp_run run = mp_stream_run(t, &t->bundles.at[lane->bundle], at, end, box);
            at += run.volume * run.instances;
            out->boxes += run.instances;
        }
    }
}

static mp_status add_leg(speller *s, const mp_hop *hop, int32_t number)
{
    const mp_tables *t = &s->tables;
    const mp_lane *lane = &t->lanes.at[number];
    MP_PUSH(s->arena, s->legs, s->err,
            (leg){lane->begin,
                  *hop,
                  t->workers.at[hop->from].rank,
                  t->workers.at[hop->to].rank,
                  number,
                  (int32_t)t->bundles.at[lane->bundle].item_bytes,
                  {lane->shift.first + hop->delay, lane->shift.count}});
    tally *own = &s->of_lane[number], *total = &s->total;
    if (!own->copies)
        tally_lane(t, lane, own);
    total->messages += own->messages;
    total->copies += own->copies;
    total->boxes += own->boxes;
    int64_t visits = (int64_t)s->legs.count * t->pacing.slices;
    MP_TRY(check_size(s, visits, MP_MAX_TRANSFER_STEPS, "steps"));
    MP_TRY(check_size(s, total->boxes, s->all_ranks ? MP_MAX_ALL_RANKS_BOXES : MP_MAX_RANK_BOXES,
                      "boxes"));
    return check_size(s, total->copies, MP_MAX_TRANSFER_COPIES, "copies");
}

static mp_status add_legs(void *context, const mp_hop *hop)
{
    speller *s = context;
    if (hop->lane >= 0)
        return add_leg(s, hop, hop->lane);
    const mp_buckets *lanes = &s->lanes_of_route;
    for (int32_t i = lanes->starts[hop->route]; i < lanes->starts[hop->route + 1]; i++)
        if (mp_relay_carries(&s->tables, hop, &s->tables.lanes.at[lanes->order[i]]))
            MP_TRY(add_leg(s, hop, lanes->order[i]));
    return MP_OK;
}

/* A total order, so that both ends of a message agree on it. */
static int compare_legs(const void *left, const void *right)
{
    const leg *a = left, *b = right;
    int32_t first[] = {a->hop.turn, a->from_rank, a->to_rank, b->item_bytes, a->lane};
    int32_t second[] = {b->hop.turn, b->from_rank, b->to_rank, a->item_bytes, b->lane};
    for (size_t i = 0; i < sizeof first / sizeof *first; i++)
        if (first[i] != second[i])
            return mp_compare(first[i], second[i]);
    return mp_compare(a->hop.to_repeat, b->hop.to_repeat);
}

static mp_status find_legs(speller *s, int32_t rank)
{
    const mp_tables *t = &s->tables;
    int32_t worker = s->all_ranks ? MP_ALL_WORKERS : 0;
    while (!s->all_ranks && worker < t->workers.count && t->workers.at[worker].rank != rank)
        worker++;
    MP_ZEROED(s->arena, s->of_lane, t->lanes.count, s->err);
    MP_TRY(mp_lanes_by_route(s->arena, t, &s->lanes_of_route, s->err));
    MP_RESERVE(s->arena, s->legs, 0, s->err);
    MP_TRY(mp_hops_visit(t, worker, add_legs, s));
    qsort(s->legs.at, (size_t)s->legs.count, sizeof(leg), compare_legs);
    return MP_OK;
}

/* The patch in which a worker has a cell; with several, the `repeat`th. */
static const mp_patch *patch_of(const mp_tables *t, mp_range patches, int32_t worker,
                                int32_t repeat)
{
    const int32_t *listed = t->patch_lists.at + patches.first, *last = listed + patches.count - 1;
    while (listed < last &&
           !(mp_set_has(mp_tables_set(t, t->patches.at[*listed].set), worker) && repeat-- == 0))
        listed++;
    return &t->patches.at[*listed];
}

/* `box` is the run's start in the tensor, and its size. */
static void write_run(speller *s, const mp_hop *hop, const mp_run *run, const int64_t *box)
{
    const mp_tables *t = &s->tables;
    const mp_cell *cell = run->cell;
    const mp_kind *kind = &t->problem->kinds.at[cell->kind];
    bool relay = hop->lane < 0;
    const mp_patch *read =
        patch_of(t, cell->patches[relay ? MP_TARGET : MP_SOURCE], hop->from, hop->from_repeat);
    const mp_patch *written = patch_of(t, cell->patches[MP_TARGET], hop->to, hop->to_repeat);

    output *out = &s->out;
    int32_t copy = out->copies++, first = kind->first + run->first_instance;
    out->counts[copy] = run->instances;
    out->src_firsts[copy] = first + read->slot * kind->instances;
    out->dst_firsts[copy] = first + written->slot * kind->instances;
    out->relays[copy] = relay;
    int ndim = kind->form->ndim, stride = t->problem->ndim;
    const int64_t *numbers = t->numbers.at;
    for (int dim = 0; dim < stride; dim++) {
        int64_t src = 0, dst = 0, size = 1;
        if (dim < ndim) {
            src = box[dim] - numbers[read->box + dim] + numbers[read->box + 2 * ndim + dim];
            dst = box[dim] - numbers[written->box + dim] + numbers[written->box + 2 * ndim + dim];
            size = box[ndim + dim];
        }
        size_t at = (size_t)copy * (size_t)stride + (size_t)dim;
        out->src_offsets[at] = src;
        out->dst_offsets[at] = dst;
        out->sizes[at] = size;
    }
}

static void write_slice(speller *s, leg *on, int32_t slice, int32_t first_message)
{
    const mp_tables *t = &s->tables;
    const mp_lane *lane = &t->lanes.at[on->lane];
    int64_t end = slice_end(t, lane, slice, on->at), box[2 * MP_MAX_DIMS];
    if (end == on->at)
        return;
    output *out = &s->out;
    int32_t message = out->messages - 1;
    if (message < first_message || out->from[message] != on->from_rank ||
        out->to[message] != on->to_rank) {
        message = out->messages++;
        out->from[message] = on->from_rank;
        out->to[message] = on->to_rank;
        out->message_starts[message] = out->copies;
        out->message_bytes[message] = 0;
    }
    out->message_bytes[message] += (end - on->at) * on->item_bytes;
    while (on->at < end) {
        mp_run run = mp_stream_run(t, &t->bundles.at[lane->bundle], on->at, end, box);
        write_run(s, &on->hop, &run, box);
        on->at += run.volume * run.instances;
    }
}

static void write_rounds(speller *s, int32_t rounds)
{
    const mp_pacing *pacing = &s->tables.pacing;
    output *out = &s->out;
    leg *on = s->legs.at, *end = on + s->legs.count;
    for (int32_t round = 0; round < rounds; round++) {
        int32_t beat = round / pacing->turns, turn = round % pacing->turns;
        out->round_starts[round] = out->messages;
        for (on = turn ? on : s->legs.at; on < end && on->hop.turn == turn; on++)
            if (beat >= on->beats.first && beat - on->beats.first < on->beats.count)
                write_slice(s, on, beat - on->beats.first, out->round_starts[round]);
    }
    out->round_starts[rounds] = out->messages;
    out->message_starts[out->messages] = out->copies;
}

static mp_status allocate_output(speller *s, int32_t rounds)
{
    output *out = &s->out;
    int64_t messages = s->total.messages, copies = s->total.copies;
    int64_t numbers = copies * s->tables.problem->ndim;
    MP_ALLOC(s->arena, out->round_starts, rounds + 1, s->err);
    MP_ALLOC(s->arena, out->from, messages, s->err);
    MP_ALLOC(s->arena, out->to, messages, s->err);
    MP_ALLOC(s->arena, out->message_bytes, messages, s->err);
    MP_ALLOC(s->arena, out->message_starts, messages + 1, s->err);
    MP_ALLOC(s->arena, out->counts, copies, s->err);
    MP_ALLOC(s->arena, out->src_firsts, copies, s->err);
    MP_ALLOC(s->arena, out->dst_firsts, copies, s->err);
    MP_ALLOC(s->arena, out->relays, copies, s->err);
    MP_ALLOC(s->arena, out->src_offsets, numbers, s->err);
    MP_ALLOC(s->arena, out->dst_offsets, numbers, s->err);
    MP_ALLOC(s->arena, out->sizes, numbers, s->err);
    return MP_OK;
}

mp_status mp_transfer_view_build(mp_arena *arena, const mp_transfer_problem *problem,
                                 const mp_transfer_plan *plan, int32_t rank, mp_transfer_view *out,
                                 mp_error *err)
{
    if (rank < MP_ALL_RANKS)
        return mp_fail(err, MP_EINVAL, "rank: %d is negative", rank);
    mp_transfer_cost cost = mp_transfer_plan_cost(plan);
    speller s = {.arena = arena, .err = err, .all_ranks = rank == MP_ALL_RANKS};
    mp_tables_open(problem, plan, &s.tables);
    MP_TRY(find_legs(&s, rank));
    MP_TRY(allocate_output(&s, (int32_t)cost.rounds));
    write_rounds(&s, (int32_t)cost.rounds);
    const int32_t *order =
        mp_arena_copy(arena, problem->order, (size_t)problem->tensor_count, sizeof *order);
    if (!order)
        return mp_arena_fail(arena, err);
    *out = (mp_transfer_view){.fingerprint = mp_transfer_plan_fingerprint(plan),
                              .cost = cost,
                              .rank = rank,
                              .round_count = (size_t)cost.rounds,
                              .round_starts = s.out.round_starts,
                              .message_count = (size_t)s.out.messages,
                              .from = s.out.from,
                              .to = s.out.to,
                              .message_bytes = s.out.message_bytes,
                              .message_starts = s.out.message_starts,
                              .tensor_count = (size_t)problem->tensor_count,
                              .tensors = order,
                              .copy_count = (size_t)s.out.copies,
                              .counts = s.out.counts,
                              .src_firsts = s.out.src_firsts,
                              .dst_firsts = s.out.dst_firsts,
                              .relays = s.out.relays,
                              .ndim = (size_t)problem->ndim,
                              .src_offsets = s.out.src_offsets,
                              .dst_offsets = s.out.dst_offsets,
                              .sizes = s.out.sizes};
    return MP_OK;
}

/* Spells out a plan. Each lane is cut into boxes once, however many hops carry it, and the hops are
 * put in message order once, however many rounds there are. */
#include "transfer/hops.h"
#include "transfer/stream.h"

#include <stdlib.h>

/* One lane on one hop. */
typedef struct leg {
    mp_hop hop;
    int32_t from_rank, to_rank;
    int32_t lane, item_bytes;
} leg;

typedef struct boxed_run {
    mp_run run;
    int32_t box; /* among the boxes */
} boxed_run;

typedef struct sliced_lane {
    int32_t *first_run; /* for each slice, and one more; NULL until it is needed */
    int64_t copies;
} sliced_lane;

/* The view's arrays, while they are written. */
typedef struct output {
    int32_t *round_starts, *from, *to, *message_starts, *tensors, *src_tensors;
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
    sliced_lane *lanes;
    MP_LIST(leg) legs;
    MP_LIST(boxed_run) runs;
    mp_words boxes;
    int64_t copies;
    output out;
} speller;

static mp_status check_size(const speller *s, int64_t copies)
{
    int64_t visits = (int64_t)s->legs.count * s->tables.pacing.slices;
    if (copies <= MP_MAX_TRANSFER_COPIES && visits <= MP_MAX_TRANSFER_STEPS)
        return MP_OK;
    return mp_fail(s->err, MP_ELIMIT, "rank: the answer is above the limit of %d %s; %s",
                   visits > MP_MAX_TRANSFER_STEPS ? MP_MAX_TRANSFER_STEPS : MP_MAX_TRANSFER_COPIES,
                   visits > MP_MAX_TRANSFER_STEPS ? "steps" : "box copies",
                   s->all_ranks ? "ask for one rank at a time"
                                : "raise max_round_bytes, or move the model in several parts");
}

static mp_status slice_lane(speller *s, const mp_lane *lane, sliced_lane *out)
{
    const mp_tables *t = &s->tables;
    const mp_bundle *bundle = &t->bundles.at[lane->bundle];
    int32_t slices = t->pacing.slices, box_numbers = 2 * t->problem->ndim;
    int64_t at = lane->begin, elements = lane->end - lane->begin;
    MP_ALLOC(s->arena, out->first_run, slices + 1, s->err);
    for (int32_t slice = 0; slice < slices; slice++) {
        out->first_run[slice] = s->runs.count;
        int64_t end = lane->begin + mp_fraction(elements, slice + 1, slices);
        for (end = end > at ? mp_stream_snap(t, bundle, end) : at; at < end;) {
            MP_RESERVE(s->arena, s->boxes, box_numbers, s->err);
            mp_run run = mp_stream_run(t, bundle, at, end, s->boxes.at + s->boxes.count);
            MP_PUSH(s->arena, s->runs, s->err, (boxed_run){run, s->boxes.count});
            s->boxes.count += box_numbers;
            at += run.volume * run.instances;
            out->copies += run.instances;
        }
    }
    out->first_run[slices] = s->runs.count;
    return MP_OK;
}

static mp_status add_leg(speller *s, const mp_hop *hop, int32_t lane)
{
    const mp_tables *t = &s->tables;
    int32_t item_bytes = (int32_t)t->bundles.at[t->lanes.at[lane].bundle].item_bytes;
    MP_PUSH(
        s->arena, s->legs, s->err,
        (leg){*hop, t->workers.at[hop->from].rank, t->workers.at[hop->to].rank, lane, item_bytes});
    if (!s->lanes[lane].first_run)
        MP_TRY(slice_lane(s, &t->lanes.at[lane], &s->lanes[lane]));
    s->copies += s->lanes[lane].copies;
    return check_size(s, s->copies);
}

static mp_status add_legs(void *context, const mp_hop *hop)
{
    speller *s = context;
    if (hop->lane >= 0)
        return add_leg(s, hop, hop->lane);
    const mp_buckets *lanes = &s->lanes_of_route;
    for (int32_t i = lanes->starts[hop->route]; i < lanes->starts[hop->route + 1]; i++)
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
    int32_t worker = s->all_ranks ? MP_ALL_WORKERS : 0, *route_of;
    while (!s->all_ranks && worker < t->workers.count && t->workers.at[worker].rank != rank)
        worker++;
    MP_ALLOC(s->arena, route_of, t->lanes.count, s->err);
    MP_ZEROED(s->arena, s->lanes, t->lanes.count, s->err);
    for (int32_t i = 0; i < t->lanes.count; i++)
        route_of[i] = t->lanes.at[i].route;
    MP_TRY(mp_buckets_build(s->arena, route_of, t->lanes.count, t->routes.count, &s->lanes_of_route,
                            s->err));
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

/* Returns the run's elements. */
static int64_t write_run(speller *s, const mp_hop *hop, const boxed_run *boxed)
{
    const mp_tables *t = &s->tables;
    const mp_cell *cell = boxed->run.cell;
    const mp_kind *kind = &t->problem->kinds.at[cell->kind];
    bool relay = hop->lane < 0;
    const mp_patch *read =
        patch_of(t, cell->patches[relay ? MP_TARGET : MP_SOURCE], hop->from, hop->from_repeat);
    const mp_patch *written = patch_of(t, cell->patches[MP_TARGET], hop->to, hop->to_repeat);

    output *out = &s->out;
    int ndim = kind->form->ndim, stride = t->problem->ndim;
    const int64_t *box = s->boxes.at + boxed->box, *numbers = t->numbers.at;
    size_t first = (size_t)out->copies * (size_t)stride;
    for (int dim = 0; dim < stride; dim++) {
        int64_t src = 0, dst = 0, size = 1;
        if (dim < ndim) {
            int64_t start = numbers[cell->box + dim] + box[dim];
            src = start - numbers[read->box + dim] + numbers[read->box + 2 * ndim + dim];
            dst = start - numbers[written->box + dim] + numbers[written->box + 2 * ndim + dim];
            size = box[ndim + dim];
        }
        size_t at = first + (size_t)dim;
        for (int32_t i = 0; i < boxed->run.instances; i++, at += (size_t)stride) {
            out->src_offsets[at] = src;
            out->dst_offsets[at] = dst;
            out->sizes[at] = size;
        }
    }
    const int32_t *slots = kind->tensors + boxed->run.first_instance * kind->width;
    for (int32_t i = 0; i < boxed->run.instances; i++, slots += kind->width, out->copies++) {
        out->tensors[out->copies] = slots[written->slot];
        out->src_tensors[out->copies] = slots[read->slot];
        out->relays[out->copies] = relay;
    }
    return boxed->run.volume * boxed->run.instances;
}

static void write_slice(speller *s, const leg *on, int32_t slice, int32_t first_message)
{
    const int32_t *runs = s->lanes[on->lane].first_run + slice;
    output *out = &s->out;
    if (runs[0] == runs[1])
        return;
    int32_t message = out->messages - 1;
    if (message < first_message || out->from[message] != on->from_rank ||
        out->to[message] != on->to_rank) {
        message = out->messages++;
        out->from[message] = on->from_rank;
        out->to[message] = on->to_rank;
        out->message_starts[message] = out->copies;
        out->message_bytes[message] = 0;
    }
    for (int32_t run = runs[0]; run < runs[1]; run++)
        out->message_bytes[message] += on->item_bytes * write_run(s, &on->hop, &s->runs.at[run]);
}

static void write_rounds(speller *s, int32_t rounds)
{
    const mp_pacing *pacing = &s->tables.pacing;
    output *out = &s->out;
    const leg *on = s->legs.at, *end = on + s->legs.count;
    for (int32_t round = 0; round < rounds; round++) {
        int32_t beat = round / pacing->turns, turn = round % pacing->turns;
        out->round_starts[round] = out->messages;
        for (on = turn ? on : s->legs.at; on < end && on->hop.turn == turn; on++)
            if (beat >= on->hop.delay && beat - on->hop.delay < pacing->slices)
                write_slice(s, on, beat - on->hop.delay, out->round_starts[round]);
    }
    out->round_starts[rounds] = out->messages;
    out->message_starts[out->messages] = out->copies;
}

static mp_status allocate_output(speller *s, int32_t rounds)
{
    output *out = &s->out;
    int64_t messages = mp_min(s->copies, (int64_t)s->legs.count * s->tables.pacing.slices);
    int64_t numbers = s->copies * s->tables.problem->ndim;
    MP_ALLOC(s->arena, out->round_starts, rounds + 1, s->err);
    MP_ALLOC(s->arena, out->from, messages, s->err);
    MP_ALLOC(s->arena, out->to, messages, s->err);
    MP_ALLOC(s->arena, out->message_bytes, messages, s->err);
    MP_ALLOC(s->arena, out->message_starts, messages + 1, s->err);
    MP_ALLOC(s->arena, out->tensors, s->copies, s->err);
    MP_ALLOC(s->arena, out->src_tensors, s->copies, s->err);
    MP_ALLOC(s->arena, out->relays, s->copies, s->err);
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
                              .copy_count = (size_t)s.out.copies,
                              .tensors = s.out.tensors,
                              .src_tensors = s.out.src_tensors,
                              .relays = s.out.relays,
                              .ndim = (size_t)problem->ndim,
                              .src_offsets = s.out.src_offsets,
                              .dst_offsets = s.out.dst_offsets,
                              .sizes = s.out.sizes};
    return MP_OK;
}

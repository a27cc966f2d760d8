/* Spells out a plan. The hops are put in message order once, however many rounds there are. Lanes
 * are cut into runs twice, to count and then to write, which is quicker than keeping the runs. */
#include "transfer/legs.h"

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
    mp_legs legs;
    output out;
} speller;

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

static void write_run(speller *s, const mp_hop *hop, const mp_run *run)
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
    const int64_t *numbers = t->numbers.at, *box = run->box;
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

static void write_slice(speller *s, mp_leg *on, int32_t slice, int32_t first_message)
{
    const mp_tables *t = &s->tables;
    const mp_lane *lane = &t->lanes.at[on->lane];
    output *out = &s->out;
    int32_t first_copy = out->copies;
    int64_t start = on->written.at, end = mp_slice_end(lane, slice);
    for (mp_run run; mp_stream_next(t, &t->bundles.at[lane->bundle], &on->written, &end, &run);)
        write_run(s, &on->hop, &run);
    if (out->copies == first_copy)
        return;
    int32_t message = out->messages - 1;
    if (message < first_message || out->from[message] != on->from_rank ||
        out->to[message] != on->to_rank) {
        message = out->messages++;
        out->from[message] = on->from_rank;
        out->to[message] = on->to_rank;
        out->message_starts[message] = first_copy;
        out->message_bytes[message] = 0;
    }
    out->message_bytes[message] += (on->written.at - start) * on->item_bytes;
}

static void write_rounds(speller *s, int32_t rounds)
{
    const mp_pacing *pacing = &s->tables.pacing;
    output *out = &s->out;
    mp_leg *on = s->legs.list.at, *end = on + s->legs.list.count;
    for (int32_t round = 0; round < rounds; round++) {
        int32_t beat = round / pacing->turns, turn = round % pacing->turns;
        out->round_starts[round] = out->messages;
        for (on = turn ? on : s->legs.list.at; on < end && on->hop.turn == turn; on++)
            if (beat >= on->beats.first && beat - on->beats.first < on->beats.count)
                write_slice(s, on, beat - on->beats.first, out->round_starts[round]);
    }
    out->round_starts[rounds] = out->messages;
    out->message_starts[out->messages] = out->copies;
}

static mp_status allocate_output(speller *s, int32_t rounds)
{
    output *out = &s->out;
    int64_t messages = s->legs.total.messages, copies = s->legs.total.copies;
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
    speller s = {.arena = arena, .err = err};
    mp_tables_open(problem, plan, &s.tables);
    MP_TRY(mp_legs_find(arena, &s.tables, rank, &s.legs, err));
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

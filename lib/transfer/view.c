/* Spells out a plan. The hops are put in message order once, however many rounds there are. Lanes
 * are cut into runs twice, to count and then to write, which is quicker than keeping the runs. */
#include "transfer/passages.h"

/* The view's arrays, while they are written. */
typedef struct output {
    int32_t *round_starts, *from, *to, *message_starts, *counts, *src_firsts, *dst_firsts;
    int64_t *message_bytes, *src_offsets, *dst_offsets, *sizes;
    bool *relays;
    int32_t messages, copies;
} output;

enum { READ, WRITTEN, ENDS };

/* How far a passage has been written, and where both its ends keep the cell that it is in. */
typedef struct bookmark {
    mp_cursor cursor;
    const mp_cell *cell;
    int32_t first_tensor[ENDS];
    int64_t *to_buffer; /* for each dimension and end, what to add to a place in the tensor */
} bookmark;

typedef struct speller {
    mp_arena *arena;
    mp_error *err;
    mp_tables tables;
    mp_passages passages;
    bookmark *bookmarks; /* for each passage */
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

static void locate_cell(const mp_tables *t, const mp_hop *hop, bookmark *mark)
{
    const mp_cell *cell = mark->cell = mark->cursor.cell;
    const mp_kind *kind = &t->problem->kinds.at[cell->kind];
    const mp_patch *patches[ENDS] = {
        patch_of(t, cell->patches[hop->lane < 0 ? MP_TARGET : MP_SOURCE], hop->from,
                 hop->from_repeat),
        patch_of(t, cell->patches[MP_TARGET], hop->to, hop->to_repeat)};
    int ndim = kind->form->ndim;
    for (int end = 0; end < ENDS; end++) {
        const int64_t *box = t->numbers.at + patches[end]->box;
        mark->first_tensor[end] = kind->first + patches[end]->slot * kind->instances;
        for (int dim = 0; dim < ndim; dim++)
            mark->to_buffer[ENDS * dim + end] = box[2 * ndim + dim] - box[dim];
    }
}

static void write_run(speller *s, const mp_hop *hop, bookmark *mark, const mp_run *run)
{
    if (mark->cell != mark->cursor.cell)
        locate_cell(&s->tables, hop, mark);
    output *out = &s->out;
    int32_t copy = out->copies++;
    out->counts[copy] = run->instances;
    out->src_firsts[copy] = mark->first_tensor[READ] + run->first_instance;
    out->dst_firsts[copy] = mark->first_tensor[WRITTEN] + run->first_instance;
    out->relays[copy] = hop->lane < 0;
    int ndim = mark->cursor.geometry.ndim, stride = s->tables.problem->ndim;
    for (int dim = 0; dim < stride; dim++) {
        int64_t src = 0, dst = 0, size = 1;
        if (dim < ndim) {
            src = run->box[dim] + mark->to_buffer[ENDS * dim + READ];
            dst = run->box[dim] + mark->to_buffer[ENDS * dim + WRITTEN];
            size = run->box[ndim + dim];
        }
        size_t at = (size_t)copy * (size_t)stride + (size_t)dim;
        out->src_offsets[at] = src;
        out->dst_offsets[at] = dst;
        out->sizes[at] = size;
    }
}

static void write_slice(speller *s, const mp_passage *on, int32_t slice, int32_t first_message)
{
    const mp_tables *t = &s->tables;
    bookmark *mark = &s->bookmarks[on - s->passages.list.at];
    output *out = &s->out;
    int32_t first_copy = out->copies;
    int64_t start = mark->cursor.at, end = mp_slice_end(t, on->lane, slice);
    for (mp_run run; mark->cursor.at < end && mp_stream_next(t, &mark->cursor, &end, &run);)
        write_run(s, &on->hop, mark, &run);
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
    out->message_bytes[message] += (mark->cursor.at - start) * on->item_bytes;
}

static void write_rounds(speller *s, int32_t rounds)
{
    const mp_pacing *pacing = &s->tables.pacing;
    output *out = &s->out;
    const mp_passage *on = s->passages.list.at, *end = on + s->passages.list.count;
    for (int32_t round = 0; round < rounds; round++) {
        int32_t beat = round / pacing->turns, turn = round % pacing->turns;
        out->round_starts[round] = out->messages;
        for (on = turn ? on : s->passages.list.at; on < end && on->hop.turn == turn; on++)
            if (beat >= on->beats.first && beat - on->beats.first < on->beats.count)
                write_slice(s, on, beat - on->beats.first, out->round_starts[round]);
    }
    out->round_starts[rounds] = out->messages;
    out->message_starts[out->messages] = out->copies;
}

static mp_status allocate_output(speller *s, int32_t rounds)
{
    output *out = &s->out;
    int64_t messages = s->passages.total.messages, copies = s->passages.total.copies;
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

static mp_status set_bookmarks(speller *s)
{
    const mp_tables *t = &s->tables;
    int64_t *numbers, box_numbers = 2 * (int64_t)t->problem->ndim;
    MP_ALLOC(s->arena, s->bookmarks, s->passages.list.count, s->err);
    MP_ALLOC(s->arena, numbers, 2 * box_numbers * s->passages.list.count, s->err);
    for (int32_t i = 0; i < s->passages.list.count; i++, numbers += 2 * box_numbers) {
        const mp_lane *lane = &t->lanes.at[s->passages.list.at[i].lane];
        s->bookmarks[i] = (bookmark){
            .cursor = mp_stream_open(t, &t->bundles.at[lane->bundle], lane->begin, numbers),
            .to_buffer = numbers + box_numbers};
    }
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
    MP_TRY(mp_passages_find(arena, &s.tables, rank, &s.passages, err));
    MP_TRY(allocate_output(&s, (int32_t)cost.rounds));
    mp_arena_mark scratch = mp_arena_here(arena);
    MP_TRY(set_bookmarks(&s));
    write_rounds(&s, (int32_t)cost.rounds);
    mp_arena_rewind(arena, scratch);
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

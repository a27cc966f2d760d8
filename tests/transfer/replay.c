/* Executes a plan as workers would: each rank packs by its own view, and unpacks by its own view.
 */
#include "transfer/world.h"

#include <stdlib.h>
#include <string.h>

static box copy_box(const mp_transfer_view *view, const int64_t *offsets, int32_t copy)
{
    box b;
    pad((mp_numbers){view->ndim, offsets + (size_t)copy * view->ndim}, 0, b.place);
    pad((mp_numbers){view->ndim, view->sizes + (size_t)copy * view->ndim}, 1, b.size);
    EXPECT(volume(b.size) > 0);
    return b;
}

static int32_t *pack(world *w, const mp_transfer_view *view, int32_t message)
{
    int32_t *packed = calloc((size_t)view->message_bytes[message], sizeof *packed), *next = packed;
    int64_t bytes = 0;
    for (int32_t c = view->message_starts[message]; c < view->message_starts[message + 1]; c++) {
        for (int32_t k = 0; k < view->counts[c]; k++) {
            const tensor *t = &w->tensors[view->tensors[view->src_firsts[c] + k]];
            const buffer *b = &t->buffers[view->relays[c] ? TARGET : SOURCE][view->rank];
            box read = copy_box(view, view->src_offsets, c);
            EXPECT(bytes % t->item_bytes == 0);
            bytes += volume(read.size) * t->item_bytes;
            EXPECT(bytes <= view->message_bytes[message]);
            for (int64_t i = 0; i < volume(read.size); i++)
                *next++ = b->held[locate(b->extent, read.place, read.size, i)];
        }
    }
    EXPECT(bytes == view->message_bytes[message]);
    return packed;
}

static void check_alignment(const tensor *t, int32_t first_value, const int64_t *size)
{
    int64_t flat = first_value - t->first_value;
    for (int dim = DIMS - 1; dim >= 0; flat /= t->shape[dim--]) {
        int64_t start = flat % t->shape[dim], stop = start + size[dim];
        EXPECT(start % t->align[dim] == 0 && (stop % t->align[dim] == 0 || stop == t->shape[dim]));
    }
}

/* A rank's own data stays put, a node's stays inside it, and the rest enters the node once. */
static void check_thrift(world *w, int32_t value, int32_t from, int32_t to)
{
    uint64_t node = w->neighbours[to];
    EXPECT(from == to || !(w->holders[value] >> to & 1));
    if (node >> from & 1)
        return;
    EXPECT(!((w->holders[value] | w->reached_from_afar[value]) & node));
    w->reached_from_afar[value] |= node;
}

static void unpack(world *w, const mp_transfer_view *view, int32_t message, const int32_t *next)
{
    for (int32_t c = view->message_starts[message]; c < view->message_starts[message + 1]; c++) {
        for (int32_t k = 0; k < view->counts[c]; k++) {
            const tensor *t = &w->tensors[view->tensors[view->dst_firsts[c] + k]];
            const buffer *b = &t->buffers[TARGET][view->rank];
            box written = copy_box(view, view->dst_offsets, c);
            check_alignment(t, *next, written.size);
            for (int64_t i = 0; i < volume(written.size); i++, next++) {
                int64_t at = locate(b->extent, written.place, written.size, i);
                EXPECT(*next && *next == b->wanted[at] && !b->held[at]);
                b->held[at] = *next;
                if (w->thrifty)
                    check_thrift(w, *next, view->from[message], view->rank);
            }
        }
    }
}

/* The message that `rank` lists for a pair in a round, which it must list once and in order. */
static int32_t find_message(const world *w, int32_t rank, size_t round, int32_t from, int32_t to)
{
    const mp_transfer_view *view = &w->views[rank];
    int32_t m = view->round_starts[round], end = view->round_starts[round + 1];
    while (m < end && (view->from[m] < from || (view->from[m] == from && view->to[m] < to)))
        m++;
    EXPECT(m < end && view->from[m] == from && view->to[m] == to);
    return m;
}

static void expect_same_message(const mp_transfer_view *a, int32_t in_a, const mp_transfer_view *b,
                                int32_t in_b)
{
    size_t i = (size_t)a->message_starts[in_a], k = (size_t)b->message_starts[in_b];
    size_t count = (size_t)a->message_starts[in_a + 1] - i;
    EXPECT(count > 0 && count == (size_t)b->message_starts[in_b + 1] - k);
    EXPECT(a->message_bytes[in_a] == b->message_bytes[in_b]);
#define SAME(field, width)                                         \
    EXPECT(!memcmp(a->field + i * (width), b->field + k * (width), \
                   count * (width) * sizeof *a->field))
    SAME(counts, 1);
    SAME(src_firsts, 1);
    SAME(dst_firsts, 1);
    SAME(relays, 1);
    SAME(src_offsets, a->ndim);
    SAME(dst_offsets, a->ndim);
    SAME(sizes, a->ndim);
#undef SAME
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void count_round(world *w, const mp_transfer_view *all, size_t round)
{
    const mp_transfer_request *request = &w->m->request;
    int64_t bytes[2][MOST_RANKS] = {{0}}, messages[2][MOST_RANKS] = {{0}};
    int32_t listed[MOST_RANKS] = {0};
    for (int32_t m = all->round_starts[round]; m < all->round_starts[round + 1]; m++) {
        int32_t ends[] = {all->from[m], all->to[m]};
        bool afar = !(w->neighbours[ends[0]] >> ends[1] & 1), local = ends[0] == ends[1];
        int64_t size = all->message_bytes[m];
        *(afar    ? &w->cost.inter_node_bytes
          : local ? &w->cost.local_bytes
                  : &w->cost.intra_node_bytes) += size;
        for (int end = 0; end < 2; end++) {
            int32_t rank = ends[end];
            listed[rank] += !(local && end);
            bytes[end][rank] += size;
            w->link_bytes[end][rank] += afar ? size : 0;
            w->cost.busiest_link_bytes =
                larger(w->cost.busiest_link_bytes, w->link_bytes[end][rank]);
            EXPECT(bytes[end][rank] <= all->cost.staging_bytes);
            EXPECT(++messages[end][rank] <= request->max_round_ops || !request->max_round_ops);
        }
    }
    for (int32_t rank = 0; rank < w->rank_count; rank++) {
        const int32_t *starts = w->views[rank].round_starts + round;
        EXPECT(listed[rank] == starts[1] - starts[0]);
    }
}

/* All is packed before anything is unpacked, so a relay sees only what earlier rounds brought. */
static void run_round(world *w, const mp_transfer_view *all, size_t round)
{
    static int32_t *packed[MOST_RANKS][MOST_RANKS];
    for (int end = 0; end < 2; end++) {
        for (int32_t m = all->round_starts[round]; m < all->round_starts[round + 1]; m++) {
            int32_t from = all->from[m], to = all->to[m], rank = end ? to : from;
            int32_t own = find_message(w, rank, round, from, to);
            expect_same_message(all, m, &w->views[rank], own);
            if (end == 0) {
                EXPECT(!packed[from][to]);
                packed[from][to] = pack(w, &w->views[rank], own);
            } else {
                unpack(w, &w->views[rank], own, packed[from][to]);
                free(packed[from][to]);
                packed[from][to] = NULL;
            }
        }
    }
}

static void check_outcome(const world *w, mp_transfer_cost stated)
{
    for (size_t i = 0; i < w->m->request.tensor_count; i++) {
        for (int32_t rank = 0; rank < w->rank_count; rank++) {
            const buffer *b = &w->tensors[i].buffers[TARGET][rank];
            EXPECT(!b->held ||
                   !memcmp(b->held, b->wanted, (size_t)volume(b->extent) * sizeof *b->held));
        }
    }
    int64_t cap = w->m->request.max_round_bytes;
    EXPECT(stated.staging_bytes <= (cap ? cap : MP_DEFAULT_ROUND_BYTES));
    EXPECT(stated.local_bytes == w->cost.local_bytes);
    EXPECT(stated.intra_node_bytes == w->cost.intra_node_bytes);
    EXPECT(stated.inter_node_bytes == w->cost.inter_node_bytes);
    EXPECT(stated.busiest_link_bytes == w->cost.busiest_link_bytes);
    EXPECT(stated.floor_bytes <= stated.busiest_link_bytes);
    EXPECT(!w->thrifty || stated.floor_bytes <= world_link_bound(w));
    EXPECT(stated.busiest_link_bytes <= stated.in_turn_bytes);
}

static void replay(model *m, bool thrifty)
{
    mp_arena_mark mark = mp_arena_here(m->arena);
    world *w = world_new(m);
    w->thrifty = thrifty;
    mp_transfer_view all;
    EXPECT(!mp_transfer_view_build(m->arena, m->problem, m->plan, MP_ALL_RANKS, &all, NULL));
    EXPECT(all.round_count == (size_t)all.cost.rounds && all.ndim <= DIMS);
    for (int32_t rank = 0; rank < w->rank_count; rank++) {
        mp_transfer_view *view = &w->views[rank];
        EXPECT(!mp_transfer_view_build(m->arena, m->problem, m->plan, rank, view, NULL));
        EXPECT(mp_digest_equal(view->fingerprint, all.fingerprint));
        EXPECT(view->round_count == all.round_count && view->rank == rank);
    }
    for (size_t round = 0; round < all.round_count; round++) {
        count_round(w, &all, round);
        run_round(w, &all, round);
    }
    check_outcome(w, all.cost);
    mp_arena_rewind(m->arena, mark);
}

void model_replay(model *m)
{
    ck_assert_msg(model_plan(m) == MP_OK, "%s", m->err.message);
    replay(m, true);
}

void model_replay_values(model *m)
{
    replay(m, false);
}

/* Executes a plan as workers would: each rank packs by its own view, and unpacks by its own view.
 * Every element's value names its tensor and its place there; 0 is an empty place. */
#include "meshplan/layout.h"
#include "transfer/model.h"

#include <stdlib.h>
#include <string.h>

enum { DIMS = 3, MOST_RANKS = 64, SOURCE = 0, TARGET = 1 };

/* ck_assert reports every success to its parent, which is too slow for each element. */
#define EXPECT(condition)                   \
    do {                                    \
        if (!(condition))                   \
            ck_abort_msg("%s", #condition); \
    } while (0)

typedef struct box {
    int64_t start[DIMS], size[DIMS], place[DIMS];
} box;

typedef struct buffer {
    int64_t extent[DIMS];
    int32_t *wanted, *held;
} buffer;

typedef struct tensor {
    int64_t shape[DIMS], align[DIMS];
    int item_bytes;
    int32_t first_value;
    buffer buffers[2][MOST_RANKS];
} tensor;

typedef struct world {
    model *m;
    bool thrifty;
    tensor *tensors;
    int32_t rank_count, value_count;
    /* For each value, masks of ranks. */
    uint64_t *holders, *reached_from_afar;
    uint64_t neighbours[MOST_RANKS];
    mp_transfer_view views[MOST_RANKS];
    mp_transfer_cost cost;
    int64_t link_bytes[2][MOST_RANKS];
} world;

static void pad(mp_numbers given, int64_t filler, int64_t *out)
{
    for (size_t dim = 0; dim < DIMS; dim++)
        out[dim] = dim < given.count ? given.values[dim] : filler;
}

static int64_t volume(const int64_t *size)
{
    return size[0] * size[1] * size[2];
}

/* The flat place, in an array of `extent`, of the `i`th element of a box. */
static int64_t locate(const int64_t *extent, const int64_t *start, const int64_t *size, int64_t i)
{
    int64_t index[] = {i / size[2] / size[1], i / size[2] % size[1], i % size[2]}, flat = 0;
    for (int dim = 0; dim < DIMS; dim++) {
        EXPECT(start[dim] >= 0 && start[dim] + index[dim] < extent[dim]);
        flat = flat * extent[dim] + start[dim] + index[dim];
    }
    return flat;
}

/* Called for each box first to size the buffer, and then to fill it. */
static void lay_box(world *w, tensor *t, int side, int32_t rank, const box *laid, bool fill)
{
    EXPECT(rank < MOST_RANKS);
    buffer *b = &t->buffers[side][rank];
    w->rank_count = rank < w->rank_count ? w->rank_count : rank + 1;
    for (int dim = 0; dim < DIMS && !fill; dim++)
        if (laid->place[dim] + laid->size[dim] > b->extent[dim])
            b->extent[dim] = laid->place[dim] + laid->size[dim];
    if (fill && !b->held) {
        b->held = model_alloc(w->m, (size_t)volume(b->extent), sizeof *b->held);
        b->wanted = model_alloc(w->m, (size_t)volume(b->extent), sizeof *b->wanted);
    }
    for (int64_t i = 0; fill && i < volume(laid->size); i++) {
        int32_t value = t->first_value + (int32_t)locate(t->shape, laid->start, laid->size, i);
        (side == SOURCE ? b->held : b->wanted)[locate(b->extent, laid->place, laid->size, i)] =
            value;
        if (side == SOURCE)
            w->holders[value] |= UINT64_C(1) << rank;
    }
}

static void lay_spans(world *w, tensor *t, int side, int32_t rank, const mp_tile *tile, box laid,
                      int dim, bool fill)
{
    if (dim == DIMS || dim == tile->shape.ndim) {
        lay_box(w, t, side, rank, &laid, fill);
        return;
    }
    for (size_t i = 0; i < tile->span_count[dim]; i++) {
        laid.start[dim] = tile->spans[dim][i].start;
        laid.size[dim] = tile->spans[dim][i].stop - laid.start[dim];
        lay_spans(w, t, side, rank, tile, laid, dim + 1, fill);
        laid.place[dim] += laid.size[dim];
    }
}

static void lay_side(world *w, size_t number, int side, bool fill)
{
    const mp_transfer_request *request = &w->m->request;
    const mp_transfer_tensor *given = &request->tensors[number];
    const mp_transfer_side *where = side == SOURCE ? &given->from : &given->to;
    tensor *t = &w->tensors[number];
    box origin = {.size = {1, 1, 1}}, laid;
    pad(where->offset, 0, origin.place);
    for (size_t i = 0; i < where->piece_count; i++) {
        const mp_raw_piece *piece = &where->pieces[i];
        pad(piece->offset, 0, laid.start);
        pad(piece->size, 1, laid.size);
        pad(piece->local_offset, 0, laid.place);
        for (int dim = 0; dim < DIMS; dim++) {
            laid.size[dim] = piece->size.count ? laid.size[dim] : t->shape[dim] - laid.start[dim];
            laid.place[dim] += origin.place[dim];
        }
        lay_box(w, t, side, piece->rank, &laid, fill);
    }
    const char *name = where->mesh || !where->layout ? where->mesh : given->from.mesh;
    for (size_t i = 0; name && i < request->mesh_count; i++) {
        if (strcmp(request->meshes[i].name, name) != 0)
            continue;
        mp_mesh mesh;
        mp_shape shape;
        mp_layout layout;
        mp_tile tile;
        EXPECT(!mp_mesh_parse(request->meshes[i].spec, "", "", &mesh, NULL));
        EXPECT(!mp_shape_build("", given->shape.values, given->shape.count, 1, &shape, NULL));
        EXPECT(!mp_layout_parse("", where->layout, &mesh, &shape, &layout, NULL));
        for (int32_t position = 0; position < mesh.rank_count; position++) {
            int32_t rank = mp_mesh_rank(&mesh, position);
            EXPECT(!mp_tile_build(w->m->arena, &mesh, &layout, &shape, rank, &tile, NULL));
            lay_spans(w, t, side, rank, &tile, origin, 0, fill);
        }
    }
}

static void make_tensors(world *w)
{
    const mp_transfer_request *request = &w->m->request;
    w->tensors = model_alloc(w->m, request->tensor_count, sizeof *w->tensors);
    w->value_count = 1;
    for (size_t i = 0; i < request->tensor_count; i++) {
        tensor *t = &w->tensors[i];
        const mp_dtype *dtype;
        EXPECT(!mp_dtype_parse("", request->tensors[i].dtype, &dtype, NULL));
        t->item_bytes = dtype->bytes;
        pad(request->tensors[i].shape, 1, t->shape);
        pad(request->tensors[i].align, 1, t->align);
        t->first_value = w->value_count;
        w->value_count += (int32_t)volume(t->shape);
    }
    w->holders = model_alloc(w->m, (size_t)w->value_count, sizeof *w->holders);
    w->reached_from_afar = model_alloc(w->m, (size_t)w->value_count, sizeof *w->holders);
    for (size_t i = 0; i < request->tensor_count; i++) {
        for (size_t k = 0; request->tensors[i].tied_to && k < request->tensor_count; k++)
            if (request->tensors[k].name &&
                !strcmp(request->tensors[i].tied_to, request->tensors[k].name))
                w->tensors[i].first_value = w->tensors[k].first_value;
        for (int pass = 0; pass < 4; pass++)
            lay_side(w, i, pass / 2, pass % 2);
    }
}

static void find_neighbours(world *w)
{
    const mp_topology *topology = &w->m->request.topology;
    for (int32_t a = 0; a < w->rank_count; a++)
        for (int32_t b = 0; b < w->rank_count; b++)
            if (mp_topology_given(topology)
                    ? mp_topology_node(topology, a) == mp_topology_node(topology, b)
                    : a == b)
                w->neighbours[a] |= UINT64_C(1) << b;
}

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
    EXPECT(stated.busiest_link_bytes <= stated.in_turn_bytes);
}

static void replay(model *m, bool thrifty)
{
    mp_arena_mark mark = mp_arena_here(m->arena);
    world *w = model_alloc(m, 1, sizeof *w);
    w->m = m;
    w->thrifty = thrifty;
    make_tensors(w);
    find_neighbours(w);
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

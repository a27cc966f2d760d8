#include "transfer/world.h"

#include "meshplan/layout.h"

#include <string.h>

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
        (side == SOURCE ? w->holders : w->takers)[value] |= UINT64_C(1) << rank;
        w->value_bytes[value] = (uint8_t)t->item_bytes;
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
    w->takers = model_alloc(w->m, (size_t)w->value_count, sizeof *w->takers);
    w->value_bytes = model_alloc(w->m, (size_t)w->value_count, 1);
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

world *world_new(model *m)
{
    world *w = model_alloc(m, 1, sizeof *w);
    w->m = m;
    make_tensors(w);
    find_neighbours(w);
    return w;
}

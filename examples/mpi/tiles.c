/* A tensor whose every element follows from its index, so that no worker holds the whole. */
#include "worker.h"

/* One term of an element: a whole number so small that a float adds eight of them exactly. */
static float term_value(int64_t index, int32_t term)
{
    uint64_t mixed = (uint64_t)(index * WORKERS + term + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (float)((mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 44);
}

/* Writes the tile's elements from dimension `dim` inwards, each the sum of its `terms`. */
static float *fill(const mp_shape *shape, const mp_tile *tile, int dim, int64_t index,
                   mp_span terms, float *out)
{
    if (dim == shape->ndim) {
        *out = 0;
        for (int64_t term = terms.start; term < terms.stop; term++)
            *out += term_value(index, (int32_t)term);
        return out + 1;
    }
    for (size_t s = 0; s < tile->span_count[dim]; s++)
        for (int64_t i = tile->spans[dim][s].start; i < tile->spans[dim][s].stop; i++)
            out = fill(shape, tile, dim + 1, index * shape->extent[dim] + i, terms, out);
    return out;
}

static float *new_floats(worker *me, int64_t count)
{
    float *values = mp_arena_zeroed(me->arena, (size_t)count, sizeof *values);
    if (!values)
        need(me, mp_arena_fail(me->arena, &me->err));
    return values;
}

/* The worker's tile, cut from the unsharded tensor. A source may hold one term of a pending sum. */
static float *cut_tile(worker *me, const mp_problem *problem, const mp_placement *side,
                       int64_t *count)
{
    const mp_mesh *mesh = &side->mesh;
    mp_span terms = {0, 1};
    int32_t coordinate[MP_MAX_AXES];
    mp_mesh_coordinates(mesh, me->rank, coordinate);
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        if (side->layout.pending[axis])
            terms = (mp_span){coordinate[axis], coordinate[axis] + 1};
        else if (problem->src.layout.pending[axis])
            terms = (mp_span){0, mesh->size[axis]};
    }
    mp_tile tile;
    need(me,
         mp_tile_build(me->arena, mesh, &side->layout, &problem->shape, me->rank, &tile, &me->err));
    *count = mp_shape_volume(&tile.shape);
    float *values = new_floats(me, *count);
    fill(&problem->shape, &tile, 0, 0, terms, values);
    return values;
}

tiles cut_tiles(worker *me, const mp_plan_request *request)
{
    mp_problem problem;
    int64_t src_count;
    tiles cut;
    need(me, mp_problem_parse(request, &problem, &me->err));
    cut.src = cut_tile(me, &problem, &problem.src, &src_count);
    cut.wanted = cut_tile(me, &problem, &problem.dst, &cut.dst_count);
    cut.dst = new_floats(me, cut.dst_count);
    return cut;
}

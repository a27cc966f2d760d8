/* Groups and Tile. */
#include "convert/mappings.h"
#include "service/job.h"

static mp_status prepare_groups(mp_job *job, mp_error *err)
{
    const mp_groups_request *request = job->request;
    mp_mesh *mesh;
    MP_ALLOC(job->arena, mesh, 1, err);
    job->problem = mesh;
    return mp_mesh_parse(request->mesh, "mesh", "ranks", mesh, err);
}

static bool groups_are_quick(const mp_job *job)
{
    return ((const mp_mesh *)job->problem)->rank_count <= MP_QUICK_ITEMS;
}

static mp_status render_groups(const mp_job *job, void *answer, mp_error *err)
{
    const char *axes = ((const mp_groups_request *)job->request)->axes;
    return mp_groups_along(job->arena, job->problem, axes ? axes : "", job->rank, answer, err);
}

const mp_handler mp_groups_handler = {
    .info = {MP_METHOD_NAMED("Groups", MP_REQUEST_BYTES)},
    .request = &mp_groups_request_mapping,
    .answer = &mp_groups_mapping,
    .prepare = prepare_groups,
    .is_quick = groups_are_quick,
    .render = render_groups,
};

typedef struct placed_tensor {
    mp_placement placement;
    mp_shape shape;
} placed_tensor;

static mp_status prepare_tile(mp_job *job, mp_error *err)
{
    const mp_tile_request *request = job->request;
    if (job->rank == MP_ALL_RANKS)
        return mp_fail(err, MP_EINVAL, "rank: missing; a tile belongs to one rank");
    placed_tensor *tensor;
    MP_ALLOC(job->arena, tensor, 1, err);
    job->problem = tensor;
    mp_placement *placement = &tensor->placement;
    MP_TRY(mp_mesh_parse(request->mesh, "mesh", "ranks", &placement->mesh, err));
    MP_TRY(mp_shape_build("shape", request->shape, request->shape ? request->ndim : 0, 1,
                          &tensor->shape, err));
    return mp_layout_parse("layout", request->layout ? request->layout : "", &placement->mesh,
                           &tensor->shape, &placement->layout, err);
}

/* Only blocks give a dimension more than one span. */
static bool tile_is_quick(const mp_job *job)
{
    const mp_layout *layout = &((const placed_tensor *)job->problem)->placement.layout;
    int64_t blocks = 1;
    for (int dim = 0; dim < layout->ndim; dim++) {
        const mp_sharding *sharding = &layout->dim[dim];
        for (int i = 0; i < sharding->count && blocks <= MP_QUICK_ITEMS; i++)
            blocks *= sharding->factor[i] < 0 ? -(int64_t)sharding->factor[i] : 1;
    }
    return blocks <= MP_QUICK_ITEMS;
}

static mp_status render_tile(const mp_job *job, void *answer, mp_error *err)
{
    const placed_tensor *tensor = job->problem;
    return mp_tile_build(job->arena, &tensor->placement.mesh, &tensor->placement.layout,
                         &tensor->shape, job->rank, answer, err);
}

const mp_handler mp_tile_handler = {
    .info = {MP_METHOD_NAMED("Tile", MP_REQUEST_BYTES)},
    .request = &mp_tile_request_mapping,
    .answer = &mp_tile_mapping,
    .prepare = prepare_tile,
    .is_quick = tile_is_quick,
    .render = render_tile,
};

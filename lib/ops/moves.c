#include "ops/moves.h"

#include "core/arithmetic.h"
#include "ops/regroup.h"

#include <string.h>

bool mp_move_needed(const mp_mesh *mesh, mp_move move)
{
    for (int dim = 0; dim < move.from->ndim; dim++)
        if (!mp_same_tiles(mesh, move.slot->shape.extent[dim], &move.from->dim[dim],
                           &move.to->dim[dim]))
            return true;
    return memcmp(move.from->pending, move.to->pending, sizeof move.from->pending) != 0;
}

int mp_move_gains(const mp_mesh *mesh, mp_move move)
{
    int gains = 0;
    for (int axis = 0; axis < mesh->axis_count; axis++)
        gains += move.to->pending[axis] && move.to->pending[axis] != move.from->pending[axis];
    return gains;
}

void mp_move_problem_init(const mp_op_context *context, mp_problem *problem)
{
    problem->options = context->options;
    problem->src.mesh = problem->dst.mesh = context->mesh;
}

static void set_layout(mp_placement *placement, const mp_layout *layout, const mp_shape *shape)
{
    memcpy(&placement->layout, layout,
           offsetof(mp_layout, dim) + (size_t)layout->ndim * sizeof *layout->dim);
    mp_layout_simplify(&placement->layout, &placement->mesh, shape);
}

void mp_move_problem_set(mp_move move, mp_problem *problem)
{
    problem->shape = move.slot->shape;
    problem->item_bytes = move.slot->dtype->bytes;
    set_layout(&problem->src, move.from, &problem->shape);
    set_layout(&problem->dst, move.to, &problem->shape);
}

static int64_t least_extent(const mp_mesh *mesh, mp_move move, int dim)
{
    return mp_lcm(mp_sharding_pieces(mesh, &move.from->dim[dim]),
                  mp_sharding_pieces(mesh, &move.to->dim[dim]));
}

int64_t mp_move_comparable(const mp_mesh *mesh, mp_move move, int64_t traffic)
{
    for (int dim = 0; dim < move.from->ndim; dim++)
        if (move.slot->shape.extent[dim] == MP_UNKNOWN)
            traffic = mp_saturate((mp_wide)traffic * (mp_wide)mesh->rank_count /
                                  (mp_wide)least_extent(mesh, move, dim));
    return traffic;
}

/* Where an axis cuts: its dimension, or -1, and how many pieces there are before it. */
typedef struct place {
    int dim;
    int64_t outer;
} place;

static void find_places(const mp_mesh *mesh, const mp_layout *layout, place *places)
{
    for (int axis = 0; axis < mesh->axis_count; axis++)
        places[axis] = (place){-1, 0};
    for (int dim = 0; dim < layout->ndim; dim++) {
        int64_t outer = 1;
        for (int i = 0; i < layout->dim[dim].count; i++) {
            int32_t factor = layout->dim[dim].factor[i];
            if (factor >= 0)
                places[factor] = (place){dim, outer};
            outer = mp_saturating_mul(outer, mp_factor_parts(mesh, factor));
        }
    }
}

/* The axes that change their place, and among them those that cut the source. */
static int count_changes(const mp_mesh *mesh, mp_move move, int *leaving)
{
    place from[MP_MAX_AXES], to[MP_MAX_AXES];
    find_places(mesh, move.from, from);
    find_places(mesh, move.to, to);
    int changes = *leaving = 0;
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        bool moves = from[axis].dim != to[axis].dim || from[axis].outer != to[axis].outer;
        changes += moves || move.from->pending[axis] != move.to->pending[axis];
        *leaving += moves && from[axis].dim >= 0;
    }
    return changes;
}

static int64_t count_blocks(const mp_mesh *mesh, const mp_layout *layout)
{
    int64_t blocks = 1;
    for (const mp_sharding *cuts = layout->dim; cuts < layout->dim + layout->ndim; cuts++)
        blocks = mp_saturating_mul(blocks,
                                   mp_sharding_pieces(mesh, cuts) / mp_sharding_shards(cuts, mesh));
    return blocks;
}

/* The planner's bound is loose where extents do not divide, so those are rounded up to ones that
 * do, and the floor scaled back to the largest real tile. */
mp_guess mp_move_guess(mp_arena *arena, mp_move move, mp_problem *problem)
{
    const mp_mesh *mesh = &problem->src.mesh;
    const mp_shape *shape = &move.slot->shape;
    int leaving;
    mp_guess guess = {.changes = count_changes(mesh, move, &leaving), .even = true};
    int64_t real = 1, rounded = 1, shards = 1;
    for (int dim = 0; dim < shape->ndim; dim++) {
        int64_t extent = shape->extent[dim], least = least_extent(mesh, move, dim);
        shards *= mp_sharding_shards(&move.to->dim[dim], mesh);
        problem->shape.extent[dim] = extent == MP_UNKNOWN ? least : extent;
        if (extent <= 0 || extent % least == 0)
            continue;
        int64_t pieces = mp_sharding_pieces(mesh, &move.to->dim[dim]);
        guess.even = false;
        problem->shape.extent[dim] = mp_saturating_mul(mp_ceil_div(extent, least), least);
        real *= mp_ceil_div(extent, pieces);
        rounded = mp_saturating_mul(rounded, problem->shape.extent[dim] / pieces);
    }
    /* The floor is the same without the topology, and far quicker. */
    mp_topology topology = problem->options.topology;
    problem->options.topology = (mp_topology){0};
    guess.traffic = mp_plan_least_traffic(arena, problem);
    problem->options.topology = topology;
    guess.sure = guess.even;
    /* It is loose too where blocks conflict; as with other conflicts, guess a whole tile. */
    int64_t tile = mp_extent_product(problem->shape.extent, shape->ndim) / shards;
    if (leaving && guess.traffic < tile / 2) {
        guess.traffic = tile;
        guess.sure = false;
    }
    problem->shape = *shape;
    if (!guess.even)
        guess.traffic = mp_saturate((mp_wide)guess.traffic * (mp_wide)real / (mp_wide)rounded);
    return guess;
}

int64_t mp_move_cells(const mp_problem *problem, bool even)
{
    const mp_mesh *mesh = &problem->src.mesh;
    int64_t blocks =
        mp_max(count_blocks(mesh, &problem->src.layout), count_blocks(mesh, &problem->dst.layout));
    return even && blocks == 1 ? 0 : mp_saturating_mul(blocks, mesh->rank_count);
}

void mp_cost_accumulate(mp_cost *total, const mp_cost *cost, int item_bytes)
{
    total->traffic =
        mp_saturating_add(total->traffic, mp_saturating_mul(cost->traffic, item_bytes));
    total->floor = mp_saturating_add(total->floor, mp_saturating_mul(cost->floor, item_bytes));
    total->peak = mp_max(total->peak, mp_saturating_mul(cost->peak, item_bytes));
    total->rounds += cost->rounds;
    total->intra_node_bytes = mp_saturating_add(total->intra_node_bytes, cost->intra_node_bytes);
    total->inter_node_bytes = mp_saturating_add(total->inter_node_bytes, cost->inter_node_bytes);
    total->time_ns = mp_saturating_add(total->time_ns, cost->time_ns);
}

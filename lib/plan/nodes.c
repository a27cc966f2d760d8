/* How a mesh lies on the nodes of a topology. */
#include "plan/planner.h"

#include <string.h>

/* The longest run, dividing the axis, in which no step along it leaves a node. */
static int32_t find_local_size(const int32_t *node, const mp_mesh *mesh, int axis)
{
    int32_t size = mesh->size[axis], stride = mesh->stride[axis], run = size;
    for (int32_t coordinate = 1; coordinate < size && run > 1; coordinate++) {
        bool stays = true;
        if (coordinate % run == 0)
            continue;
        for (int32_t base = coordinate * stride; stays && base < mesh->rank_count;
             base += size * stride)
            for (int32_t position = base; stays && position < base + stride; position++)
                stays = node[position] == node[position - stride];
        if (!stays)
            run = (int32_t)mp_gcd(run, coordinate);
    }
    return run;
}

mp_status mp_node_map_build(mp_arena *arena, const mp_topology *topology, const mp_mesh *mesh,
                            mp_node_map *out, mp_error *err)
{
    int32_t ranks = mesh->rank_count, *node, *first, *next;
    MP_ALLOC(arena, node, ranks, err);
    MP_ALLOC(arena, first, ranks, err);
    MP_ALLOC(arena, next, ranks, err);
    for (int32_t position = 0; position < ranks; position++)
        node[position] = mp_topology_node(topology, mp_mesh_rank(mesh, position));
    MP_TRY(mp_ids_build(arena, "topology.nodes", node, (size_t)ranks, &out->node, err));
    for (int axis = 0; axis < mesh->axis_count; axis++)
        out->local_size[axis] = find_local_size(node, mesh, axis);

    int32_t *count = memset(node, 0, (size_t)ranks * sizeof *node); /* the list has its own copy */
    out->fullest = 0;
    for (int32_t position = 0; position < ranks; position++) {
        int32_t leader = first[position] =
            mp_ids_find(out->node, mp_ids_values(out->node)[position]);
        next[position] = leader == position ? -1 : next[leader];
        if (leader != position)
            next[leader] = position;
        out->fullest = (int32_t)mp_max(out->fullest, ++count[leader]);
    }
    out->first = first;
    out->next = next;
    return MP_OK;
}

int32_t mp_digit_local_size(const mp_planner *planner, const mp_digit *digit)
{
    int32_t reach =
        planner->mesh->stride[digit->axis] * planner->nodes[MP_FROM].local_size[digit->axis];
    return reach % digit->stride ? 1 : (int32_t)mp_gcd(digit->size, reach / digit->stride);
}

/* Which problems are planned by closed forms, or by a search with few states. */
#include "meshplan/plan.h"

bool mp_plan_is_quick(const mp_problem *problem)
{
    const mp_placement *src = &problem->src, *dst = &problem->dst;
    const mp_plan_options *options = &problem->options;
    if (mp_layout_blocked(&src->layout) || mp_layout_blocked(&dst->layout))
        return false;
    if (src->mesh.axis_count <= 2 && src->mesh.rank_count <= 64 && dst->mesh.rank_count <= 64)
        return true;
    for (int dim = 0; dim < problem->shape.ndim; dim++) {
        int64_t extent = problem->shape.extent[dim];
        if (extent == MP_UNKNOWN || !mp_sharding_even(&src->layout.dim[dim], &src->mesh, extent) ||
            !mp_sharding_even(&dst->layout.dim[dim], &dst->mesh, extent))
            return false;
    }
    for (int axis = 0; axis < src->mesh.axis_count; axis++)
        if (src->layout.pending[axis] != dst->layout.pending[axis])
            return false;
    return options->steps == MP_PROFILE_ANY && !options->no_all_to_all &&
           !(options->sorted_groups && src->mesh.ranks) && !mp_topology_given(&options->topology) &&
           mp_problem_on_one_mesh(problem);
}

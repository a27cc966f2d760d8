#include "plan/exchange.h"

static void find_replicas(mp_side *side)
{
    mp_radix taken = side->lanes;
    for (int i = 0; i < side->digits.count; i++)
        mp_radix_push(&taken, side->digits.at[i].size, side->digits.at[i].stride);
    mp_radix_complement(&taken, side->mesh->rank_count, &side->replicas);
}

void mp_dealing_init(mp_dealing *dealing, const mp_problem *problem, const mp_leg *leg)
{
    mp_side *from = &dealing->side[MP_FROM], *to = &dealing->side[MP_TO];
    bool one_mesh = leg->relay || mp_problem_on_one_mesh(problem);
    to->mesh = &problem->dst.mesh;
    from->mesh = one_mesh ? to->mesh : &problem->src.mesh;
    from->digits = leg->before;
    to->digits = leg->after;
    from->lanes.count = to->lanes.count = 0;
    uint32_t used = mp_digits_axes(leg->before) | mp_digits_axes(leg->after);
    for (int axis = 0; axis < to->mesh->axis_count; axis++) {
        if (one_mesh ? used >> axis & 1 : !problem->dst.layout.pending[axis])
            continue;
        int origin = one_mesh ? axis : mp_problem_kept_axis(problem, axis);
        mp_radix_push(&from->lanes, from->mesh->size[origin], from->mesh->stride[origin]);
        mp_radix_push(&to->lanes, to->mesh->size[axis], to->mesh->stride[axis]);
    }
    find_replicas(from);
    find_replicas(to);
    dealing->copies = mp_radix_volume(&to->replicas);
    /* Once senders carry half of what receivers do, more of them only make more messages. */
    int64_t replicas = mp_radix_volume(&from->replicas);
    dealing->senders = (int32_t)mp_min(
        replicas, mp_ceil_div(2 * replicas * to->mesh->rank_count, from->mesh->rank_count));
}

mp_seat mp_seat_of(const mp_side *side, int32_t position)
{
    int32_t replica = mp_radix_index(&side->replicas, position);
    int32_t lane = mp_radix_index(&side->lanes, position);
    position -= mp_radix_offset(&side->replicas, replica) + mp_radix_offset(&side->lanes, lane);
    return (mp_seat){position, replica, lane};
}

int32_t mp_position_across(const mp_dealing *dealing, int to, int32_t position)
{
    const mp_mesh *mesh = dealing->side[to].mesh, *other = dealing->side[!to].mesh;
    return mesh == other ? position : mp_mesh_position(mesh, mp_mesh_rank(other, position));
}

void mp_permute_order(const mp_side *side, mp_radix *out)
{
    mp_digits_radix(side->digits, out);
    mp_radix_append(out, &side->replicas);
    mp_radix_append(out, &side->lanes);
}

typedef struct cell_walk {
    const mp_segments *segments;
    int ndim;
    mp_cell_visitor *visit;
    void *context;
    mp_cell cell;
} cell_walk;

static void walk_cells(cell_walk *walk, int dim)
{
    mp_cell *cell = &walk->cell;
    int64_t volume = cell->volume, source_volume = cell->source_volume, offset = cell->offset;
    int32_t from = cell->tile[MP_FROM], to = cell->tile[MP_TO];
    const mp_segment *segment = walk->segments[dim].at, *end = segment + walk->segments[dim].count;
    for (; segment < end; segment++) {
        cell->segment[dim] = segment;
        cell->volume = volume * segment->length;
        cell->source_volume = source_volume * segment->source_extent;
        cell->offset = offset * segment->source_extent + volume * segment->offset[MP_FROM];
        cell->tile[MP_FROM] = from + segment->tile[MP_FROM];
        cell->tile[MP_TO] = to + segment->tile[MP_TO];
        if (dim + 1 < walk->ndim)
            walk_cells(walk, dim + 1);
        else
            walk->visit(walk->context, cell);
    }
}

void mp_visit_cells(const mp_segments *segments, int ndim, mp_cell_visitor *visit, void *context)
{
    for (int dim = 0; dim < ndim; dim++)
        if (segments[dim].count == 0)
            return;
    cell_walk walk = {segments, ndim, visit, context, {.volume = 1, .source_volume = 1}};
    if (ndim > 0)
        walk_cells(&walk, 0);
    else
        visit(context, &walk.cell);
}

mp_wide mp_dealing_share(const mp_dealing *dealing, int64_t source_volume)
{
    mp_wide line = (mp_wide)source_volume * (uint32_t)dealing->copies;
    uint32_t senders = (uint32_t)dealing->senders;
    return senders == 1 ? line : (line + senders - 1) / senders;
}

mp_span mp_stretch_part(mp_stretch stretch, mp_wide share, int32_t sender)
{
    mp_wide start = share * (uint32_t)sender, stop = start + share;
    if (start < stretch.start)
        start = stretch.start;
    if (stop > stretch.stop)
        stop = stretch.stop;
    if (start >= stop)
        return (mp_span){0, 0};
    return (mp_span){(int64_t)(start - stretch.start), (int64_t)(stop - stretch.start)};
}

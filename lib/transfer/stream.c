#include "transfer/stream.h"

typedef struct geometry {
    int ndim;
    const int64_t *size, *align;
    int64_t volume, grain;
} geometry;

static geometry geometry_of(const mp_tables *tables, const mp_cell *cell)
{
    const mp_form *form = tables->problem->kinds.at[cell->kind].form;
    geometry g = {form->ndim, tables->numbers.at + cell->box + form->ndim, form->align, 1,
                  tables->pacing.grain_bytes / form->item_bytes};
    for (int dim = 0; dim < g.ndim; dim++)
        g.volume *= g.size[dim];
    return g;
}

/* How many leading dimensions a cut may fall in. */
static int cut_dims(const geometry *g, int64_t *unit)
{
    int dim = 0;
    for (*unit = g->volume; dim<g->ndim && * unit> g->grain; dim++)
        *unit = *unit / g->size[dim] * mp_min(g->align[dim], g->size[dim]);
    return dim;
}

bool mp_stream_extend(const mp_tables *tables, const mp_bundle *bundle, const mp_cell *cell,
                      int64_t *elements, int64_t *delivered_bytes)
{
    int64_t volume = geometry_of(tables, cell).volume, bytes;
    int64_t instances = tables->problem->kinds.at[cell->kind].instances;
    int64_t factor = instances * bundle->item_bytes * tables->sets.at[bundle->takers].count;
    if (__builtin_mul_overflow(volume, factor, &bytes) ||
        bytes > MP_MAX_DELIVERED_BYTES - *delivered_bytes)
        return false;
    *delivered_bytes += bytes;
    *elements += volume * instances;
    return true;
}

int64_t mp_cell_unit(const mp_tables *tables, const mp_cell *cell)
{
    geometry g = geometry_of(tables, cell);
    int64_t unit;
    cut_dims(&g, &unit);
    return unit;
}

static const mp_cell *cell_at(const mp_tables *tables, const mp_bundle *bundle, int64_t position)
{
    const mp_cell *cell = tables->cells.at + bundle->cells.first;
    for (int32_t count = bundle->cells.count; count > 1; count -= count / 2)
        if (cell[count / 2].begin <= position)
            cell += count / 2;
    return cell;
}

/* A walk from an instance down to one block, through ever thinner slabs. */
typedef struct descent {
    int64_t slab;                     /* its elements */
    int64_t offset;                   /* in the slab */
    int64_t index, thickness, stride; /* of the last step */
} descent;

static void descend(const geometry *g, int dim, descent *d)
{
    d->stride = d->slab / g->size[dim];
    d->index = d->offset / d->stride;
    if (g->align[dim] > 1)
        d->index -= d->index % g->align[dim];
    d->offset -= d->index * d->stride;
    d->thickness = mp_min(g->align[dim], g->size[dim] - d->index);
    d->slab = d->thickness * d->stride;
}

int64_t mp_stream_snap(const mp_tables *tables, const mp_bundle *bundle, int64_t position)
{
    if (position == bundle->elements)
        return position;
    const mp_cell *cell = cell_at(tables, bundle, position);
    geometry g = geometry_of(tables, cell);
    descent d = {.slab = g.volume, .offset = (position - cell->begin) % g.volume};
    int64_t unit;
    for (int dim = 0, dims = cut_dims(&g, &unit); dim < dims; dim++)
        descend(&g, dim, &d);
    return position - d.offset;
}

mp_run mp_stream_run(const mp_tables *tables, const mp_bundle *bundle, int64_t begin, int64_t end,
                     int64_t *box)
{
    const mp_cell *cell = cell_at(tables, bundle, begin);
    geometry g = geometry_of(tables, cell);
    int64_t *start = box, *size = box + g.ndim, left = end - begin;
    for (int dim = 0; dim < g.ndim; dim++) {
        start[dim] = 0;
        size[dim] = g.size[dim];
    }
    mp_run run = {cell, (int32_t)((begin - cell->begin) / g.volume), 1, g.volume};
    descent d = {.slab = g.volume, .offset = (begin - cell->begin) % g.volume};
    if (d.offset == 0 && left >= g.volume) {
        int32_t instances = tables->problem->kinds.at[cell->kind].instances;
        run.instances = (int32_t)mp_min(left / g.volume, instances - run.first_instance);
        return run;
    }
    for (int dim = 0; dim < g.ndim; dim++) {
        descend(&g, dim, &d);
        start[dim] = d.index;
        size[dim] = d.thickness;
        if (d.offset == 0 && left >= d.slab) {
            int64_t rest = g.size[dim] - d.index, fits = left / d.stride;
            size[dim] = fits >= rest ? rest : fits - fits % g.align[dim];
            run.volume = size[dim] * d.stride;
            break;
        }
    }
    return run;
}

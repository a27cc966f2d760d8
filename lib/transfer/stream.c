#include "transfer/stream.h"

typedef struct geometry {
    int ndim;
    const int64_t *start, *size, *align;
    int64_t volume, item_bytes, grain_bytes;
    int64_t box[2 * MP_MAX_DIMS];
} geometry;

static inline void survey(const mp_tables *tables, const mp_cell *cell, geometry *g)
{
    const mp_form *form = tables->problem->kinds.at[cell->kind].form;
    g->ndim = form->ndim;
    mp_cell_box(tables, cell, g->ndim, g->box);
    g->start = g->box;
    g->size = g->box + g->ndim;
    g->align = form->align;
    g->item_bytes = form->item_bytes;
    g->grain_bytes = tables->pacing.grain_bytes;
    g->volume = 1;
    for (int dim = 0; dim < g->ndim; dim++)
        g->volume *= g->size[dim];
}

/* How many leading dimensions a cut may fall in. */
static int cut_dims(const geometry *g, int64_t *unit)
{
    int dim = 0;
    for (*unit = g->volume; *unit * g->item_bytes > g->grain_bytes && dim < g->ndim; dim++)
        *unit = *unit / g->size[dim] * mp_min(g->align[dim], g->size[dim]);
    return dim;
}

bool mp_stream_extend(const mp_tables *tables, const mp_bundle *bundle, const mp_cell *cell,
                      int64_t *elements, int64_t *delivered_bytes)
{
    geometry g;
    survey(tables, cell, &g);
    int64_t volume = g.volume, bytes;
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
    geometry g;
    survey(tables, cell, &g);
    int64_t unit;
    cut_dims(&g, &unit);
    return unit;
}

static const mp_cell *cell_at(const mp_tables *tables, const mp_bundle *bundle, int64_t position)
{
    int32_t place = 0;
    for (int32_t count = bundle->cells.count; count > 1; count -= count / 2)
        if (mp_bundle_cell(tables, bundle, place + count / 2)->begin <= position)
            place += count / 2;
    return mp_bundle_cell(tables, bundle, place);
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
    if (position == 0 || position == bundle->elements)
        return position;
    const mp_cell *cell = cell_at(tables, bundle, position);
    geometry g;
    survey(tables, cell, &g);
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
    geometry g;
    survey(tables, cell, &g);
    int64_t *start = box, *size = box + g.ndim, left = end - begin;
    for (int dim = 0; dim < g.ndim; dim++) {
        start[dim] = g.start[dim];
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
        start[dim] += d.index;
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

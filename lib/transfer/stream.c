#include "transfer/stream.h"

typedef struct geometry {
    int ndim;
    const int64_t *size, *align;
    int64_t volume, item_bytes, grain_bytes;
} geometry;

/* Writes the cell's start and size to `box`, which the geometry borrows. */
static inline void survey(const mp_tables *tables, const mp_cell *cell, int64_t *box, geometry *g)
{
    const mp_form *form = tables->problem->kinds.at[cell->kind].form;
    g->ndim = form->ndim;
    mp_cell_box(tables, cell, g->ndim, box);
    g->size = box + g->ndim;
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
    int64_t box[2 * MP_MAX_DIMS];
    survey(tables, cell, box, &g);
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
    int64_t box[2 * MP_MAX_DIMS];
    survey(tables, cell, box, &g);
    int64_t unit;
    cut_dims(&g, &unit);
    return unit;
}

mp_cursor mp_stream_seek(const mp_tables *tables, const mp_bundle *bundle, int64_t cut)
{
    int32_t place = 0;
    for (int32_t count = bundle->cells.count; count > 1; count -= count / 2)
        if (mp_bundle_cell(tables, bundle, place + count / 2)->begin <= cut)
            place += count / 2;
    return (mp_cursor){cut, place};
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

/* How far a place in a cell lies past the last cut. */
static int64_t past_cut(const geometry *g, int64_t offset)
{
    descent d = {.slab = g->volume, .offset = offset % g->volume};
    int64_t unit;
    for (int dim = 0, dims = cut_dims(g, &unit); dim < dims; dim++)
        descend(g, dim, &d);
    return d.offset;
}

int64_t mp_stream_snap(const mp_tables *tables, const mp_bundle *bundle, int64_t position)
{
    if (position == 0 || position == bundle->elements)
        return position;
    const mp_cell *cell =
        mp_bundle_cell(tables, bundle, mp_stream_seek(tables, bundle, position).place);
    geometry g;
    int64_t box[2 * MP_MAX_DIMS];
    survey(tables, cell, box, &g);
    return position - past_cut(&g, position - cell->begin);
}

/* Narrows an instance's box to the largest that starts at `offset` in it and has at most `left`
 * elements, and returns how many it has. */
static int64_t narrow(const geometry *g, int64_t offset, int64_t left, int64_t *box)
{
    descent d = {.slab = g->volume, .offset = offset};
    int64_t *start = box, *size = box + g->ndim;
    for (int dim = 0;; dim++) {
        descend(g, dim, &d);
        start[dim] += d.index;
        if (d.offset == 0 && left >= d.slab) {
            int64_t rest = g->size[dim] - d.index, fits = left / d.stride;
            size[dim] = fits >= rest ? rest : fits - fits % g->align[dim];
            return size[dim] * d.stride;
        }
        size[dim] = d.thickness;
    }
}

bool mp_stream_next(const mp_tables *tables, const mp_bundle *bundle, mp_cursor *cursor,
                    int64_t *end, mp_run *run)
{
    if (cursor->at >= *end)
        return false;
    const mp_cell *cell = run->cell = mp_bundle_cell(tables, bundle, cursor->place);
    geometry g;
    survey(tables, cell, run->box, &g);
    int64_t cell_end = cell->begin + g.volume * tables->problem->kinds.at[cell->kind].instances;
    if (*end < cell_end)
        *end -= past_cut(&g, *end - cell->begin);
    int64_t left = mp_min(*end, cell_end) - cursor->at, offset = cursor->at - cell->begin;
    if (!left)
        return false;
    bool whole = offset % g.volume == 0 && left >= g.volume;
    run->first_instance = (int32_t)(offset / g.volume);
    run->instances = whole ? (int32_t)(left / g.volume) : 1;
    cursor->at += whole ? run->instances * g.volume : narrow(&g, offset % g.volume, left, run->box);
    cursor->place += cursor->at == cell_end;
    return true;
}

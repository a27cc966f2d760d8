/* Cuts a tensor into cells by halving it at the edges of patches, and bundles the cells. */
#include "transfer/builder.h"
#include "transfer/stream.h"

#include <inttypes.h>
#include <stdio.h>

enum { STEPS_PER_CELL = 32 };

typedef struct cutter {
    mp_builder *b;
    int32_t kind;
    int ndim;
    mp_span region[MP_MAX_DIMS];
} cutter;

static mp_span patch_span(const cutter *c, int32_t patch, int dim)
{
    const int64_t *box = c->b->tables.numbers.at + c->b->tables.patches.at[patch].box;
    return (mp_span){box[dim], box[dim] + box[c->ndim + dim]};
}

static mp_status refuse_uncovered(const cutter *c, int32_t target)
{
    const mp_builder *b = c->b;
    const mp_patch *patch = &b->tables.patches.at[target];
    char box[MP_MAX_DIMS * 42] = "";
    for (int dim = 0, length = 0; dim < c->ndim; dim++) {
        mp_span span = patch_span(c, target, dim);
        length += snprintf(box + length, sizeof box - (size_t)length, "%s%" PRId64 ":%" PRId64,
                           dim ? ", " : "", mp_max(span.start, c->region[dim].start),
                           mp_min(span.stop, c->region[dim].stop));
    }
    mp_error_set(b->err, MP_EINVAL, "no source covers the box [%s], which rank %d wants", box,
                 b->tables.workers.at[mp_builder_members(b, patch->set).at[0]].rank);
    return mp_blame_kind(b->problem, c->kind, patch->slot, MP_EINVAL, b->err);
}

/* The edge inside the region that is nearest to its middle, or 0 if there is none. */
static int64_t find_edge(const cutter *c, mp_range patches, int dim)
{
    mp_span region = c->region[dim];
    int64_t middle = region.start + (region.stop - region.start) / 2;
    int64_t best = 0, best_distance = INT64_MAX;
    for (int32_t i = 0; i < patches.count; i++) {
        mp_span span = patch_span(c, c->b->scratch.at[patches.first + i], dim);
        int64_t edges[] = {span.start, span.stop};
        for (int k = 0; k < 2; k++) {
            int64_t distance = mp_max(edges[k] - middle, middle - edges[k]);
            if (edges[k] > region.start && edges[k] < region.stop && distance < best_distance) {
                best = edges[k];
                best_distance = distance;
            }
        }
    }
    return best;
}

static mp_status add_cell(const cutter *c, mp_range patches)
{
    mp_builder *b = c->b;
    mp_tables *t = &b->tables;
    const int32_t *listed = b->scratch.at + patches.first;
    int32_t sources = 0, first = t->patch_lists.count;
    while (t->patches.at[listed[sources]].side == MP_SOURCE)
        sources++;
    MP_PUSH(b->arena, t->cells, b->err,
            (mp_cell){.kind = c->kind,
                      .box = t->numbers.count,
                      .patches = {{first, sources}, {first + sources, patches.count - sources}}});
    MP_APPEND(b->arena, t->patch_lists, listed, patches.count, b->err);
    MP_RESERVE(b->arena, t->numbers, 2 * c->ndim, b->err);
    for (int dim = 0; dim < c->ndim; dim++) {
        t->numbers.at[t->numbers.count + dim] = c->region[dim].start;
        t->numbers.at[t->numbers.count + c->ndim + dim] =
            c->region[dim].stop - c->region[dim].start;
    }
    t->numbers.count += 2 * c->ndim;
    return mp_builder_spend(b, STEPS_PER_CELL);
}

/* `patches`, at the top of the scratch list, are those that meet the region, sources first. None
 * has an edge inside it on a dimension before `dim`. */
static mp_status cut_region(cutter *c, mp_range patches, int dim)
{
    mp_builder *b = c->b;
    const mp_patch *all = b->tables.patches.at;
    if (!patches.count || all[b->scratch.at[patches.first + patches.count - 1]].side == MP_SOURCE)
        return MP_OK;
    if (all[b->scratch.at[patches.first]].side == MP_TARGET)
        return refuse_uncovered(c, b->scratch.at[patches.first]);
    int64_t edge = 0;
    while (dim < c->ndim && !(edge = find_edge(c, patches, dim)))
        dim++;
    if (!edge)
        return add_cell(c, patches);

    MP_TRY(mp_builder_spend(b, patches.count));
    MP_RESERVE(b->arena, b->scratch, patches.count, b->err);
    mp_span whole = c->region[dim], halves[] = {{whole.start, edge}, {edge, whole.stop}};
    for (int k = 0; k < 2; k++) {
        mp_range inside = {b->scratch.count, 0};
        for (int32_t i = 0; i < patches.count; i++) {
            int32_t patch = b->scratch.at[patches.first + i];
            mp_span span = patch_span(c, patch, dim);
            if (span.start < halves[k].stop && span.stop > halves[k].start)
                b->scratch.at[inside.first + inside.count++] = patch;
        }
        c->region[dim] = halves[k];
        b->scratch.count += inside.count;
        MP_TRY(cut_region(c, inside, dim));
        b->scratch.count = inside.first;
    }
    c->region[dim] = whole;
    return MP_OK;
}

/* At least this many cells, where both sides are layouts. */
static int64_t least_cells(const mp_transfer_problem *problem, const mp_form *form)
{
    int64_t cells = form->side[MP_SOURCE].layout && form->side[MP_TARGET].layout;
    for (int dim = 0; dim < form->ndim && cells; dim++) {
        int64_t spans = form->shape[dim] > 0;
        for (const mp_side *side = form->side; side < form->side + MP_SIDES && spans; side++) {
            const mp_mesh *mesh = problem->meshes.at[side->mesh];
            if (mp_sharding_even(&side->layout->dim[dim], mesh, form->shape[dim]))
                spans = mp_max(spans, mp_sharding_shards(&side->layout->dim[dim], mesh));
        }
        cells *= spans;
    }
    return cells;
}

mp_status mp_foresee_cells(mp_builder *b)
{
    int64_t cells = 0, numbers = 0;
    for (int32_t kind = 0; kind < b->problem->kinds.count; kind++) {
        const mp_form *form = b->problem->kinds.at[kind].form;
        int64_t own = least_cells(b->problem, form);
        if (own > MP_MAX_TRANSFER_STEPS / STEPS_PER_CELL - cells)
            return mp_builder_spend(b, MP_MAX_TRANSFER_STEPS + 1);
        cells += own;
        numbers += 2 * own * form->ndim;
    }
    /* Growing would touch twice the memory. A quarter more is for patches and uneven cuts. */
    MP_RESERVE(b->arena, b->tables.cells, cells + cells / 4, b->err);
    MP_RESERVE(b->arena, b->tables.patch_lists, MP_SIDES * (cells + cells / 4), b->err);
    MP_RESERVE(b->arena, b->tables.numbers, numbers + numbers / 4, b->err);
    return MP_OK;
}

mp_status mp_cut_cells(mp_builder *b, int32_t kind, int32_t first_patch)
{
    const mp_form *form = b->problem->kinds.at[kind].form;
    cutter c = {.b = b, .kind = kind, .ndim = form->ndim};
    for (int dim = 0; dim < form->ndim; dim++)
        c.region[dim].stop = form->shape[dim];
    for (int32_t patch = first_patch; patch < b->tables.patches.count; patch++)
        MP_PUSH(b->arena, b->scratch, b->err, patch);
    MP_TRY(cut_region(&c, (mp_range){0, b->scratch.count}, 0));
    b->scratch.count = 0;
    return MP_OK;
}

typedef struct unions {
    mp_interner of_sets;
    mp_indices sets, parts;
} unions;

/* The workers of all these patches, each as often as it stands in them. */
static mp_status unite(mp_builder *b, unions *known, mp_range patches, int32_t *set)
{
    const mp_tables *t = &b->tables;
    const int32_t *listed = t->patch_lists.at + patches.first;
    *set = t->patches.at[listed[0]].set;
    if (patches.count == 1)
        return MP_OK;
    int32_t number;
    known->parts.count = 0;
    for (int32_t i = 0; i < patches.count; i++)
        MP_PUSH(b->arena, known->parts, b->err, t->patches.at[listed[i]].set);
    MP_TRY(mp_intern(b->arena, &known->of_sets, known->parts.at,
                     (size_t)patches.count * sizeof(int32_t), &number, b->err));
    if (number == known->sets.count) {
        for (int32_t i = 0; i < patches.count; i++) {
            mp_set part = mp_builder_members(b, known->parts.at[i]);
            MP_APPEND(b->arena, b->scratch, part.at, part.count, b->err);
        }
        MP_TRY(mp_builder_scratch_set(b, set));
        MP_PUSH(b->arena, known->sets, b->err, *set);
    }
    *set = known->sets.at[number];
    return MP_OK;
}

static mp_status find_bundles(mp_builder *b, int32_t *bundle_of)
{
    mp_tables *t = &b->tables;
    mp_interner keys = {0};
    unions known = {0};
    for (int32_t i = 0; i < t->cells.count; i++) {
        const mp_cell *cell = &t->cells.at[i];
        int32_t key[] = {0, 0, b->problem->kinds.at[cell->kind].form->item_bytes};
        MP_TRY(unite(b, &known, cell->patches[MP_SOURCE], &key[0]));
        MP_TRY(unite(b, &known, cell->patches[MP_TARGET], &key[1]));
        MP_TRY(mp_intern(b->arena, &keys, key, sizeof key, &bundle_of[i], b->err));
        if (bundle_of[i] == t->bundles.count)
            MP_PUSH(b->arena, t->bundles, b->err,
                    (mp_bundle){.holders = key[0], .takers = key[1], .item_bytes = key[2]});
        MP_TRY(mp_builder_spend(b, 1));
    }
    return MP_OK;
}

mp_status mp_bundle_cells(mp_builder *b)
{
    mp_tables *t = &b->tables;
    int32_t *bundle_of;
    mp_cell *sorted;
    mp_buckets bundles;
    MP_ALLOC(b->arena, bundle_of, t->cells.count, b->err);
    MP_ALLOC(b->arena, sorted, t->cells.count, b->err);
    MP_TRY(find_bundles(b, bundle_of));
    MP_TRY(
        mp_buckets_build(b->arena, bundle_of, t->cells.count, t->bundles.count, &bundles, b->err));

    int64_t delivered_bytes = 0;
    for (int32_t k = 0; k < t->bundles.count; k++) {
        mp_bundle *bundle = &t->bundles.at[k];
        bundle->cells = (mp_range){bundles.starts[k], bundles.starts[k + 1] - bundles.starts[k]};
        for (int32_t i = bundles.starts[k]; i < bundles.starts[k + 1]; i++) {
            sorted[i] = t->cells.at[bundles.order[i]];
            sorted[i].begin = bundle->elements;
            if (!mp_stream_extend(t, bundle, &sorted[i], &bundle->elements, &delivered_bytes))
                return mp_fail(b->err, MP_ELIMIT,
                               "tensors: the targets add up to more than the limit of 2^56 bytes");
        }
    }
    t->cells.at = sorted;
    t->cells.room = t->cells.count;
    return MP_OK;
}

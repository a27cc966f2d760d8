/* Puts the cells that have the same holders, takers and size of element into bundles. */
#include "transfer/builder.h"
#include "transfer/stream.h"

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

/* What the cells of a bundle have in common: a set for each side, and this. */
enum { ITEM_BYTES = MP_SIDES, TRAITS };

static mp_status list_traits(mp_builder *b, int32_t *traits[TRAITS])
{
    const mp_tables *t = &b->tables;
    unions known = {0};
    for (int trait = 0; trait < TRAITS; trait++)
        MP_ALLOC(b->arena, traits[trait], t->cells.count, b->err);
    for (int32_t i = 0; i < t->cells.count; i++) {
        const mp_cell *cell = &t->cells.at[i];
        for (int side = 0; side < MP_SIDES; side++)
            MP_TRY(unite(b, &known, cell->patches[side], &traits[side][i]));
        traits[ITEM_BYTES][i] = b->problem->kinds.at[cell->kind].form->item_bytes;
    }
    return mp_builder_spend(b, t->cells.count);
}

static bool alike(int32_t *const traits[TRAITS], int32_t a, int32_t b)
{
    return traits[MP_SOURCE][a] == traits[MP_SOURCE][b] &&
           traits[MP_TARGET][a] == traits[MP_TARGET][b] &&
           traits[ITEM_BYTES][a] == traits[ITEM_BYTES][b];
}

static mp_status list_bundles(mp_builder *b, int32_t *const traits[TRAITS], const int32_t *order)
{
    mp_tables *t = &b->tables;
    int32_t count = 0;
    for (int32_t i = 0; i < t->cells.count; i++)
        count += !i || !alike(traits, order[i - 1], order[i]);
    MP_RESERVE(b->arena, t->bundles, count, b->err);
    for (int32_t i = 0; i < t->cells.count; i++) {
        if (!i || !alike(traits, order[i - 1], order[i]))
            t->bundles.at[t->bundles.count++] =
                (mp_bundle){.cells = {i, 0},
                            .holders = traits[MP_SOURCE][order[i]],
                            .takers = traits[MP_TARGET][order[i]],
                            .item_bytes = traits[ITEM_BYTES][order[i]]};
        t->bundles.at[t->bundles.count - 1].cells.count++;
    }
    return MP_OK;
}

static mp_status lay_streams(mp_builder *b)
{
    mp_tables *t = &b->tables;
    int64_t delivered_bytes = 0;
    for (int32_t k = 0; k < t->bundles.count; k++) {
        mp_bundle *bundle = &t->bundles.at[k];
        for (int32_t i = 0; i < bundle->cells.count; i++) {
            mp_cell *cell = mp_bundle_cell(t, bundle, i);
            cell->begin = bundle->elements;
            if (!mp_stream_extend(t, bundle, cell, &bundle->elements, &delivered_bytes))
                return mp_fail(b->err, MP_ELIMIT,
                               "tensors: the targets add up to more than the limit of 2^56 bytes");
        }
    }
    return MP_OK;
}

mp_status mp_bundle_cells(mp_builder *b)
{
    mp_tables *t = &b->tables;
    int32_t *traits[TRAITS];
    MP_TRY(list_traits(b, traits));
    MP_RESERVE(b->arena, t->cell_lists, t->cells.count, b->err);
    for (int32_t i = 0; i < t->cells.count; i++)
        t->cell_lists.at[t->cell_lists.count++] = i;
    for (int trait = TRAITS - 1; trait >= 0; trait--)
        MP_TRY(mp_builder_sort(b, traits[trait], t->cell_lists.at, t->cells.count));
    MP_TRY(list_bundles(b, traits, t->cell_lists.at));
    return lay_streams(b);
}

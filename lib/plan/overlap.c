#include "plan/overlap.h"

enum { KNOWN_PAIRS_PER_RANK = 4 };

/* Makes room in the keys for a field with `count` values, and returns its shift. */
static int add_field(int32_t count, int *used_bits, uint32_t *mask)
{
    int shift = *used_bits, bits = count > 1 ? 32 - __builtin_clz((uint32_t)count - 1) : 0;
    *mask = (1U << bits) - 1;
    *used_bits += bits + 1;
    return shift;
}

static bool prepare_for_blocks(mp_planner *planner, mp_cut_dim *cut)
{
    const mp_rows *from = &cut->rows[MP_FROM], *to = &cut->rows[MP_TO];
    size_t pairs = (size_t)from->count * (size_t)to->count;
    cut->scratch = mp_planner_alloc(
        planner, 1, sizeof *cut->scratch + (from->width + to->width) * sizeof(mp_shared_span));
    cut->known = NULL;
    if (pairs <= KNOWN_PAIRS_PER_RANK * (size_t)planner->mesh->rank_count &&
        (cut->known = mp_planner_alloc(planner, pairs, sizeof(mp_shared_spans *))))
        memset((void *)cut->known, 0, pairs * sizeof(mp_shared_spans *));
    return !planner->out_of_memory;
}

static bool list_cut_dims(mp_overlaps *o, const mp_side *side, int used_bits[2])
{
    const mp_shape *shape = &o->planner->shape;
    for (int dim = 0; dim < shape->ndim; dim++) {
        mp_digits on_dim[2] = {mp_digits_on_dim(side[MP_FROM].digits, dim),
                               mp_digits_on_dim(side[MP_TO].digits, dim)};
        if (!on_dim[MP_FROM].count && !on_dim[MP_TO].count) {
            o->uncut *= shape->extent[dim];
            continue;
        }
        mp_cut_dim *cut = &o->dim[o->dim_count++];
        for (int end = MP_FROM; end <= MP_TO; end++) {
            if (!mp_rows_build(o->planner, on_dim[end], shape->extent[dim], &cut->rows[end]))
                return false;
            cut->shift[end] = add_field(cut->rows[end].count, &used_bits[end], &cut->mask[end]);
        }
        o->spare_bits |= UINT64_C(1) << (used_bits[MP_FROM] - 1);
        if (o->blocked && !prepare_for_blocks(o->planner, cut))
            return false;
    }
    return true;
}

/* Tables by tile grow a dimension at a time from the innermost, whose `inner` entries come first
 * and so are the last to be written over. */
static bool list_tiles(mp_overlaps *o, const mp_side *side, int end)
{
    mp_tiling *tiling = &o->end[end];
    mp_radix tiles = side->lanes, digits;
    mp_digits_radix(side->digits, &digits);
    mp_radix_append(&tiles, &digits);
    tiling->count = mp_radix_volume(&tiles);
    tiling->tile = mp_planner_indices(o->planner, &tiles, side->mesh);
    tiling->replica = mp_planner_indices(o->planner, &side->replicas, side->mesh);
    uint64_t *key = tiling->key = mp_planner_alloc(o->planner, (size_t)tiling->count, sizeof *key);
    int64_t *volume = tiling->volume =
        mp_planner_alloc(o->planner, (size_t)tiling->count, sizeof *volume);
    if (!volume)
        return false;
    *key = 0;
    *volume = o->uncut;
    size_t inner = 1;
    for (const mp_cut_dim *cut = o->dim + o->dim_count; cut-- > o->dim;) {
        for (size_t row = (size_t)cut->rows[end].count; row-- > 0;) {
            int64_t extent = cut->rows[end].extent[row];
            for (size_t i = 0; i < inner; i++) {
                key[row * inner + i] = key[i] | row << cut->shift[end];
                volume[row * inner + i] = volume[i] * extent;
            }
        }
        inner *= (size_t)cut->rows[end].count;
    }
    for (size_t i = inner, lane = 1; i < (size_t)tiling->count; lane++) {
        for (size_t k = 0; k < inner; k++, i++) {
            key[i] = key[k] | lane; /* the lowest field */
            volume[i] = volume[k];
        }
    }
    return true;
}

/* Adds the dimension's fields for each of the `inner` tiles so far, as list_tiles does. Rows
 * without blocks lie in order, so one sweep finds every range; with blocks it is all of them. */
static void add_ranges(mp_overlaps *o, const mp_cut_dim *cut, size_t inner)
{
    const mp_rows *from = &cut->rows[MP_FROM], *to = &cut->rows[MP_TO];
    bool in_order = from->width == 1 && to->width == 1;
    size_t first = in_order ? (size_t)from->count - 1 : 0, last = (size_t)from->count - 1;
    for (size_t row = (size_t)to->count; row-- > 0;) {
        if (in_order && to->filled[row]) {
            mp_span wanted = to->spans[row];
            while (!from->filled[last] || from->spans[last].start >= wanted.stop)
                last--;
            while (!from->filled[first] || from->spans[first].start > wanted.start)
                first--;
        }
        for (size_t i = 0; i < inner; i++) {
            o->lowest[row * inner + i] = o->lowest[i] | first << cut->shift[MP_FROM];
            o->highest[row * inner + i] = o->highest[i] | last << cut->shift[MP_FROM];
        }
    }
}

static bool list_ranges(mp_overlaps *o)
{
    size_t count = (size_t)o->end[MP_TO].count, inner = 1;
    o->lowest = mp_planner_alloc(o->planner, count, sizeof *o->lowest);
    o->highest = mp_planner_alloc(o->planner, count, sizeof *o->highest);
    if (!o->highest)
        return false;
    *o->lowest = *o->highest = 0;
    for (const mp_cut_dim *cut = o->dim + o->dim_count; cut-- > o->dim;) {
        add_ranges(o, cut, inner);
        inner *= (size_t)cut->rows[MP_TO].count;
    }
    for (size_t i = inner, lane = 1; i < count; lane++) {
        for (size_t k = 0; k < inner; k++, i++) {
            o->lowest[i] = o->lowest[k] | lane;
            o->highest[i] = o->highest[k] | lane;
        }
    }
    return true;
}

bool mp_overlaps_init(mp_overlaps *overlaps, mp_planner *planner, const mp_dealing *dealing)
{
    const mp_side *side = dealing->side;
    int used_bits[2] = {0, 0};
    uint32_t lane_mask;
    for (int end = MP_FROM; end <= MP_TO; end++)
        add_field(mp_radix_volume(&side[end].lanes), &used_bits[end], &lane_mask);
    overlaps->planner = planner;
    overlaps->spare_bits = (uint64_t)lane_mask + 1;
    overlaps->uncut = 1;
    overlaps->dim_count = 0;
    overlaps->blocked =
        mp_digits_any_blocked(side[MP_FROM].digits) || mp_digits_any_blocked(side[MP_TO].digits);
    return list_cut_dims(overlaps, side, used_bits) &&
           list_tiles(overlaps, &side[MP_FROM], MP_FROM) &&
           list_tiles(overlaps, &side[MP_TO], MP_TO) && list_ranges(overlaps);
}

static size_t row_of(const mp_cut_dim *cut, int end, uint64_t key)
{
    return key >> cut->shift[end] & cut->mask[end];
}

static void intersect_rows(const mp_cut_dim *cut, size_t from, size_t to, mp_shared_spans *out)
{
    const mp_span *held = cut->rows[MP_FROM].spans + from * cut->rows[MP_FROM].width;
    const mp_span *wanted = cut->rows[MP_TO].spans + to * cut->rows[MP_TO].width;
    const mp_span *held_end = held + cut->rows[MP_FROM].filled[from];
    const mp_span *wanted_end = wanted + cut->rows[MP_TO].filled[to];
    int64_t passed = 0, length = 0;
    size_t count = 0;
    while (held < held_end && wanted < wanted_end) {
        int64_t start = mp_max(held->start, wanted->start), stop = mp_min(held->stop, wanted->stop);
        if (start < stop) {
            out->at[count++] = (mp_shared_span){passed + start - held->start, stop - start, length};
            length += stop - start;
        }
        if (held->stop == stop) {
            passed += stop - held->start;
            held++;
        } else {
            wanted++;
        }
    }
    out->length = length;
    out->count = count;
}

static const mp_shared_spans *find_shared(mp_planner *planner, const mp_cut_dim *cut, size_t from,
                                          size_t to)
{
    const mp_shared_spans **known =
        cut->known ? &cut->known[from * (size_t)cut->rows[MP_TO].count + to] : NULL;
    if (known && *known)
        return *known;
    intersect_rows(cut, from, to, cut->scratch);
    size_t bytes = sizeof *cut->scratch + cut->scratch->count * sizeof(mp_shared_span);
    void *kept = known ? mp_planner_alloc(planner, 1, bytes) : NULL;
    return kept ? *known = memcpy(kept, cut->scratch, bytes) : cut->scratch;
}

static bool find_cells(const mp_overlaps *o, uint64_t source_key, uint64_t target_key,
                       mp_overlap *out)
{
    out->volume = o->uncut;
    for (int i = 0; i < o->dim_count && out->volume; i++) {
        const mp_cut_dim *cut = &o->dim[i];
        size_t from = row_of(cut, MP_FROM, source_key);
        out->shared[i] = find_shared(o->planner, cut, from, row_of(cut, MP_TO, target_key));
        out->source_extent[i] = cut->rows[MP_FROM].extent[from];
        out->volume *= out->shared[i]->length;
    }
    return out->volume;
}

bool mp_overlap_find(const mp_overlaps *overlaps, uint64_t source_key, int32_t target,
                     mp_overlap *out)
{
    uint64_t target_key = overlaps->end[MP_TO].key[target];
    if (overlaps->blocked)
        return find_cells(overlaps, source_key, target_key, out);
    int64_t volume = overlaps->uncut, offset = 0;
    for (const mp_cut_dim *cut = overlaps->dim; cut < overlaps->dim + overlaps->dim_count; cut++) {
        mp_span held = cut->rows[MP_FROM].spans[row_of(cut, MP_FROM, source_key)];
        mp_span wanted = cut->rows[MP_TO].spans[row_of(cut, MP_TO, target_key)];
        int64_t start = mp_max(held.start, wanted.start), stop = mp_min(held.stop, wanted.stop);
        if (start >= stop)
            return false;
        offset = offset * (held.stop - held.start) + volume * (start - held.start);
        volume *= stop - start;
    }
    out->volume = volume;
    out->offset = offset;
    return true;
}

/* The first of the spans that ends after `index` of the source's row, or their end. */
static const mp_shared_span *first_ending_after(const mp_shared_spans *spans, int64_t index)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->at[middle].offset + spans->at[middle].length <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return spans->at + low;
}

/* How the cells of an overlap lie around one element of the source tile. */
typedef struct surroundings {
    int64_t earlier;        /* the volume of the cells that end before it */
    int64_t offset, volume; /* of the cell that holds it; the volume is 0 without one */
    int64_t later;          /* no cell after it starts before this */
} surroundings;

/* Cells with the same spans on the outer dimensions lie side by side, in one slab. */
static surroundings look_around(const mp_overlaps *o, const mp_overlap *overlap, int64_t element)
{
    int64_t inner_extent[MP_MAX_DIMS], inner_shared[MP_MAX_DIMS], extent = 1, shared = 1;
    for (int i = o->dim_count - 1; i >= 0; i--) {
        inner_extent[i] = extent;
        inner_shared[i] = shared;
        extent *= overlap->source_extent[i];
        shared *= overlap->shared[i]->length;
    }
    surroundings found = {.volume = o->uncut, .later = o->uncut * extent};
    for (int i = 0; i < o->dim_count && found.volume; i++) {
        const mp_shared_spans *spans = overlap->shared[i];
        int64_t unit = found.volume * inner_extent[i], index = (element - found.offset) / unit;
        const mp_shared_span *span = first_ending_after(spans, index),
                             *end = spans->at + spans->count;
        bool holds = span < end && span->offset <= index;
        found.earlier +=
            found.volume * (span < end ? span->earlier : spans->length) * inner_shared[i];
        if (span + holds < end)
            found.later = found.offset + unit * span[holds].offset;
        found.offset += holds ? unit * span->offset : 0;
        found.volume *= holds ? span->length : 0;
    }
    return found;
}

int64_t mp_overlap_before(const mp_overlaps *overlaps, const mp_overlap *overlap, int32_t copies,
                          int32_t copy, mp_wide place, mp_wide *next)
{
    surroundings found = overlaps->blocked
                             ? look_around(overlaps, overlap, mp_saturate(place / (uint32_t)copies))
                             : (surroundings){.offset = overlap->offset, .volume = overlap->volume};
    mp_stretch own = mp_stretch_of(found.offset, found.volume, copies, copy);
    if (place >= own.stop || !found.volume) {
        *next = (mp_wide)found.later * (uint32_t)copies;
        return found.earlier + found.volume;
    }
    *next = place > own.start ? place : own.start;
    return found.earlier + (int64_t)(*next - own.start);
}

/* Which tiles at the two ends of an exchange overlap, and where on the source tile's line.
 *
 * A tile's key has a bit field for its lane and for its row on each dimension that is cut, with a
 * spare bit above each. The source rows that a target row can meet are a range, so two subtractions
 * test a pair of tiles on every dimension at once. */
#ifndef MESHPLAN_PLAN_OVERLAP_H
#define MESHPLAN_PLAN_OVERLAP_H

#include "plan/exchange.h"
#include "plan/rows.h"

/* A stretch that two rows share. */
typedef struct mp_shared_span {
    int64_t offset; /* in the source's row */
    int64_t length;
    int64_t earlier; /* the lengths of those before it */
} mp_shared_span;

typedef struct mp_shared_spans {
    int64_t length; /* of them all */
    size_t count;
    mp_shared_span at[];
} mp_shared_spans;

typedef struct mp_cut_dim {
    mp_rows rows[2];
    int shift[2]; /* of its field in each end's keys */
    uint32_t mask[2];
    /* With blocks only. */
    mp_shared_spans *scratch;
    const mp_shared_spans **known; /* by pair of rows, where those are few */
} mp_cut_dim;

/* One end's tiles, each lane's apart. */
typedef struct mp_tiling {
    int32_t count;
    const int32_t *tile, *replica; /* by position */
    uint64_t *key;
    int64_t *volume;
} mp_tiling;

typedef struct mp_overlaps {
    mp_planner *planner;
    mp_tiling end[2];
    uint64_t *lowest, *highest; /* by target tile: the fields of the source keys that it can meet */
    uint64_t spare_bits;
    int64_t uncut; /* the product of the extents that neither end cuts */
    bool blocked;
    int dim_count;
    mp_cut_dim dim[MP_MAX_DIMS];
} mp_overlaps;

/* A tile taken apart, once for all the tiles that it is compared with. */
typedef struct mp_tile_rows {
    mp_span first[MP_MAX_DIMS]; /* by cut dimension: without blocks, its one span */
    uint32_t row[MP_MAX_DIMS];
} mp_tile_rows;

/* What two tiles share. It holds until the next is found. */
typedef struct mp_overlap {
    int64_t volume;
    int64_t offset; /* without blocks there is one cell: the elements in the cells before it */
    /* With blocks, by dimension. */
    const mp_shared_spans *shared[MP_MAX_DIMS];
    int64_t source_extent[MP_MAX_DIMS];
} mp_overlap;

/* Takes time in proportion to the ranks and to each dimension's pieces. False when memory is out.
 */
bool mp_overlaps_init(mp_overlaps *overlaps, mp_planner *planner, const mp_dealing *dealing);

static inline bool mp_may_overlap(const mp_overlaps *overlaps, uint64_t source_key, int32_t target)
{
    uint64_t spare = overlaps->spare_bits;
    return (((source_key | spare) - overlaps->lowest[target]) &
            ((overlaps->highest[target] | spare) - source_key) & spare) == spare;
}

static inline void mp_tile_rows_read(const mp_overlaps *overlaps, int end, int32_t tile,
                                     mp_tile_rows *out)
{
    uint64_t key = overlaps->end[end].key[tile];
    for (int i = 0; i < overlaps->dim_count; i++) {
        const mp_cut_dim *cut = &overlaps->dim[i];
        out->row[i] = (uint32_t)(key >> cut->shift[end]) & cut->mask[end];
        out->first[i] = cut->rows[end].spans[out->row[i] * cut->rows[end].width];
    }
}

/* For tiles of one lane; false if they share nothing. */
bool mp_overlap_find(const mp_overlaps *overlaps, const mp_tile_rows *from, const mp_tile_rows *to,
                     mp_overlap *out);

/* How many elements of one copy of the overlap lie before `place` on the source tile's line.
 * If any are left, `*next` gets a place, from there on, before which none of those lie. */
int64_t mp_overlap_before(const mp_overlaps *overlaps, const mp_overlap *overlap, int32_t copies,
                          int32_t copy, mp_wide place, mp_wide *next);

#endif

/* Places in a bundle's stream. It runs cell by cell, instance by instance, and then in row-major
 * order of the blocks that a tensor's alignment keeps whole. */
#ifndef MESHPLAN_TRANSFER_STREAM_H
#define MESHPLAN_TRANSFER_STREAM_H

#include "transfer/plan.h"

/* Adds a cell's instances to the `elements` of a stream, and what all takers get of them to
 * `delivered_bytes`. False if that would pass MP_MAX_DELIVERED_BYTES. */
bool mp_stream_extend(const mp_tables *tables, const mp_bundle *bundle, const mp_cell *cell,
                      int64_t *elements, int64_t *delivered_bytes);

/* The most elements that stay together: an instance if it is within the grain, or else its widest
 * slab that is, or else one block. */
int64_t mp_cell_unit(const mp_tables *tables, const mp_cell *cell);

/* The last place, up to `position`, where the stream may be cut. */
int64_t mp_stream_snap(const mp_tables *tables, const mp_bundle *bundle, int64_t position);

/* One instance of a cell. */
typedef struct mp_geometry {
    int ndim;
    int cut_dims; /* how many leading dimensions a cut may fall in */
    const int64_t *start, *size, *align;
    int64_t volume, unit;
} mp_geometry;

/* Walks a stream. A lane is read in hundreds of slices, so it keeps what it knows of its cell. */
typedef struct mp_cursor {
    int64_t at;   /* a cut */
    int64_t stop; /* the last end that was moved back to a cut */
    const mp_bundle *bundle;
    const mp_cell *cell;
    int64_t cell_end, offset; /* the offset is in the instance */
    int32_t next_place, instance;
    int64_t *box;
    mp_geometry geometry;
} mp_cursor;

/* The cursor borrows `box`, which has room for two numbers for each dimension of any tensor. */
mp_cursor mp_stream_open(const mp_tables *tables, const mp_bundle *bundle, int64_t cut,
                         int64_t *box);

/* The same box in each of several instances of the cursor's cell. */
typedef struct mp_run {
    int32_t first_instance, instances;
    const int64_t *box; /* its start in the tensor, and its size; it holds until the next run */
    int64_t part[2 * MP_MAX_DIMS];
} mp_run;

/* Moves the cursor over the longest run that ends by `*end`, or returns false if there is none.
 * Once it is in the cell of `*end`, it moves that back to a cut. */
bool mp_stream_next(const mp_tables *tables, mp_cursor *cursor, int64_t *end, mp_run *run);

#endif

/* The part of a plan that a view spells out, in the order of its messages. */
#ifndef MESHPLAN_TRANSFER_PASSAGES_H
#define MESHPLAN_TRANSFER_PASSAGES_H

#include "transfer/hops.h"
#include "transfer/stream.h"

/* One lane on one hop. */
typedef struct mp_passage {
    mp_hop hop;
    int32_t from_rank, to_rank;
    int32_t lane, item_bytes;
    mp_range beats;
} mp_passage;

typedef struct mp_tally {
    int64_t messages, copies, boxes;
} mp_tally;

typedef struct mp_passages {
    MP_LIST(mp_passage) list;
    mp_tally total; /* the messages are at most so many */
} mp_passages;

/* Of one rank, or of MP_ALL_RANKS. Fails with MP_ELIMIT if the view would be too large. */
mp_status mp_passages_find(mp_arena *arena, const mp_tables *tables, int32_t rank, mp_passages *out,
                           mp_error *err);

/* A slice ends at the last cut up to here. Equal lanes would all round alike, and so overload some
 * beats. Hence each runs ahead by its own part of a unit, spread by the golden ratio. */
static inline int64_t mp_slice_end(const mp_tables *tables, int32_t number, int32_t slice)
{
    const mp_lane *lane = &tables->lanes.at[number];
    uint32_t part = (uint32_t)number * UINT32_C(0x9e3779b9);
    int64_t lead = (int64_t)((mp_wide)tables->bundles.at[lane->bundle].unit * part >> 32);
    int64_t even = mp_fraction(lane->end - lane->begin, slice + 1, lane->shift.count);
    return mp_min(lane->end, lane->begin + even + lead);
}

#endif

/* The part of a plan that a view spells out, in the order of its messages. */
#ifndef MESHPLAN_TRANSFER_LEGS_H
#define MESHPLAN_TRANSFER_LEGS_H

#include "transfer/hops.h"
#include "transfer/stream.h"

/* One lane on one hop. */
typedef struct mp_leg {
    mp_cursor written;
    mp_hop hop;
    int32_t from_rank, to_rank;
    int32_t lane, item_bytes;
    mp_range beats;
} mp_leg;

typedef struct mp_tally {
    int64_t messages, copies, boxes;
} mp_tally;

typedef struct mp_legs {
    MP_LIST(mp_leg) list;
    mp_tally total; /* the messages are at most so many */
} mp_legs;

/* Of one rank, or of MP_ALL_RANKS. Fails with MP_ELIMIT if the view would be too large. */
mp_status mp_legs_find(mp_arena *arena, const mp_tables *tables, int32_t rank, mp_legs *out,
                       mp_error *err);

/* A slice ends at the last cut up to here. */
static inline int64_t mp_slice_end(const mp_lane *lane, int32_t slice)
{
    return lane->begin + mp_fraction(lane->end - lane->begin, slice + 1, lane->shift.count);
}

#endif

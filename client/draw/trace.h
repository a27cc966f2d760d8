/* Follows a lattice of a tensor's elements through a plan, to learn who holds what after each step.
 * The lattice lies in two dimensions, at index 0 of all others. */
#ifndef MESHPLAN_DRAW_TRACE_H
#define MESHPLAN_DRAW_TRACE_H

#include "meshplan/view.h"

enum { MP_TRACE_MAX_RANKS = 32 };

typedef struct mp_trace {
    mp_view plan;     /* for all ranks */
    int down, across; /* dimensions, or -1 */
    bool section;     /* other dimensions are cut too */
    size_t rows, columns;
    size_t rank_count;
    int32_t ranks[MP_TRACE_MAX_RANKS]; /* the source's, and then the target's others */
    mp_view views[MP_TRACE_MAX_RANKS];
    /* A point's index in a rank's buffer, or -1: by state, then rank, row and column. State 0 is
     * before the first step. */
    int64_t *places;
    /* By step and then receiver: a bit for each rank that sends it something. */
    uint32_t *senders;
} mp_trace;

mp_status mp_trace_build(mp_arena *arena, const mp_problem *problem, mp_trace *out, mp_error *err);

static inline int64_t *mp_trace_places(const mp_trace *trace, size_t state, size_t rank_index)
{
    return trace->places + (state * trace->rank_count + rank_index) * trace->rows * trace->columns;
}

#endif

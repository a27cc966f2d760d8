/* Who sends what in an exchange or a permute.
 *
 * Source and target tiles cut each other into cells. A cell that its receiver holds stays put. For
 * the rest, lay a source tile's cells end to end, each once for every copy that the target keeps,
 * and deal equal stretches of that line to the tile's replicas. Both ends can work out a cell's
 * place on the line from the cell alone, so one rank's part costs no more than its own transfers.
 */
#ifndef MESHPLAN_PLAN_EXCHANGE_H
#define MESHPLAN_PLAN_EXCHANGE_H

#include "plan/planner.h"

typedef struct mp_side {
    const mp_mesh *mesh;
    mp_digits digits;
    mp_radix replicas; /* between the holders of one tile */
    mp_radix lanes; /* never crossed: idle at both ends, or with a reduction that stays pending */
} mp_side;

typedef struct mp_dealing {
    mp_side side[2];
    int32_t senders; /* the replicas that share the sending */
    int32_t copies;  /* of each target tile */
} mp_dealing;

/* A position taken apart: tile + the offsets of its replica and its lane. */
typedef struct mp_seat {
    int32_t tile, replica, lane;
} mp_seat;

/* Where a source span and a target span of one dimension overlap. */
typedef struct mp_segment {
    int64_t length;
    int64_t offset[2];     /* in the local buffers */
    int64_t source_extent; /* of the local buffer */
    int32_t tile[2];       /* what the dimension adds to the seats' tiles */
} mp_segment;

typedef struct mp_segments {
    const mp_segment *at;
    size_t count;
} mp_segments;

typedef struct mp_cell {
    const mp_segment *segment[MP_MAX_DIMS];
    int64_t volume, source_volume;
    int64_t offset; /* the elements in the source tile's earlier cells */
    int32_t tile[2];
} mp_cell;

typedef struct mp_stretch {
    mp_wide start, stop;
} mp_stretch;

void mp_dealing_init(mp_dealing *dealing, const mp_problem *problem, const mp_leg *leg);

mp_seat mp_seat_of(const mp_side *side, int32_t position);
/* The position on side `to` of the rank at `position` on the other side, or -1. */
int32_t mp_position_across(const mp_dealing *dealing, int to, int32_t position);

/* Counts through a side's positions so that a permute sends the source's nth to the target's nth.
 */
void mp_permute_order(const mp_side *side, mp_radix *out);

/* Visits the product of each dimension's segments in row-major order. */
typedef void mp_cell_visitor(void *context, const mp_cell *cell);
void mp_visit_cells(const mp_segments *segments, int ndim, mp_cell_visitor *visit, void *context);

/* The length of each sender's stretch of a source tile's line. */
mp_wide mp_dealing_share(const mp_dealing *dealing, int64_t source_volume);

/* The stretch that stands for one copy of a cell, with `offset` elements in the cells before it. */
static inline mp_stretch mp_stretch_of(int64_t offset, int64_t volume, int32_t copies, int32_t copy)
{
    mp_wide start =
        (mp_wide)(uint64_t)offset * (uint32_t)copies + (mp_wide)(uint64_t)volume * (uint32_t)copy;
    return (mp_stretch){start, start + (uint64_t)volume};
}

/* The elements of that stretch, counted from its start, that fall to a sender. */
mp_span mp_stretch_part(mp_stretch stretch, mp_wide share, int32_t sender);

/* segments.c */

/* The segments along `dim` of the tile at `position` on side `end` that reach into the `wanted`
 * local indices, in order. */
mp_status mp_segments_build(mp_arena *arena, const mp_dealing *dealing, int end, int32_t position,
                            int dim, int64_t extent, mp_span wanted, mp_segments *out,
                            mp_error *err);

/* exchange_load.c */

typedef struct mp_exchange_load {
    int64_t neediest; /* the most that a rank lacks */
    int64_t busiest;  /* the most that a rank sends or receives */
    /* By link only. */
    int64_t time_ns;
    mp_wide intra_node, inter_node; /* elements, over all ranks */
} mp_exchange_load;

/* Takes time in proportion to the ranks. False when out of memory or past the limit on blocks. */
bool mp_exchange_measure(mp_planner *planner, const mp_leg *leg, bool by_link,
                         mp_exchange_load *out);

/* exchange_view.c */

/* About how many transfers one rank receives. */
int64_t mp_exchange_weight(const mp_leg *leg, const mp_shape *shape);
mp_status mp_exchange_view(mp_arena *arena, const mp_problem *problem, const mp_leg *leg,
                           int32_t rank, mp_step *step, mp_error *err);

#endif

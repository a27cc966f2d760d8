/* What a transfer plan holds. Its size follows the kinds of tensor and the ranks, and not the
 * layers or the rounds.
 *
 * Say ranks 0 and 1 each hold half of 80 equal matrices, and two nodes of 8 ranks want them whole.
 * Each half is a *patch* of the source and, since no target cuts it further, a *cell*. Cells with
 * the same holders and takers make a *bundle*: one stream of elements, here 80 halves end to end.
 * The stream is dealt out in *lanes*, each with one sender and one *route*. A route has a *stop* on
 * each node, where a gateway rank takes the data, shares it with the stop's other takers, and
 * passes it on to at most two further stops. If a stop's node holds a lane's data, a *shortcut*
 * from a holder there takes the place of the hop from afar.
 *
 * Each lane is cut into *slices*. One leaves its sender in each *beat* of the lane's *shift*, and
 * makes one *hop* a beat. Every beat carries an even share of every route's load. A beat is one
 * round, unless the caps need its hops to take *turns*. */
#ifndef MESHPLAN_TRANSFER_PLAN_H
#define MESHPLAN_TRANSFER_PLAN_H

#include "transfer/problem.h"

enum { MP_MAX_ROUTE_DEPTH = 32, MP_COMMON_BOX = -1 };
#define MP_MAX_DELIVERED_BYTES (INT64_C(1) << 56)

/* Ranks are known by their place among the plan's workers, which are in order of node and rank. */
typedef struct mp_worker {
    int32_t node, rank;
} mp_worker;

/* A box of a tensor that every worker of a set has at the same place in its buffer. */
typedef struct mp_patch {
    int32_t kind, slot, side, set;
    int32_t box; /* among the numbers: start, size and place */
} mp_patch;

/* A box that every patch of its kind holds whole or not at all. Most are just what their first
 * source and their first target have in common. */
typedef struct mp_cell {
    int64_t begin; /* of its instances, in its bundle's stream */
    int32_t kind;
    int32_t box;                /* among the numbers: start and size; or MP_COMMON_BOX */
    mp_range patches[MP_SIDES]; /* among the patch lists */
} mp_cell;

/* A worker that takes a cell into two places stands twice among the takers. */
typedef struct mp_bundle {
    int64_t elements;
    int64_t unit;            /* the most elements that no cut divides */
    mp_range cells;          /* among the cell lists, in the order of the stream */
    int32_t holders, takers; /* sets */
    int64_t item_bytes;
} mp_bundle;

typedef struct mp_stop {
    int32_t site;    /* a set: the takers here */
    int32_t gateway; /* its place in the site */
    int32_t parent;  /* the earlier stop of the route that sends here; -1 for the first */
    int32_t depth;
    int32_t first_taker; /* a route numbers its takers stop by stop */
} mp_stop;

typedef struct mp_route {
    mp_range stops;
    int32_t first_turn; /* each taker of each stop has a turn, in which it receives */
} mp_route;

/* A taker gets a lane from this holder, in the beat in which the route would have brought it. */
typedef struct mp_shortcut {
    int32_t taker, stop; /* of the lane's route */
    int32_t sender, turn;
} mp_shortcut;

typedef struct mp_lane {
    int64_t begin, end; /* in its bundle's stream */
    int32_t bundle, sender, route, turn;
    mp_range shift;     /* of beats, below the plan's `slices` */
    mp_range shortcuts; /* by taker */
} mp_lane;

/* No item has padding, so equal plans are equal bytes. */
#define MP_PLAN_TABLES(X)                                        \
    X(mp_worker, workers)                                        \
    X(int32_t, members) /* workers, ascending within each set */ \
    X(mp_range, sets)                                            \
    X(int64_t, numbers)                                          \
    X(mp_patch, patches)                                         \
    X(int32_t, patch_lists)                                      \
    X(mp_cell, cells)                                            \
    X(int32_t, cell_lists)                                       \
    X(mp_bundle, bundles)                                        \
    X(mp_stop, stops)                                            \
    X(mp_route, routes)                                          \
    X(mp_lane, lanes)                                            \
    X(mp_shortcut, shortcuts)                                    \
    X(int32_t, turns) /* empty when a beat has one turn */

typedef struct mp_pacing {
    int64_t grain_bytes; /* a part of a cell this small is not cut */
    int32_t slices, turns;
} mp_pacing;

/* A plan being written, or opened for reading. */
typedef struct mp_tables {
    const mp_transfer_problem *problem;
    mp_pacing pacing;
#define MP_DECLARE_TABLE(type, name) MP_LIST(type)(name);
    MP_PLAN_TABLES(MP_DECLARE_TABLE)
#undef MP_DECLARE_TABLE
} mp_tables;

mp_status mp_tables_pack(mp_arena *arena, const mp_tables *tables, const mp_transfer_cost *cost,
                         const mp_transfer_plan **out, mp_error *err);
void mp_tables_open(const mp_transfer_problem *problem, const mp_transfer_plan *plan,
                    mp_tables *out);
/* Copies stored bytes, if they are a whole plan made for this problem. Its tables are unchecked. */
mp_status mp_tables_adopt(mp_arena *arena, const mp_transfer_problem *problem, const void *data,
                          size_t bytes, const mp_transfer_plan **out, mp_error *err);

typedef struct mp_set {
    const int32_t *at;
    int32_t count;
} mp_set;

static inline mp_set mp_tables_set(const mp_tables *tables, int32_t set)
{
    mp_range range = tables->sets.at[set];
    return (mp_set){tables->members.at + range.first, range.count};
}

/* How many members are below `worker`. */
static inline int32_t mp_set_below(mp_set set, int32_t worker)
{
    int32_t low = 0, high = set.count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (set.at[middle] < worker)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline mp_set mp_set_from(mp_set set, int32_t worker)
{
    int32_t below = mp_set_below(set, worker);
    return (mp_set){set.at + below, set.count - below};
}

static inline bool mp_set_has(mp_set set, int32_t worker)
{
    int32_t place = mp_set_below(set, worker);
    return place < set.count && set.at[place] == worker;
}

/* How often the member at `place` stands earlier. */
static inline int32_t mp_set_repeat(mp_set set, int32_t place)
{
    return place && set.at[place - 1] == set.at[place] ? place - mp_set_below(set, set.at[place])
                                                       : 0;
}

/* Writes a cell's start and then its size. */
static inline void mp_cell_box(const mp_tables *tables, const mp_cell *cell, int ndim, int64_t *box)
{
    const int64_t *outer[MP_SIDES];
    for (int side = 0; side < MP_SIDES; side++) {
        int32_t patch = tables->patch_lists.at[cell->patches[side].first];
        outer[side] = tables->numbers.at +
                      (cell->box == MP_COMMON_BOX ? tables->patches.at[patch].box : cell->box);
    }
    const int64_t *a = outer[MP_SOURCE], *b = outer[MP_TARGET];
    for (int dim = 0; dim < ndim; dim++) {
        box[dim] = mp_max(a[dim], b[dim]);
        box[ndim + dim] = mp_min(a[dim] + a[ndim + dim], b[dim] + b[ndim + dim]) - box[dim];
    }
}

static inline mp_cell *mp_bundle_cell(const mp_tables *tables, const mp_bundle *bundle,
                                      int32_t place)
{
    return &tables->cells.at[tables->cell_lists.at[bundle->cells.first + place]];
}

static inline int64_t mp_bundle_bytes(const mp_bundle *bundle)
{
    return bundle->elements * bundle->item_bytes;
}

static inline const mp_stop *mp_route_stops(const mp_tables *tables, int32_t route)
{
    return tables->stops.at + tables->routes.at[route].stops.first;
}

static inline int32_t mp_route_takers(const mp_tables *tables, int32_t route)
{
    const mp_stop *last = mp_route_stops(tables, route) + tables->routes.at[route].stops.count - 1;
    return last->first_taker + tables->sets.at[last->site].count;
}

static inline int32_t mp_stop_gateway(const mp_tables *tables, const mp_stop *stop)
{
    return mp_tables_set(tables, stop->site).at[stop->gateway];
}

#endif

/* The generator's stages. Each fills some of the plan's tables from the earlier ones. */
#ifndef MESHPLAN_TRANSFER_BUILDER_H
#define MESHPLAN_TRANSFER_BUILDER_H

#include "transfer/plan.h"

/* The takers that one stream reaches through the same family of routes. */
typedef struct mp_audience {
    mp_set sites;  /* one for each node */
    bool at_home;  /* the first site is on its senders' node */
    int64_t bytes; /* of all its deliveries */
    mp_range routes;
} mp_audience;

/* A whole bundle, from any of some holders to some of its takers. */
typedef struct mp_delivery {
    int32_t bundle, senders, audience;
    int64_t offset_bytes; /* in its audience's stream */
} mp_delivery;

typedef struct mp_builder {
    mp_arena *arena;
    mp_error *err;
    const mp_transfer_problem *problem;
    mp_tables tables;

    const mp_progress *progress;
    int64_t done, steps, next_report;

    mp_interner sets;
    mp_range *node_of; /* for each worker, the workers of its node */
    mp_interner replications;
    mp_indices replica_sets, first_replica_set;
    mp_indices scratch;

    mp_interner audience_keys;
    MP_LIST(mp_audience) audiences;
    MP_LIST(mp_delivery) deliveries;
    int64_t floor_bytes;
    bool pools_overlap;      /* some worker both sends to other nodes and takes from them */
    int64_t most_deliveries; /* that one worker has a part in */
} mp_builder;

/* Counts work against the limit, and now and then reports progress. */
mp_status mp_builder_spend(mp_builder *b, int64_t steps);

/* The number of the set of these workers, which ascend. */
mp_status mp_builder_set(mp_builder *b, const int32_t *workers, int32_t count, int32_t *set);
/* The same for the workers in `scratch`, in any order. */
mp_status mp_builder_scratch_set(mp_builder *b, int32_t *set);
/* The set's members, in a copy that stays put while more sets are made. */
mp_set mp_builder_members(const mp_builder *b, int32_t set);

static inline int64_t mp_bundle_bytes(const mp_bundle *bundle)
{
    return bundle->elements * bundle->item_bytes;
}

/* Refuses at once what would plainly pass the limit on work. */
mp_status mp_foresee_cells(mp_builder *b);
mp_status mp_list_workers(mp_builder *b);
mp_status mp_list_patches(mp_builder *b, int32_t kind);
/* Cuts a kind, whose patches are the last from `first_patch` on, into cells. */
mp_status mp_cut_cells(mp_builder *b, int32_t kind, int32_t first_patch);
mp_status mp_bundle_cells(mp_builder *b);
mp_status mp_list_deliveries(mp_builder *b);
mp_status mp_find_floor(mp_builder *b);
/* Changes deliveries to suit how busy their senders are. */
mp_status mp_shape_deliveries(mp_builder *b);
mp_status mp_choose_grain(mp_builder *b);
mp_status mp_lay_routes(mp_builder *b);
mp_status mp_deal_lanes(mp_builder *b);
mp_status mp_pace_rounds(mp_builder *b, mp_transfer_cost *cost);
mp_status mp_take_turns(mp_builder *b);

/* The audience of these sites. */
mp_status mp_builder_audience(mp_builder *b, const int32_t *sites, int32_t count, bool at_home,
                              int32_t *audience);

#endif

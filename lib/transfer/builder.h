/* What the generator's stages share while they fill a plan's tables. */
#ifndef MESHPLAN_TRANSFER_BUILDER_H
#define MESHPLAN_TRANSFER_BUILDER_H

#include "transfer/plan.h"

enum { MP_STEPS_PER_WORKER = 16 }; /* to sort one in, or to find it */

/* The takers that one stream reaches through the same family of routes. */
typedef struct mp_audience {
    mp_set sites;   /* one for each node */
    bool at_home;   /* the first site is on its senders' node */
    int32_t outlet; /* if more follow that one, the place in it of the taker that feeds them */
    int64_t bytes;  /* of all its deliveries */
    mp_range routes;
} mp_audience;

/* Bundles that go by the routes of their whole audience, though some of its nodes hold them. */
typedef struct mp_party {
    mp_set homes; /* the sites on those nodes */
    int64_t bytes;
} mp_party;

/* A part of a bundle, from any of some holders to some of its takers. */
typedef struct mp_delivery {
    int32_t bundle, senders, audience;
    int64_t first_byte, bytes; /* in its bundle's stream */
} mp_delivery;

typedef MP_LIST(mp_delivery) mp_deliveries;

typedef struct mp_builder {
    mp_arena *arena;
    mp_error *err;
    const mp_transfer_problem *problem;
    mp_tables tables;

    const mp_progress *progress;
    int64_t done, steps, step_limit, next_report;
    bool too_large; /* failed at a limit that is the same on every machine, as memory is not */

    mp_interner sets;
    mp_range *node_of;            /* for each worker, the workers of its node */
    const int32_t **mesh_workers; /* for each mesh, the worker at each position */
    mp_interner replications;
    mp_indices replica_sets, first_replica_set;
    mp_indices scratch;

    mp_interner audience_keys;
    MP_LIST(mp_audience) audiences;
    MP_LIST(mp_party) parties;
    int32_t *party_of; /* for each bundle, or -1 */
    mp_deliveries deliveries;
    int64_t floor_bytes;
    /* What each worker sends abroad of its own node's data. NULL while routes give all takers equal
     * work. */
    int64_t *sent;
    int32_t routes_in_floor; /* with `sent`: each route carries about this part of the floor */
} mp_builder;

/* Progress is in kinds of tensor, and then stages. */
mp_status mp_builder_report(mp_builder *b);
/* Counts work against the limit, and now and then reports progress. */
mp_status mp_builder_spend(mp_builder *b, int64_t steps);

/* Sorts items by `keys[item]`, or without keys by themselves. No key is negative, and equal ones
 * stay in order. */
mp_status mp_builder_sort(mp_builder *b, const int32_t *keys, int32_t *items, int32_t count);

/* For the ranks of raw pieces; those of meshes are in `mesh_workers`. */
int32_t mp_find_worker(const mp_builder *b, int32_t rank);

/* The number of the set of these workers, which ascend. */
mp_status mp_builder_set(mp_builder *b, const int32_t *workers, int32_t count, int32_t *set);
/* The same for the workers in `scratch`, in any order. */
mp_status mp_builder_scratch_set(mp_builder *b, int32_t *set);
/* The set's members, in a copy that stays put while more sets are made. */
mp_set mp_builder_members(const mp_builder *b, int32_t set);

/* The members on the node of `worker`. */
static inline mp_set mp_set_on_node(const mp_builder *b, mp_set set, int32_t worker)
{
    mp_range node = b->node_of[worker];
    set = mp_set_from(set, node.first);
    return (mp_set){set.at, mp_set_below(set, node.first + node.count)};
}

static inline const mp_party *mp_party_of(const mp_builder *b, int32_t bundle)
{
    return b->party_of[bundle] < 0 ? NULL : &b->parties.at[b->party_of[bundle]];
}

/* The first site of a delivery's audience. */
static inline mp_set mp_delivery_site(const mp_builder *b, const mp_delivery *delivery)
{
    return mp_builder_members(b, b->audiences.at[delivery->audience].sites.at[0]);
}

static inline bool mp_delivery_at_home(const mp_builder *b, const mp_delivery *delivery)
{
    return b->audiences.at[delivery->audience].at_home;
}

/* A delivery at home that is more than a holder's copy to itself. */
static inline bool mp_delivery_to_neighbours(const mp_builder *b, const mp_delivery *delivery)
{
    return mp_delivery_at_home(b, delivery) &&
           mp_delivery_site(b, delivery).at[0] != mp_builder_members(b, delivery->senders).at[0];
}

/* Where the deliveries of the same bundle start. */
static inline const mp_delivery *mp_first_delivery(const mp_builder *b, const mp_delivery *delivery)
{
    while (delivery > b->deliveries.at && delivery[-1].bundle == delivery->bundle)
        delivery--;
    return delivery;
}

/* The number of the audience with these sites, `at_home` and `outlet`. */
mp_status mp_builder_audience(mp_builder *b, mp_audience wanted, int32_t *audience);

/* Adds bytes `first` to `end` of a delivery's bundle, if there are any. */
mp_status mp_deliver_part(mp_builder *b, mp_delivery delivery, int64_t first, int64_t end);
/* Sets each audience's `bytes` from the deliveries. */
void mp_weigh_audiences(mp_builder *b);

/* The stages, in order. */
mp_status mp_list_workers(mp_builder *b);
mp_status mp_cut_cells(mp_builder *b);
mp_status mp_bundle_cells(mp_builder *b);
mp_status mp_list_deliveries(mp_builder *b);
mp_status mp_find_floor(mp_builder *b);
/* Only after a first try. Lets takers on a holder's node pass on what the holders are too busy to
 * send. Sets `sent`, and may raise the floor. */
mp_status mp_choose_outlets(mp_builder *b);
mp_status mp_split_home_deliveries(mp_builder *b);
mp_status mp_choose_grain(mp_builder *b);
mp_status mp_lay_routes(mp_builder *b);
mp_status mp_deal_lanes(mp_builder *b);
mp_status mp_add_shortcuts(mp_builder *b);
/* Leaves the floor out of `cost`. */
mp_status mp_pace_rounds(mp_builder *b, mp_transfer_cost *cost);

/* Appends a kind's patches, sources first. */
mp_status mp_list_patches(mp_builder *b, int32_t kind);
/* Raises the floor to what the workers that send the most cannot leave to the others. */
mp_status mp_tighten_floor(mp_builder *b, const int64_t *sent);
/* `load` is all that each worker sends, and `excess` how much relaying to spare each audience. */
mp_status mp_send_twice(mp_builder *b, int64_t *load, int64_t *excess);
/* Puts new lanes in place of the plan's, which it leaves as they were, if any can take shifts.
 * `mixed` deals each route's lanes out of order, so that no shift gets all the small ones. */
mp_status mp_assign_shifts(mp_builder *b, int64_t busiest_link_bytes, bool mixed);
mp_status mp_take_turns(mp_builder *b);

#endif

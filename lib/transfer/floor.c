/* Finds the floor: what the busiest link must carry, whichever senders and routes are chosen.
 *
 * What a node lacks enters through ranks that take it. What others lack leaves through its *exits*:
 * ranks that hold it, or take it on a holder's node. Only exits and takers can pass it on. So any
 * group of ranks must share all that only its members can carry, and a few likely groups are tried.
 */
#include "transfer/loads.h"

#include <stdlib.h>

static void raise_floor(mp_builder *b, int64_t bytes, int32_t links)
{
    b->floor_bytes = mp_max(b->floor_bytes, mp_ceil_div(bytes, links));
}

/* The unions of sets that overlap. Each shares some bytes among its members' links. */
typedef struct crews {
    int32_t *leader; /* a forest; -1 for a worker in no crew */
    int64_t *bytes;  /* for each worker, to be added up for its crew */
    bool *enlisted;  /* for each set */
} crews;

static mp_status crews_init(mp_builder *b, crews *c)
{
    MP_ALLOC(b->arena, c->leader, b->tables.workers.count, b->err);
    MP_ZEROED(b->arena, c->bytes, b->tables.workers.count, b->err);
    MP_ZEROED(b->arena, c->enlisted, b->tables.sets.count, b->err);
    memset(c->leader, -1, (size_t)b->tables.workers.count * sizeof *c->leader);
    return MP_OK;
}

static int32_t leader_of(crews *c, int32_t worker)
{
    if (c->leader[worker] < 0)
        c->leader[worker] = worker;
    while (c->leader[worker] != worker) {
        c->leader[worker] = c->leader[c->leader[worker]];
        worker = c->leader[worker];
    }
    return worker;
}

/* Puts a set in the crew of `worker`. */
static void enlist(const mp_builder *b, crews *c, int32_t set, int32_t worker)
{
    mp_set members = mp_builder_members(b, set);
    int32_t leader = leader_of(c, worker);
    for (int32_t i = 0; i < (c->enlisted[set] ? 1 : members.count); i++)
        c->leader[leader_of(c, members.at[i])] = leader;
    c->enlisted[set] = true;
}

static mp_status try_crews(mp_builder *b, crews *c)
{
    int32_t *links, workers = b->tables.workers.count;
    int64_t *bytes;
    MP_ZEROED(b->arena, links, workers, b->err);
    MP_ZEROED(b->arena, bytes, workers, b->err);
    for (int32_t worker = 0; worker < workers; worker++) {
        if (c->leader[worker] >= 0) {
            links[leader_of(c, worker)]++;
            bytes[leader_of(c, worker)] += c->bytes[worker];
        }
    }
    for (int32_t worker = 0; worker < workers; worker++)
        if (links[worker])
            raise_floor(b, bytes[worker], links[worker]);
    return MP_OK;
}

/* As sets, the holders first. */
static mp_status list_exits(mp_builder *b, const mp_delivery *abroad, mp_indices *exits)
{
    const mp_party *party = mp_party_of(b, abroad->bundle);
    exits->count = 0;
    MP_PUSH(b->arena, *exits, b->err, abroad->senders);
    if (party)
        MP_APPEND(b->arena, *exits, party->homes.at, party->homes.count, b->err);
    for (const mp_delivery *d = mp_first_delivery(b, abroad); d < abroad; d++)
        if (mp_delivery_to_neighbours(b, d))
            MP_PUSH(b->arena, *exits, b->err, b->audiences.at[d->audience].sites.at[0]);
    return MP_OK;
}

/* Tries each set, for the bytes that it has alone. */
static void try_sets(mp_builder *b, const int64_t *bytes)
{
    for (int32_t set = 0; set < b->tables.sets.count; set++)
        raise_floor(b, bytes[set], b->tables.sets.at[set].count);
}

static mp_status try_senders(mp_builder *b)
{
    crews senders;
    MP_TRY(crews_init(b, &senders));
    mp_indices exits = {0};
    int64_t *unaided;
    MP_ZEROED(b->arena, unaided, b->tables.sets.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        const mp_delivery *abroad = &b->deliveries.at[i];
        if (mp_delivery_at_home(b, abroad))
            continue;
        MP_TRY(list_exits(b, abroad, &exits));
        int32_t first = mp_builder_members(b, abroad->senders).at[0];
        for (int32_t k = 0; k < exits.count; k++)
            enlist(b, &senders, exits.at[k], first);
        senders.bytes[first] += abroad->bytes;
        unaided[abroad->senders] += exits.count == 1 ? abroad->bytes : 0;
    }
    try_sets(b, unaided);
    return try_crews(b, &senders);
}

static mp_status try_takers(mp_builder *b)
{
    crews takers;
    MP_TRY(crews_init(b, &takers));
    int64_t *taken;
    MP_ZEROED(b->arena, taken, b->tables.sets.count, b->err);
    for (int32_t k = 0; k < b->audiences.count; k++) {
        const mp_audience *audience = &b->audiences.at[k];
        for (int32_t i = audience->at_home; i < audience->sites.count; i++)
            taken[audience->sites.at[i]] += audience->bytes;
    }
    for (int32_t k = 0; k < b->parties.count; k++)
        for (int32_t i = 0; i < b->parties.at[k].homes.count; i++)
            taken[b->parties.at[k].homes.at[i]] -= b->parties.at[k].bytes;
    for (int32_t site = 0; site < b->tables.sets.count; site++) {
        int32_t first = mp_builder_members(b, site).at[0];
        if (taken[site])
            enlist(b, &takers, site, first);
        takers.bytes[first] += taken[site];
    }
    try_sets(b, taken);
    return try_crews(b, &takers);
}

mp_status mp_find_floor(mp_builder *b)
{
    MP_TRY(try_senders(b));
    return try_takers(b);
}

static int32_t least_of(const int32_t *values, mp_set indices)
{
    int32_t least = INT32_MAX;
    for (int32_t i = 0; i < indices.count; i++)
        least = (int32_t)mp_min(least, values[indices.at[i]]);
    return least;
}

/* For each set, how many workers send less than any of its members. */
static mp_status place_sets(mp_builder *b, const int64_t *sent, int32_t **place_of_set)
{
    int32_t workers = b->tables.workers.count, *place_of_worker;
    mp_share *order;
    MP_ALLOC(b->arena, order, workers, b->err);
    MP_ALLOC(b->arena, place_of_worker, workers, b->err);
    MP_ALLOC(b->arena, *place_of_set, b->tables.sets.count, b->err);
    for (int32_t worker = 0; worker < workers; worker++)
        order[worker] = (mp_share){.bytes = sent[worker], .worker = worker};
    qsort(order, (size_t)workers, sizeof *order, mp_compare_shares);
    for (int32_t place = 0; place < workers; place++)
        place_of_worker[order[place].worker] = place;
    for (int32_t set = 0; set < b->tables.sets.count; set++)
        (*place_of_set)[set] = least_of(place_of_worker, mp_builder_members(b, set));
    return MP_OK;
}

mp_status mp_tighten_floor(mp_builder *b, const int64_t *sent)
{
    int32_t workers = b->tables.workers.count, *place_of_set, *place_of_audience;
    int64_t *bytes; /* for each place: what no worker before it can send */
    mp_indices exits = {0};
    MP_TRY(place_sets(b, sent, &place_of_set));
    MP_ALLOC(b->arena, place_of_audience, b->audiences.count, b->err);
    MP_ZEROED(b->arena, bytes, workers, b->err);
    for (int32_t k = 0; k < b->audiences.count; k++)
        place_of_audience[k] = least_of(place_of_set, b->audiences.at[k].sites);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        const mp_delivery *abroad = &b->deliveries.at[i];
        if (mp_delivery_at_home(b, abroad))
            continue;
        MP_TRY(list_exits(b, abroad, &exits));
        const mp_party *party = mp_party_of(b, abroad->bundle);
        int32_t nodes =
            b->audiences.at[abroad->audience].sites.count - (party ? party->homes.count : 0);
        int32_t place = least_of(place_of_set, (mp_set){exits.at, exits.count});
        bytes[place] += abroad->bytes;
        bytes[mp_min(place, place_of_audience[abroad->audience])] += abroad->bytes * (nodes - 1);
    }
    int64_t shared = 0;
    for (int32_t place = workers - 1; place >= 0; place--)
        raise_floor(b, shared += bytes[place], workers - place);
    return MP_OK;
}

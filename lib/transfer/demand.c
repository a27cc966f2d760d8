/* What deliveries ask of the links, before any sender is chosen. This gives the floor, and shows
 * which holders have time to serve each taker on their node themselves. */
#include "transfer/builder.h"

enum { ABROAD, AT_HOME, PLACES };

/* Bytes for each set. */
typedef struct demand {
    int64_t *served;        /* by senders, if they serve each taker at home */
    int64_t *taken[PLACES]; /* by a site */
} demand;

static mp_status add_up_demand(mp_builder *b, demand *out)
{
    int64_t *heard;
    MP_ZEROED(b->arena, heard, b->audiences.count, b->err);
    MP_ZEROED(b->arena, out->served, b->tables.sets.count, b->err);
    for (int place = 0; place < PLACES; place++)
        MP_ZEROED(b->arena, out->taken[place], b->tables.sets.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        const mp_delivery *d = &b->deliveries.at[i];
        if (mp_delivery_to_neighbours(b, d))
            out->served[d->senders] += d->bytes * mp_delivery_site(b, d).count;
        else if (mp_delivery_at_home(b, d))
            continue;
        heard[d->audience] += d->bytes;
    }
    for (int32_t k = 0; k < b->audiences.count; k++) {
        const mp_audience *audience = &b->audiences.at[k];
        for (int32_t i = 0; i < audience->sites.count; i++)
            out->taken[i < audience->at_home][audience->sites.at[i]] += heard[k];
    }
    for (int32_t k = 0; k < b->parties.count; k++)
        for (int32_t i = 0; i < b->parties.at[k].homes.count; i++)
            out->taken[ABROAD][b->parties.at[k].homes.at[i]] -= b->parties.at[k].bytes;
    return MP_OK;
}

/* From bytes for each set to bytes for each worker. Members share them, or else each has all. */
static mp_status spread(mp_builder *b, const int64_t *by_set, bool shared, int64_t **by_worker)
{
    MP_ZEROED(b->arena, *by_worker, b->tables.workers.count, b->err);
    for (int32_t set = 0; set < b->tables.sets.count; set++) {
        mp_set members = mp_builder_members(b, set);
        int64_t each = shared ? mp_ceil_div(by_set[set], members.count) : by_set[set];
        for (int32_t i = 0; i < members.count && each; i++)
            (*by_worker)[members.at[i]] += each;
    }
    return MP_OK;
}

static int64_t largest(const int64_t *bytes, int32_t count)
{
    int64_t most = 0;
    for (int32_t i = 0; i < count; i++)
        most = mp_max(most, bytes[i]);
    return most;
}

/* Workers in groups, each of which shares some bytes among its members' links. */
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

static mp_status raise_floor(mp_builder *b, crews *c)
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
            b->floor_bytes = mp_max(b->floor_bytes, mp_ceil_div(bytes[worker], links[worker]));
    return MP_OK;
}

/* What a node lacks enters through ranks that take it. What others lack leaves through ranks that
 * hold it, or take it from a holder on their node. Each such set of ranks bounds the busiest link,
 * and so does each union of sets that overlap. */
mp_status mp_find_floor(mp_builder *b)
{
    const mp_tables *t = &b->tables;
    demand asked;
    crews senders, takers;
    int64_t *unaided;
    MP_TRY(add_up_demand(b, &asked));
    MP_TRY(crews_init(b, &senders));
    MP_TRY(crews_init(b, &takers));
    MP_ZEROED(b->arena, unaided, t->sets.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        mp_delivery *abroad = &b->deliveries.at[i];
        if (mp_delivery_at_home(b, abroad))
            continue;
        int64_t bytes = abroad->bytes, alone = bytes;
        int32_t first = mp_builder_members(b, abroad->senders).at[0];
        enlist(b, &senders, abroad->senders, first);
        senders.bytes[first] += bytes;
        for (const mp_delivery *d = mp_first_delivery(b, abroad); d < abroad; d++) {
            if (mp_delivery_to_neighbours(b, d)) {
                enlist(b, &senders, b->audiences.at[d->audience].sites.at[0], first);
                alone = 0;
            }
        }
        const mp_party *party = mp_party_of(b, abroad->bundle);
        for (int32_t k = 0; party && k < party->homes.count; k++, alone = 0)
            enlist(b, &senders, party->homes.at[k], first);
        unaided[abroad->senders] += alone;
    }
    for (int32_t set = 0; set < t->sets.count; set++) {
        mp_set members = mp_builder_members(b, set);
        int64_t taken = asked.taken[ABROAD][set];
        b->floor_bytes =
            mp_max(b->floor_bytes, mp_ceil_div(mp_max(unaided[set], taken), members.count));
        if (taken)
            enlist(b, &takers, set, members.at[0]);
        takers.bytes[members.at[0]] += taken;
    }
    for (int32_t worker = 0; worker < t->workers.count; worker++)
        b->pools_overlap |= senders.leader[worker] >= 0 && takers.leader[worker] >= 0;
    MP_TRY(raise_floor(b, &senders));
    return raise_floor(b, &takers);
}

/* One delivery for each taker saves the hop through a gateway. */
static mp_status serve_directly(mp_builder *b, mp_delivery delivery)
{
    mp_set takers = mp_delivery_site(b, &delivery);
    for (int32_t i = 0, places, site; i < takers.count; i += places) {
        places = mp_set_below(takers, takers.at[i] + 1) - i;
        MP_TRY(mp_builder_set(b, takers.at + i, places, &site));
        MP_TRY(mp_builder_audience(b, (mp_audience){.sites = {&site, 1}, .at_home = true},
                                   &delivery.audience));
        MP_PUSH(b->arena, b->deliveries, b->err, delivery);
    }
    return MP_OK;
}

static mp_status count_deliveries(mp_builder *b)
{
    int64_t *heard, *by_set, *by_worker;
    MP_ZEROED(b->arena, heard, b->audiences.count, b->err);
    MP_ZEROED(b->arena, by_set, b->tables.sets.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        heard[b->deliveries.at[i].audience]++;
        by_set[b->deliveries.at[i].senders]++;
    }
    for (int32_t k = 0; k < b->audiences.count; k++)
        for (int32_t i = 0; i < b->audiences.at[k].sites.count; i++)
            by_set[b->audiences.at[k].sites.at[i]] += heard[k];
    MP_TRY(spread(b, by_set, false, &by_worker));
    b->most_deliveries = largest(by_worker, b->tables.workers.count);
    return MP_OK;
}

/* For each set, whether a member would send clearly more inside its node than any rank takes. */
static mp_status find_crowded(mp_builder *b, bool **crowded)
{
    demand asked;
    int64_t *served, *taken;
    MP_TRY(add_up_demand(b, &asked));
    MP_TRY(spread(b, asked.served, true, &served));
    MP_TRY(spread(b, asked.taken[AT_HOME], false, &taken));
    int64_t most = largest(taken, b->tables.workers.count);
    MP_ZEROED(b->arena, *crowded, b->tables.sets.count, b->err);
    for (int32_t set = 0; set < b->tables.sets.count; set++) {
        mp_set members = mp_builder_members(b, set);
        for (int32_t i = 0; i < members.count; i++)
            (*crowded)[set] |= served[members.at[i]] > most + most / 8;
    }
    return MP_OK;
}

mp_status mp_split_home_deliveries(mp_builder *b)
{
    bool *crowded;
    MP_TRY(find_crowded(b, &crowded));
    mp_deliveries listed = b->deliveries;
    b->deliveries = (mp_deliveries){0};
    MP_RESERVE(b->arena, b->deliveries, listed.count, b->err);
    for (int32_t i = 0; i < listed.count; i++) {
        mp_delivery d = listed.at[i];
        if (mp_delivery_at_home(b, &d) && b->audiences.at[d.audience].sites.count == 1 &&
            !crowded[d.senders])
            MP_TRY(serve_directly(b, d));
        else
            MP_PUSH(b->arena, b->deliveries, b->err, d);
    }
    mp_weigh_audiences(b);
    return count_deliveries(b);
}

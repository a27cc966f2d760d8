/* Chooses senders. The deliveries that share a set of senders lie end to end and are cut among
 * them so that their loads come out level; a lane is what lies between two such cuts, or those
 * between routes. */
#include "transfer/loads.h"
#include "transfer/stream.h"

enum {
    STEPS_PER_LANE = 16,
    /* A party of more than this part of its audience is cut among all the routes on its own, so
     * that its homes are spared alike on each. */
    SPREAD_SHARE = 256,
};

/* Deliveries end to end, which are cut evenly among an audience's routes. */
typedef struct spread {
    int64_t bytes;
    int32_t first_route; /* cuts round down, so parties start at different ones */
} spread;

/* The route that takes the next lanes of a stripe. When the caps are tight, it is followed by a
 * twin with the same stops, whose hops can take other turns. */
typedef struct stripe {
    int64_t slack_bytes;
    int32_t route;
} stripe;

typedef struct dealer {
    mp_builder *b;
    int64_t *load[2]; /* what each worker sends to other nodes, and inside its own */
    stripe *stripes;  /* for each route first laid */
    mp_share *senders;
    spread *spreads;       /* for each audience, and then each party */
    int64_t *offset_bytes; /* of each delivery in its spread */
} dealer;

/* Loads each gateway with what it passes on. */
static void load_gateways(dealer *d, int32_t route, int64_t bytes)
{
    const mp_tables *t = &d->b->tables;
    const mp_stop *stops = mp_route_stops(t, route);
    for (int32_t i = 0; i < t->routes.at[route].stops.count; i++) {
        d->load[true][mp_stop_gateway(t, &stops[i])] +=
            bytes * (t->sets.at[stops[i].site].count - 1);
        if (i > 0)
            d->load[false][mp_stop_gateway(t, &stops[stops[i].parent])] += bytes;
    }
}

static void open_stripes(dealer *d, const mp_audience *audience)
{
    for (int32_t i = 0; i < audience->routes.count; i++) {
        int32_t route = audience->routes.first + i;
        d->stripes[route] = (stripe){.route = route};
        load_gateways(d, route, audience->bytes / audience->routes.count);
    }
}

static spread *spread_of(const dealer *d, const mp_delivery *delivery)
{
    const mp_builder *b = d->b;
    const mp_party *party = mp_party_of(b, delivery->bundle);
    if (party && party->bytes > b->audiences.at[delivery->audience].bytes / SPREAD_SHARE)
        return &d->spreads[b->audiences.count + b->party_of[delivery->bundle]];
    return &d->spreads[delivery->audience];
}

static mp_status lay_spreads(dealer *d)
{
    mp_builder *b = d->b;
    int32_t *started; /* for each audience, how many of its spreads */
    MP_ZEROED(b->arena, started, b->audiences.count, b->err);
    MP_ZEROED(b->arena, d->spreads, b->audiences.count + b->parties.count, b->err);
    MP_ALLOC(b->arena, d->offset_bytes, b->deliveries.count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        const mp_delivery *delivery = &b->deliveries.at[i];
        spread *s = spread_of(d, delivery);
        if (!s->bytes)
            s->first_route = started[delivery->audience]++;
        d->offset_bytes[i] = s->bytes;
        s->bytes += delivery->bytes;
    }
    return MP_OK;
}

static mp_status add_lane(dealer *d, mp_lane lane, stripe *along)
{
    mp_builder *b = d->b;
    mp_tables *t = &b->tables;
    const mp_bundle *bundle = &t->bundles.at[lane.bundle];
    int64_t slack_bytes = bundle->unit * bundle->item_bytes;
    if (along->slack_bytes && along->slack_bytes + slack_bytes > b->problem->round_bytes / 2) {
        MP_PUSH(b->arena, t->routes, b->err, t->routes.at[along->route]);
        along->route = t->routes.count - 1;
        along->slack_bytes = 0;
    }
    along->slack_bytes += slack_bytes;
    lane.route = along->route;
    MP_PUSH(b->arena, t->lanes, b->err, lane);
    return mp_builder_spend(b, STEPS_PER_LANE);
}

/* Deals a delivery to the senders from `*next` on, using up their shares. */
static mp_status deal(dealer *d, int32_t number, mp_share **next)
{
    const mp_tables *t = &d->b->tables;
    const mp_delivery *delivery = &d->b->deliveries.at[number];
    const mp_bundle *bundle = &t->bundles.at[delivery->bundle];
    const spread *whole = spread_of(d, delivery);
    mp_range routes = d->b->audiences.at[delivery->audience].routes;
    int64_t offset = d->offset_bytes[number];
    int32_t part = (int32_t)(offset / (whole->bytes / routes.count + 1));
    mp_lane lane = {.bundle = delivery->bundle,
                    .shift = {0, 1},
                    .end = mp_stream_snap(t, bundle, delivery->first_byte / bundle->item_bytes)};
    for (int64_t at = 0, bytes = delivery->bytes; at < bytes;) {
        int64_t stripe_end;
        while ((stripe_end = mp_fraction(whole->bytes, part + 1, routes.count) - offset) <= at)
            part++;
        while (!(*next)->bytes)
            ++*next;
        int64_t step = mp_min(mp_min(bytes, stripe_end) - at, (*next)->bytes);
        at += step;
        (*next)->bytes -= step;
        lane.begin = lane.end;
        lane.end = mp_stream_snap(t, bundle, (delivery->first_byte + at) / bundle->item_bytes);
        lane.sender = (*next)->worker;
        if (lane.begin < lane.end)
            MP_TRY(add_lane(
                d, lane, &d->stripes[routes.first + (whole->first_route + part) % routes.count]));
    }
    return MP_OK;
}

static mp_status deal_pool(dealer *d, const int32_t *deliveries, int32_t count)
{
    mp_builder *b = d->b;
    const mp_delivery *all = b->deliveries.at, *first = &all[deliveries[0]];
    int64_t bytes = 0;
    for (int32_t i = 0; i < count; i++)
        bytes += all[deliveries[i]].bytes;
    mp_set holders = mp_builder_members(b, first->senders);
    int32_t senders = 0;
    for (int32_t i = 0; i < holders.count; i++)
        if (!mp_set_repeat(holders, i))
            d->senders[senders++] = (mp_share){.worker = holders.at[i]};
    bool at_home = mp_delivery_at_home(b, first);
    mp_level(b, d->load[at_home], at_home, bytes, d->senders, senders);
    mp_share *next = d->senders;
    for (int32_t i = 0; i < count; i++)
        MP_TRY(deal(d, deliveries[i], &next));
    return MP_OK;
}

/* Small sets of senders go first, having the least choice; larger ones then fill the gaps. */
static mp_status deal_pools(dealer *d)
{
    mp_builder *b = d->b;
    int32_t set_count = b->tables.sets.count, *pool_of, *size_of;
    MP_ALLOC(b->arena, pool_of, b->deliveries.count, b->err);
    MP_ALLOC(b->arena, size_of, set_count, b->err);
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        const mp_delivery *delivery = &b->deliveries.at[i];
        pool_of[i] = 2 * delivery->senders + b->audiences.at[delivery->audience].at_home;
    }
    for (int32_t set = 0; set < set_count; set++)
        size_of[set] = (int32_t)mp_min(b->tables.sets.at[set].count, b->tables.workers.count);
    mp_buckets pools, sets;
    MP_TRY(mp_buckets_build(b->arena, pool_of, b->deliveries.count, 2 * set_count, &pools, b->err));
    MP_TRY(
        mp_buckets_build(b->arena, size_of, set_count, b->tables.workers.count + 1, &sets, b->err));
    for (int32_t i = 0; i < 2 * set_count; i++) {
        const int32_t *pool = pools.starts + 2 * sets.order[i / 2] + i % 2;
        if (pool[0] < pool[1])
            MP_TRY(deal_pool(d, pools.order + pool[0], pool[1] - pool[0]));
    }
    return MP_OK;
}

mp_status mp_deal_lanes(mp_builder *b)
{
    dealer d = {.b = b};
    int32_t workers = b->tables.workers.count;
    MP_ZEROED(b->arena, d.load[false], workers, b->err);
    MP_ZEROED(b->arena, d.load[true], workers, b->err);
    MP_ZEROED(b->arena, d.senders, workers, b->err);
    MP_RESERVE(b->arena, b->tables.lanes,
               (int64_t)b->deliveries.count + b->tables.routes.count + workers, b->err);
    MP_ALLOC(b->arena, d.stripes, b->tables.routes.count, b->err);
    for (int32_t k = 0; k < b->audiences.count; k++)
        open_stripes(&d, &b->audiences.at[k]);
    MP_TRY(lay_spreads(&d));
    return deal_pools(&d);
}

/* Chooses senders. The deliveries that share a set of senders lie end to end and are cut among
 * them so that their loads come out level; a lane is what lies between two such cuts, or those
 * between routes. */
#include "transfer/builder.h"
#include "transfer/stream.h"

enum { STEPS_PER_LANE = 16 };

/* The route that takes the next lanes of a stripe. When the caps are tight, it is followed by a
 * twin with the same stops, whose hops can take other turns. */
typedef struct stripe {
    int64_t end_bytes; /* in its audience's stream */
    int64_t slack_bytes;
    int32_t route;
} stripe;

typedef struct dealer {
    mp_builder *b;
    int64_t *load[2]; /* what each worker sends to other nodes, and inside its own */
    stripe *stripes;  /* for each route first laid */
    mp_share *senders;
} dealer;

/* Loads each gateway with what it passes on. */
static void load_gateways(dealer *d, const mp_route *route, int64_t bytes)
{
    const mp_tables *t = &d->b->tables;
    const mp_stop *stops = t->stops.at + route->stops.first;
    for (int32_t i = 0; i < route->stops.count; i++) {
        d->load[true][mp_stop_gateway(t, &stops[i])] +=
            bytes * (t->sets.at[stops[i].site].count - 1);
        if (i > 0)
            d->load[false][mp_stop_gateway(t, &stops[stops[i].parent])] += bytes;
    }
}

static void cut_stripes(dealer *d, const mp_audience *audience)
{
    int64_t begin = 0;
    for (int32_t i = 0; i < audience->routes.count; i++) {
        int32_t route = audience->routes.first + i;
        int64_t end = mp_fraction(audience->bytes, i + 1, audience->routes.count);
        d->stripes[route] = (stripe){.end_bytes = end, .route = route};
        load_gateways(d, &d->b->tables.routes.at[route], end - begin);
        begin = end;
    }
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
static mp_status deal(dealer *d, const mp_delivery *delivery, mp_share **next)
{
    const mp_tables *t = &d->b->tables;
    const mp_bundle *bundle = &t->bundles.at[delivery->bundle];
    stripe *along = d->stripes + d->b->audiences.at[delivery->audience].routes.first;
    mp_lane lane = {.bundle = delivery->bundle,
                    .shift = {0, 1},
                    .end = mp_stream_snap(t, bundle, delivery->first_byte / bundle->item_bytes)};
    for (int64_t at = 0, bytes = delivery->bytes; at < bytes;) {
        while (along->end_bytes <= delivery->offset_bytes + at)
            along++;
        while (!(*next)->bytes)
            ++*next;
        int64_t stripe_end = along->end_bytes - delivery->offset_bytes;
        int64_t step = mp_min(mp_min(bytes, stripe_end) - at, (*next)->bytes);
        at += step;
        (*next)->bytes -= step;
        lane.begin = lane.end;
        lane.end = mp_stream_snap(t, bundle, (delivery->first_byte + at) / bundle->item_bytes);
        lane.sender = (*next)->worker;
        if (lane.begin < lane.end)
            MP_TRY(add_lane(d, lane, along));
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
        MP_TRY(deal(d, &all[deliveries[i]], &next));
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
        cut_stripes(&d, &b->audiences.at[k]);
    return deal_pools(&d);
}

/* Lays an audience's routes, among which its stream is cut evenly.
 *
 * Each route is a binary tree over the nodes. Half of the trees start halfway round the list of
 * nodes, so a node that passes data on to two others in one half is a leaf in the other: no node
 * sends more than it takes, as in a chain, but the depth is only the logarithm. Within each half,
 * the ranks of a node take turns as its gateway.
 *
 * When loads are weighed there are more routes, each with a small part of the floor. A node's
 * gateway is then the taker that has taken the least, and those that have sent the most are the
 * leaves. */
#include "transfer/loads.h"

#include <stdlib.h>

enum { MOST_STRIPES = 8, STEPS_PER_STOP = 4 };
/* Weighed routes are coarser than was asked for where they would be more than this. */
enum { MOST_ROUTES_INTO_SITE = 1024, MOST_WEIGHED_STOPS = 1 << 19 };
/* Early weighed routes know nothing of later ones. So all are laid again if there is time, until no
 * load passes the floor by more than a small part of it. */
enum { MOST_REVISIONS = 4, STOPS_FOR_REVISIONS = 1 << 17, SETTLED_SHARE = 100 };

typedef struct router {
    mp_builder *b;
    mp_share *gateways; /* of the route being laid, in its order, each tagged with its site */
    int32_t rotation;
    int64_t *sent, *taken; /* by each worker between nodes, if loads are weighed */
} router;

/* A count that every site's size divides, if there is a small one. Or else one with which every
 * taker has a stripe, and none has a larger share than those of the smallest site must. */
static int32_t count_stripes(const mp_builder *b, mp_set sites)
{
    int64_t multiple = 1, smallest = INT32_MAX, largest = 1;
    for (int32_t i = 0; i < sites.count; i++) {
        int32_t size = b->tables.sets.at[sites.at[i]].count;
        multiple = mp_lcm(multiple, size);
        smallest = mp_min(smallest, size);
        largest = mp_max(largest, size);
    }
    int64_t stripes = smallest;
    while (stripes < largest)
        stripes += smallest;
    return (int32_t)(multiple <= MOST_STRIPES ? multiple : stripes);
}

static int32_t count_trees(const mp_audience *audience)
{
    return audience->sites.count > 1 ? 2 : 1;
}

static mp_status add_route(mp_builder *b, const mp_audience *audience)
{
    mp_tables *t = &b->tables;
    MP_PUSH(b->arena, t->routes, b->err,
            (mp_route){.stops = {t->stops.count, audience->sites.count}});
    MP_RESERVE(b->arena, t->stops, audience->sites.count, b->err);
    t->stops.count += audience->sites.count;
    return MP_OK;
}

/* Writes the gateways into a route. */
static mp_status write_stops(const router *r, const mp_audience *audience, int32_t route)
{
    mp_builder *b = r->b;
    mp_tables *t = &b->tables;
    int32_t count = audience->sites.count, home = audience->at_home;
    mp_stop *stops = t->stops.at + t->routes.at[route].stops.first;
    for (int32_t i = 0, takers = 0; i < count; i++) {
        /* A stop at home stands above the tree. */
        int32_t parent = i <= home ? i - 1 : home + (i - home - 1) / 2, site = r->gateways[i].tag;
        stops[i] = (mp_stop){.site = site,
                             .gateway = mp_set_below(mp_tables_set(t, site), r->gateways[i].worker),
                             .parent = parent,
                             .depth = parent < 0 ? 0 : stops[parent].depth + 1,
                             .first_taker = takers};
        takers += t->sets.at[site].count;
    }
    return mp_builder_spend(b, STEPS_PER_STOP * (int64_t)count);
}

static int32_t count_even_routes(const mp_builder *b, const mp_audience *audience)
{
    int32_t all = count_trees(audience) * count_stripes(b, audience->sites);
    return (int32_t)mp_min(all, mp_ceil_div(audience->bytes, b->tables.pacing.grain_bytes));
}

static mp_status lay_even_routes(router *r, const mp_audience *audience)
{
    mp_builder *b = r->b;
    int32_t stripes = count_stripes(b, audience->sites), nodes = audience->sites.count;
    int32_t trees = count_trees(audience), all = trees * stripes;
    int32_t used = count_even_routes(b, audience);
    /* A stream too short for all its routes takes a few, and the next one takes others. */
    int32_t first = used < all ? r->rotation : 0;
    r->rotation += used < all ? used : 0;
    for (int32_t route = first; route < first + used; route++) {
        int32_t root = route % all / stripes * nodes / trees;
        for (int32_t i = 0; i < nodes; i++) {
            int32_t site = audience->sites.at[(root + i) % nodes];
            mp_set takers = mp_tables_set(&b->tables, site);
            r->gateways[i] =
                (mp_share){.worker = takers.at[mp_fraction(takers.count, route % stripes, stripes)],
                           .tag = site};
        }
        MP_TRY(add_route(b, audience));
        MP_TRY(write_stops(r, audience, b->tables.routes.count - 1));
    }
    return MP_OK;
}

/* Adds an even share of `bytes` to what each taker abroad takes. */
static void expect_even_shares(const router *r, const mp_audience *audience, int64_t bytes)
{
    for (int32_t i = audience->at_home; i < audience->sites.count; i++) {
        mp_set takers = mp_builder_members(r->b, audience->sites.at[i]);
        for (int32_t k = 0; k < takers.count; k++)
            r->taken[takers.at[k]] += bytes / takers.count;
    }
}

/* Adds `bytes` to the loads along a route. What leaves home is in them from the start. */
static void load_route(const router *r, const mp_audience *audience, int32_t route, int64_t bytes)
{
    const mp_tables *t = &r->b->tables;
    const mp_stop *stops = mp_route_stops(t, route);
    for (int32_t i = audience->at_home; i < audience->sites.count; i++) {
        r->taken[mp_stop_gateway(t, &stops[i])] += bytes;
        if (i > audience->at_home)
            r->sent[mp_stop_gateway(t, &stops[stops[i].parent])] += bytes;
    }
}

static mp_status weigh_route(const router *r, const mp_audience *audience, int32_t route,
                             int64_t bytes)
{
    mp_builder *b = r->b;
    int32_t count = audience->sites.count, home = audience->at_home;
    for (int32_t i = 0; i < count; i++) {
        mp_set takers = mp_builder_members(b, audience->sites.at[i]);
        /* Nodes break ties differently, lest all of a route's gateways be the busy first ranks. */
        int32_t gateway = takers.at[i < home ? audience->outlet : i % takers.count];
        for (int32_t k = 0; k < takers.count && i >= home; k++)
            if (r->taken[takers.at[k]] < r->taken[gateway])
                gateway = takers.at[k];
        MP_TRY(mp_builder_spend(b, takers.count));
        r->gateways[i] = (mp_share){r->sent[gateway], gateway, audience->sites.at[i]};
    }
    qsort(r->gateways + home, (size_t)(count - home), sizeof *r->gateways, mp_compare_shares);
    MP_TRY(write_stops(r, audience, route));
    load_route(r, audience, route, bytes);
    return MP_OK;
}

static bool is_weighed(const mp_builder *b, const mp_audience *audience)
{
    return b->sent && audience->sites.count > audience->at_home;
}

static mp_status revise_routes(const router *r, const mp_audience *audience)
{
    for (int32_t i = 0; i < audience->routes.count; i++) {
        int64_t bytes = audience->bytes / audience->routes.count;
        load_route(r, audience, audience->routes.first + i, -bytes);
        MP_TRY(weigh_route(r, audience, audience->routes.first + i, bytes));
    }
    return MP_OK;
}

static mp_status revise_all_routes(const router *r)
{
    const mp_builder *b = r->b;
    int64_t revisions = mp_min(MOST_REVISIONS, STOPS_FOR_REVISIONS / (1 + b->tables.stops.count));
    for (; revisions; revisions--) {
        int64_t busiest = mp_max(mp_largest_load(b, r->sent), mp_largest_load(b, r->taken));
        if (busiest <= b->floor_bytes + b->floor_bytes / SETTLED_SHARE)
            break;
        for (int32_t k = 0; k < b->audiences.count; k++)
            if (is_weighed(b, &b->audiences.at[k]))
                MP_TRY(revise_routes(r, &b->audiences.at[k]));
    }
    return MP_OK;
}

static mp_status lay_weighed_routes(const router *r, const mp_audience *audience)
{
    mp_builder *b = r->b;
    int64_t parts =
        mp_min(b->routes_in_floor, mp_ceil_div(MOST_WEIGHED_STOPS, b->tables.workers.count));
    for (int32_t i = 0; i < audience->sites.count; i++) {
        int32_t takers = b->tables.sets.at[audience->sites.at[i]].count;
        parts = mp_min(parts, mp_ceil_div(MOST_ROUTES_INTO_SITE, takers));
    }
    int64_t part = mp_max(b->floor_bytes / parts, b->tables.pacing.grain_bytes);
    int64_t count = mp_ceil_div(audience->bytes, part);
    expect_even_shares(r, audience, -audience->bytes);
    for (int64_t route = 0; route < count; route++) {
        MP_TRY(add_route(b, audience));
        MP_TRY(weigh_route(r, audience, b->tables.routes.count - 1, audience->bytes / count));
    }
    return MP_OK;
}

mp_status mp_lay_routes(mp_builder *b)
{
    router r = {.b = b};
    mp_audience *audiences = b->audiences.at;
    MP_ALLOC(b->arena, r.gateways, b->tables.workers.count, b->err);
    MP_ZEROED(b->arena, r.taken, b->tables.workers.count, b->err);
    MP_ALLOC(b->arena, r.sent, b->tables.workers.count, b->err);
    if (b->sent)
        memcpy(r.sent, b->sent, (size_t)b->tables.workers.count * sizeof *r.sent);
    int64_t stops = 0;
    for (int32_t k = 0; k < b->audiences.count; k++) {
        if (b->sent)
            expect_even_shares(&r, &audiences[k], audiences[k].bytes);
        else
            stops += (int64_t)count_even_routes(b, &audiences[k]) * audiences[k].sites.count;
    }
    if (stops * STEPS_PER_STOP > b->step_limit)
        return mp_builder_spend(b, stops * STEPS_PER_STOP);
    MP_RESERVE(b->arena, b->tables.stops, stops, b->err);
    for (int32_t k = 0; k < b->audiences.count; k++) {
        int32_t first = b->tables.routes.count;
        if (is_weighed(b, &audiences[k]))
            MP_TRY(lay_weighed_routes(&r, &audiences[k]));
        else
            MP_TRY(lay_even_routes(&r, &audiences[k]));
        audiences[k].routes = (mp_range){first, b->tables.routes.count - first};
    }
    return b->sent ? revise_all_routes(&r) : MP_OK;
}

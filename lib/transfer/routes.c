/* Lays an audience's routes, among which its stream is cut evenly.
 *
 * Each route is a binary tree over the nodes. Half of the trees start halfway round the list of
 * nodes, so a node that passes data on to two others in one half is a leaf in the other: no node
 * sends more than it takes, as in a chain, but the depth is only the logarithm. Within each half,
 * the ranks of a node take turns as its gateway. */
#include "transfer/builder.h"

enum { MOST_STRIPES = 64, MOST_TREES = 16, STEPS_PER_STOP = 4 };

/* A count that every site's size divides, if there is a small one. */
static int32_t count_stripes(const mp_builder *b, mp_set sites)
{
    int64_t multiple = 1, largest = 1;
    for (int32_t i = 0; i < sites.count; i++) {
        int32_t size = b->tables.sets.at[sites.at[i]].count;
        multiple = mp_lcm(multiple, size);
        largest = mp_max(largest, size);
    }
    return (int32_t)(multiple <= MOST_STRIPES ? multiple : mp_max(largest, MOST_STRIPES));
}

/* With a tree that starts at each of n nodes, all pass on only (n - 1) / n of what they take. That
 * is worth the routes when they have data of their own to send as well. */
static int32_t count_trees(const mp_builder *b, int32_t nodes)
{
    return nodes <= (b->pools_overlap ? MOST_TREES : 2) ? (int32_t)mp_max(nodes, 1) : 2;
}

static mp_status lay_route(mp_builder *b, const mp_audience *audience, int32_t stripe, int32_t root)
{
    mp_tables *t = &b->tables;
    int32_t count = audience->sites.count, home = audience->at_home;
    MP_PUSH(b->arena, t->routes, b->err, (mp_route){.stops = {t->stops.count, count}});
    MP_RESERVE(b->arena, t->stops, count, b->err);
    mp_stop *stops = t->stops.at + t->stops.count;
    t->stops.count += count;
    for (int32_t i = 0; i < count; i++) {
        /* A stop at home stands above the tree. */
        int32_t site = audience->sites.at[i < home ? i : home + (root + i - home) % (count - home)];
        int32_t parent = i <= home ? i - 1 : home + (i - home - 1) / 2;
        stops[i] = (mp_stop){.site = site,
                             .gateway = stripe % t->sets.at[site].count,
                             .parent = parent,
                             .depth = parent < 0 ? 0 : stops[parent].depth + 1};
    }
    return mp_builder_spend(b, STEPS_PER_STOP * (int64_t)count);
}

mp_status mp_lay_routes(mp_builder *b)
{
    mp_tables *t = &b->tables;
    for (int32_t i = 0; i < b->deliveries.count; i++) {
        mp_delivery *delivery = &b->deliveries.at[i];
        mp_audience *audience = &b->audiences.at[delivery->audience];
        delivery->offset_bytes = audience->bytes;
        audience->bytes += mp_bundle_bytes(&t->bundles.at[delivery->bundle]);
    }
    /* A stream too short for all its routes takes a few, and the next one takes others. */
    int32_t rotation = 0;
    for (int32_t k = 0; k < b->audiences.count; k++) {
        mp_audience *audience = &b->audiences.at[k];
        int32_t stripes = count_stripes(b, audience->sites);
        int32_t nodes = audience->sites.count - audience->at_home, trees = count_trees(b, nodes);
        int32_t all = trees * stripes;
        int32_t used = (int32_t)mp_min(all, mp_ceil_div(audience->bytes, t->pacing.grain_bytes));
        int32_t first = used < all ? rotation : 0;
        audience->routes = (mp_range){t->routes.count, used};
        for (int32_t i = first; i < first + used; i++)
            MP_TRY(lay_route(b, audience, i % stripes, i % all / stripes * nodes / trees));
        if (used < all)
            rotation += used;
    }
    return MP_OK;
}

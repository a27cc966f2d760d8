/* Keeps a party's data off the links into the nodes that hold it. There a holder feeds the gateway,
 * which passes the data on as it does all other, and takers that are holders serve themselves. */
#include "transfer/builder.h"
#include "transfer/hops.h"

#include <stdlib.h>

enum { STEPS_PER_SHORTCUT = 4 };

static mp_status add_at_stop(mp_builder *b, mp_lane *lane, int32_t number)
{
    mp_tables *t = &b->tables;
    const mp_stop *stop = mp_route_stops(t, lane->route) + number;
    mp_set site = mp_tables_set(t, stop->site);
    mp_set holders =
        mp_set_on_node(b, mp_tables_set(t, t->bundles.at[lane->bundle].holders), site.at[0]);
    /* Gateways that hold nothing are fed by different holders. */
    mp_range node = b->node_of[site.at[0]];
    int32_t feeder =
        holders.at[mp_fraction(holders.count, site.at[stop->gateway] - node.first, node.count)];
    for (int32_t place = 0; place < site.count; place++) {
        bool holds = mp_set_has(holders, site.at[place]), gateway = place == stop->gateway;
        int32_t sender = holds ? site.at[place] : feeder;
        if (gateway && number == 0)
            lane->sender = sender;
        else if (gateway || holds)
            MP_PUSH(b->arena, t->shortcuts, b->err,
                    (mp_shortcut){
                        .taker = stop->first_taker + place, .stop = number, .sender = sender});
    }
    return mp_builder_spend(b, STEPS_PER_SHORTCUT + site.count);
}

static mp_status add_to_lane(mp_builder *b, mp_lane *lane, mp_set homes,
                             const int32_t *stop_of_site)
{
    mp_tables *t = &b->tables;
    int32_t first = t->shortcuts.count;
    for (int32_t i = 0; i < homes.count; i++)
        MP_TRY(add_at_stop(b, lane, stop_of_site[homes.at[i]]));
    lane->shortcuts = (mp_range){first, t->shortcuts.count - first};
    if (lane->shortcuts.count > 1)
        qsort(t->shortcuts.at + first, (size_t)lane->shortcuts.count, sizeof(mp_shortcut),
              mp_compare_shortcuts);
    return MP_OK;
}

mp_status mp_add_shortcuts(mp_builder *b)
{
    mp_tables *t = &b->tables;
    if (!b->parties.count)
        return MP_OK;
    mp_buckets lanes;
    int32_t *stop_of_site;
    MP_TRY(mp_lanes_by_route(b->arena, t, &lanes, b->err));
    MP_ALLOC(b->arena, stop_of_site, t->sets.count, b->err);
    MP_RESERVE(b->arena, t->shortcuts, t->lanes.count, b->err);
    for (int32_t route = 0; route < t->routes.count; route++) {
        for (int32_t i = 0; i < t->routes.at[route].stops.count; i++)
            stop_of_site[mp_route_stops(t, route)[i].site] = i;
        for (int32_t i = lanes.starts[route]; i < lanes.starts[route + 1]; i++) {
            mp_lane *lane = &t->lanes.at[lanes.order[i]];
            const mp_party *party = mp_party_of(b, lane->bundle);
            if (party)
                MP_TRY(add_to_lane(b, lane, party->homes, stop_of_site));
        }
    }
    return MP_OK;
}

#include "transfer/check/checker.h"
#include "transfer/stream.h"

static mp_status check_routes(checker *c, weight *reached)
{
    const mp_tables *t = &c->t;
    for (int32_t k = 0; k < t->routes.count; k++) {
        const mp_route *route = &t->routes.at[k];
        REQUIRE(route->stops.count && fits(route->stops, t->stops.count), "a route has no stops");
        const mp_stop *stops = t->stops.at + route->stops.first;
        int64_t takers = 0;
        for (int32_t i = 0; i < route->stops.count; i++) {
            const mp_stop *stop = &stops[i];
            REQUIRE(within(stop->site, t->sets.count) &&
                        within(stop->gateway, t->sets.at[stop->site].count),
                    "a stop has no gateway");
            REQUIRE(i ? within(stop->parent, i) && stop->depth == stops[stop->parent].depth + 1 &&
                            stop->depth < MP_MAX_ROUTE_DEPTH
                      : stop->depth == 0,
                    "a relay runs before its data");
            REQUIRE(stop->first_taker == takers, "a route misnumbers its takers");
            takers += t->sets.at[stop->site].count;
            reached[k] = plus(reached[k], c->places[stop->site]);
        }
        MP_TRY(spend(c, takers));
        REQUIRE(t->pacing.turns == 1
                    ? route->first_turn == 0
                    : fits((mp_range){route->first_turn, (int32_t)takers}, t->turns.count),
                "a route has no turns");
    }
    for (int32_t i = 0; i < t->turns.count; i++)
        REQUIRE(within(t->turns.at[i], t->pacing.turns), "a hop has no turn");
    return MP_OK;
}

/* A shortcut stands in for one relay, so it leaves the count of arrivals as it is. */
static mp_status check_shortcuts(checker *c, const mp_lane *lane)
{
    const mp_tables *t = &c->t;
    const mp_stop *stops = mp_route_stops(t, lane->route);
    REQUIRE(fits(lane->shortcuts, t->shortcuts.count), "a lane's shortcuts are malformed");
    MP_TRY(spend(c, lane->shortcuts.count));
    for (int32_t i = 0; i < lane->shortcuts.count; i++) {
        const mp_shortcut *s = &t->shortcuts.at[lane->shortcuts.first + i];
        REQUIRE(within(s->stop, t->routes.at[lane->route].stops.count) &&
                    within((int64_t)s->taker - stops[s->stop].first_taker,
                           t->sets.at[stops[s->stop].site].count) &&
                    s->taker != stops->gateway && (!i || s[-1].taker < s->taker) &&
                    within(s->turn, t->pacing.turns),
                "a shortcut replaces no relay");
        REQUIRE(mp_set_has(mp_tables_set(t, t->bundles.at[lane->bundle].holders), s->sender),
                "a sender lacks its data");
    }
    return MP_OK;
}

static mp_status check_lanes(checker *c, const weight *reached)
{
    const mp_tables *t = &c->t;
    weight *delivered; /* for each bundle, positions times places */
    MP_ZEROED(c->arena, delivered, t->bundles.count, c->err);
    for (const mp_lane *lane = t->lanes.at; lane < t->lanes.at + t->lanes.count; lane++) {
        REQUIRE(within(lane->bundle, t->bundles.count) && within(lane->route, t->routes.count) &&
                    within(lane->turn, t->pacing.turns) && lane->shift.count &&
                    fits(lane->shift, t->pacing.slices),
                "a lane is malformed");
        const mp_bundle *bundle = &t->bundles.at[lane->bundle];
        REQUIRE(within(lane->begin, lane->end) && lane->end <= bundle->elements &&
                    mp_stream_snap(t, bundle, lane->begin) == lane->begin &&
                    mp_stream_snap(t, bundle, lane->end) == lane->end,
                "a lane does not lie between two cuts");
        REQUIRE(mp_set_has(mp_tables_set(t, bundle->holders), lane->sender),
                "a sender lacks its data");
        MP_TRY(check_shortcuts(c, lane));
        weight positions = interval(c, POSITION, 0, lane->begin, lane->end);
        delivered[lane->bundle] =
            plus(delivered[lane->bundle], times(positions, reached[lane->route]));
    }
    for (int32_t k = 0; k < t->bundles.count; k++) {
        weight positions = interval(c, POSITION, 0, 0, t->bundles.at[k].elements);
        REQUIRE(delivered[k] == times(positions, c->places[t->bundles.at[k].takers]),
                "a taker does not get its data exactly once");
    }
    return MP_OK;
}

mp_status mp_check_transfer_traffic(checker *c)
{
    weight *reached; /* the places of each route */
    MP_ZEROED(c->arena, reached, c->t.routes.count, c->err);
    MP_TRY(check_routes(c, reached));
    return check_lanes(c, reached);
}

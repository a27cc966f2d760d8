#include "transfer/hops.h"

typedef struct tour {
    const mp_tables *tables;
    int32_t worker;
    mp_hop_visitor *visit;
    void *context;
} tour;

static bool concerns(const tour *t, int32_t worker)
{
    return t->worker == MP_ALL_WORKERS || t->worker == worker;
}

/* The hop from the gateway of `origin` to the taker at `place` in `site`. */
static mp_status relay(const tour *t, mp_hop hop, const mp_stop *origin, mp_set site, int32_t place)
{
    mp_set origin_site = mp_tables_set(t->tables, origin->site);
    hop.from = origin_site.at[origin->gateway];
    hop.to = site.at[place];
    if (!concerns(t, hop.from) && !concerns(t, hop.to))
        return MP_OK;
    hop.from_repeat = mp_set_repeat(origin_site, origin->gateway);
    hop.to_repeat = mp_set_repeat(site, place);
    hop.delay = origin->depth + 1;
    hop.turn_index += place;
    hop.turn = t->tables->pacing.turns > 1 ? t->tables->turns.at[hop.turn_index] : 0;
    return t->visit(t->context, &hop);
}

static mp_status visit_route(const tour *t, int32_t number)
{
    const mp_route *route = &t->tables->routes.at[number];
    const mp_stop *stops = t->tables->stops.at + route->stops.first;
    mp_hop hop = {.lane = -1, .route = number, .turn_index = route->first_turn};
    for (const mp_stop *stop = stops; stop < stops + route->stops.count; stop++) {
        mp_set site = mp_tables_set(t->tables, stop->site);
        if (stop > stops)
            MP_TRY(relay(t, hop, &stops[stop->parent], site, stop->gateway));
        bool elsewhere = t->worker != MP_ALL_WORKERS &&
                         (t->worker < site.at[0] || t->worker > site.at[site.count - 1]);
        for (int32_t place = 0; place < site.count && !elsewhere; place++)
            if (place != stop->gateway)
                MP_TRY(relay(t, hop, stop, site, place));
        hop.turn_index += site.count;
    }
    return MP_OK;
}

mp_status mp_hops_visit(const mp_tables *tables, int32_t worker, mp_hop_visitor *visit,
                        void *context)
{
    tour t = {tables, worker, visit, context};
    for (int32_t number = 0; number < tables->lanes.count; number++) {
        const mp_lane *lane = &tables->lanes.at[number];
        const mp_stop *first = &tables->stops.at[tables->routes.at[lane->route].stops.first];
        mp_set site = mp_tables_set(tables, first->site);
        mp_hop hop = {.from = lane->sender,
                      .to = site.at[first->gateway],
                      .to_repeat = mp_set_repeat(site, first->gateway),
                      .lane = number,
                      .route = lane->route,
                      .turn = lane->turn};
        if (concerns(&t, hop.from) || concerns(&t, hop.to))
            MP_TRY(visit(context, &hop));
    }
    for (int32_t route = 0; route < tables->routes.count; route++)
        MP_TRY(visit_route(&t, route));
    return MP_OK;
}

mp_status mp_flows_peaks(mp_arena *arena, const mp_tables *tables, const mp_flows *flows,
                         const int32_t *group_of_lane, int32_t groups, mp_peak **out, mp_error *err)
{
    mp_peak *now, *peaks;
    MP_ZEROED(arena, now, groups, err);
    MP_ZEROED(arena, peaks, groups, err);
    for (int32_t started = 0, ended = 0; started < tables->lanes.count; started++) {
        int32_t lane = flows->starting.order[started], group = group_of_lane[lane];
        for (; ended < flows->ending.starts[tables->lanes.at[lane].shift.first + 1]; ended++) {
            int32_t over = flows->ending.order[ended];
            now[group_of_lane[over]].bytes -= flows->of_lane[over].slice_bytes;
            now[group_of_lane[over]].lanes--;
        }
        now[group].bytes += flows->of_lane[lane].slice_bytes;
        peaks[group].bytes = mp_max(peaks[group].bytes, now[group].bytes);
        peaks[group].lanes = mp_max(peaks[group].lanes, ++now[group].lanes);
    }
    *out = peaks;
    return MP_OK;
}

mp_status mp_flows_build(mp_arena *arena, const mp_tables *tables, mp_flows *out, mp_error *err)
{
    int32_t lanes = tables->lanes.count, beats = tables->pacing.slices + 1;
    int32_t *start_of, *end_of, *route_of;
    MP_ALLOC(arena, start_of, lanes, err);
    MP_ALLOC(arena, end_of, lanes, err);
    MP_ALLOC(arena, route_of, lanes, err);
    MP_ALLOC(arena, out->of_lane, lanes, err);
    MP_ZEROED(arena, out->of_route, tables->routes.count, err);
    for (int32_t i = 0; i < lanes; i++) {
        const mp_lane *lane = &tables->lanes.at[i];
        const mp_bundle *bundle = &tables->bundles.at[lane->bundle];
        int64_t elements = lane->end - lane->begin;
        int64_t slice = mp_ceil_div(elements, lane->shift.count) + bundle->unit - 1;
        mp_flow flow = {.bytes = elements * bundle->item_bytes,
                        .slack_bytes = mp_min(elements, bundle->unit) * bundle->item_bytes,
                        .slice_bytes = mp_min(elements, slice) * bundle->item_bytes};
        mp_flow *route = &out->of_route[lane->route];
        out->of_lane[i] = flow;
        route->bytes += flow.bytes;
        route->slack_bytes += flow.slack_bytes;
        start_of[i] = lane->shift.first;
        end_of[i] = lane->shift.first + lane->shift.count;
        route_of[i] = lane->route;
    }
    mp_peak *peaks;
    MP_TRY(mp_buckets_build(arena, start_of, lanes, beats, &out->starting, err));
    MP_TRY(mp_buckets_build(arena, end_of, lanes, beats, &out->ending, err));
    MP_TRY(mp_flows_peaks(arena, tables, out, route_of, tables->routes.count, &peaks, err));
    for (int32_t route = 0; route < tables->routes.count; route++)
        out->of_route[route].slice_bytes = peaks[route].bytes;
    return MP_OK;
}

mp_status mp_lanes_by_route(mp_arena *arena, const mp_tables *tables, mp_buckets *out,
                            mp_error *err)
{
    int32_t *route_of;
    MP_ALLOC(arena, route_of, tables->lanes.count, err);
    for (int32_t i = 0; i < tables->lanes.count; i++)
        route_of[i] = tables->lanes.at[i].route;
    return mp_buckets_build(arena, route_of, tables->lanes.count, tables->routes.count, out, err);
}

int64_t mp_route_takers(const mp_tables *tables, const mp_route *route)
{
    int64_t takers = 0;
    for (int32_t i = 0; i < route->stops.count; i++)
        takers += tables->sets.at[tables->stops.at[route->stops.first + i].site].count;
    return takers;
}

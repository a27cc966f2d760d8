#include "transfer/hops.h"

#include <stdlib.h>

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

/* The hop that brings a route's data to the taker at `place` of a stop. It lacks its sender if the
 * taker is the first gateway. */
static inline mp_hop hop_to(const mp_tables *tables, int32_t route, const mp_stop *stop,
                            int32_t place)
{
    mp_set site = mp_tables_set(tables, stop->site);
    mp_hop hop = {.to = site.at[place],
                  .to_repeat = mp_set_repeat(site, place),
                  .lane = -1,
                  .shortcut = -1,
                  .route = route,
                  .taker = stop->first_taker + place};
    if (place == stop->gateway && stop->depth == 0)
        return hop;
    const mp_stop *origin =
        place == stop->gateway ? mp_route_stops(tables, route) + stop->parent : stop;
    mp_set origin_site = mp_tables_set(tables, origin->site);
    hop.from = origin_site.at[origin->gateway];
    hop.from_repeat = mp_set_repeat(origin_site, origin->gateway);
    hop.delay = origin->depth + 1;
    if (tables->pacing.turns > 1)
        hop.turn = tables->turns.at[tables->routes.at[route].first_turn + hop.taker];
    return hop;
}

static mp_hop relay_at_shortcut(const mp_tables *tables, int32_t route, int32_t number)
{
    const mp_shortcut *shortcut = &tables->shortcuts.at[number];
    const mp_stop *stop = mp_route_stops(tables, route) + shortcut->stop;
    return hop_to(tables, route, stop, shortcut->taker - stop->first_taker);
}

mp_hop mp_hop_replaced(const mp_tables *tables, const mp_hop *shortcut)
{
    return relay_at_shortcut(tables, shortcut->route, shortcut->shortcut);
}

static mp_status offer(const tour *t, mp_hop hop)
{
    return concerns(t, hop.from) || concerns(t, hop.to) ? t->visit(t->context, &hop) : MP_OK;
}

static mp_status visit_lane(const tour *t, int32_t number)
{
    const mp_tables *tables = t->tables;
    const mp_lane *lane = &tables->lanes.at[number];
    const mp_stop *first = mp_route_stops(tables, lane->route);
    mp_hop hop = hop_to(tables, lane->route, first, first->gateway);
    hop.lane = number;
    hop.from = lane->sender;
    hop.turn = lane->turn;
    MP_TRY(offer(t, hop));
    for (int32_t i = 0; i < lane->shortcuts.count; i++) {
        const mp_shortcut *shortcut = &tables->shortcuts.at[lane->shortcuts.first + i];
        hop = relay_at_shortcut(tables, lane->route, lane->shortcuts.first + i);
        hop.lane = number;
        hop.shortcut = lane->shortcuts.first + i;
        hop.from = shortcut->sender;
        hop.from_repeat = 0;
        hop.turn = shortcut->turn;
        MP_TRY(offer(t, hop));
    }
    return MP_OK;
}

static mp_status visit_route(const tour *t, int32_t route)
{
    const mp_tables *tables = t->tables;
    const mp_stop *stops = mp_route_stops(tables, route);
    for (const mp_stop *stop = stops; stop < stops + tables->routes.at[route].stops.count; stop++) {
        mp_set site = mp_tables_set(tables, stop->site);
        if (stop > stops)
            MP_TRY(offer(t, hop_to(tables, route, stop, stop->gateway)));
        bool elsewhere = t->worker != MP_ALL_WORKERS &&
                         (t->worker < site.at[0] || t->worker > site.at[site.count - 1]);
        for (int32_t place = 0; place < site.count && !elsewhere; place++)
            if (place != stop->gateway)
                MP_TRY(offer(t, hop_to(tables, route, stop, place)));
    }
    return MP_OK;
}

mp_status mp_hops_visit(const mp_tables *tables, int32_t worker, mp_hop_visitor *visit,
                        void *context)
{
    tour t = {tables, worker, visit, context};
    for (int32_t lane = 0; lane < tables->lanes.count; lane++)
        MP_TRY(visit_lane(&t, lane));
    for (int32_t route = 0; route < tables->routes.count; route++)
        MP_TRY(visit_route(&t, route));
    return MP_OK;
}

int mp_compare_shortcuts(const void *left, const void *right)
{
    return mp_compare(((const mp_shortcut *)left)->taker, ((const mp_shortcut *)right)->taker);
}

bool mp_relay_carries(const mp_tables *tables, const mp_hop *relay, const mp_lane *lane)
{
    return !lane->shortcuts.count ||
           !bsearch(&(mp_shortcut){.taker = relay->taker},
                    tables->shortcuts.at + lane->shortcuts.first, (size_t)lane->shortcuts.count,
                    sizeof(mp_shortcut), mp_compare_shortcuts);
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
            now[group_of_lane[over]].abroad_bytes -= flows->abroad_bytes[over];
            now[group_of_lane[over]].lanes--;
        }
        now[group].bytes += flows->of_lane[lane].slice_bytes;
        now[group].abroad_bytes += flows->abroad_bytes[lane];
        peaks[group].abroad_bytes = mp_max(peaks[group].abroad_bytes, now[group].abroad_bytes);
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
    MP_ALLOC(arena, out->abroad_bytes, lanes, err);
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
        mp_hop first = {.from = lane->sender,
                        .to = mp_stop_gateway(tables, mp_route_stops(tables, lane->route))};
        out->abroad_bytes[i] =
            mp_hop_leaves_node(tables, &first) ? flow.bytes / lane->shift.count : 0;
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

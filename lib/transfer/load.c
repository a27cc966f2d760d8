/* Checks a stored plan against its request, using none of the generator.
 *
 * "These parts make up that whole, each element once" is checked in linear time, by arithmetic
 * modulo a large prime. With h a random function, give the interval [a, b) the weight h(b) - h(a)
 * and a box the product of its intervals' weights. Parts that tile a whole then weigh what it does,
 * and any others do so only by a chance near 2^-60. h is seeded with the plan's own hash, so no
 * plan can be tailored to it. */
#include "transfer/measure.h"
#include "transfer/stream.h"

#include <xxhash.h>

#define PRIME ((UINT64_C(1) << 61) - 1)

typedef uint64_t weight;
typedef enum topic { RANK, PLACE, OWNER, SPAN, EDGE, POSITION } topic;

typedef struct checker {
    mp_arena *arena;
    mp_error *err;
    const mp_transfer_problem *problem;
    mp_tables t;
    uint64_t seed;
    int64_t steps;
    weight *ranks;     /* of each set */
    weight *places;    /* the same, telling a rank's repeats apart */
    weight *covered;   /* of each patch, by cells */
    weight *reached;   /* the places of each route */
    weight *delivered; /* for each bundle, positions times places */
} checker;

#define REQUIRE(condition, fault)                                     \
    do {                                                              \
        if (!(condition))                                             \
            return mp_fail(c->err, MP_EINVAL, "stored plan: " fault); \
    } while (0)

static weight plus(weight a, weight b)
{
    return (a + b) % PRIME;
}

static weight times(weight a, weight b)
{
    mp_wide product = (mp_wide)a * b;
    return plus((weight)product & PRIME, (weight)(product >> 61));
}

static weight h(const checker *c, topic of, int64_t index, int64_t x, int64_t y, int64_t z)
{
    int64_t words[] = {of, index, x, y, z};
    return XXH3_64bits_withSeed(words, sizeof words, c->seed) % PRIME;
}

static weight interval(const checker *c, topic of, int dim, int64_t start, int64_t stop)
{
    return plus(h(c, of, dim, stop, 0, 0), PRIME - h(c, of, dim, start, 0, 0));
}

static weight box_weight(const checker *c, const int64_t *box, int ndim)
{
    weight product = 1;
    for (int dim = 0; dim < ndim; dim++)
        product = times(product, interval(c, EDGE, dim, box[dim], box[dim] + box[ndim + dim]));
    return product;
}

/* Of a start, a size and a place; 0 if it is empty. */
static weight placed_box_weight(const checker *c, const int64_t *box, int ndim)
{
    weight product = 1;
    for (int dim = 0; dim < ndim; dim++) {
        int64_t size = box[ndim + dim];
        product = size ? times(product, h(c, SPAN, dim, box[dim], size, box[2 * ndim + dim])) : 0;
    }
    return product;
}

static bool within(int64_t index, int64_t count)
{
    return index >= 0 && index < count;
}

static bool fits(mp_range range, int64_t count)
{
    return range.first >= 0 && range.count >= 0 && range.count <= count - range.first;
}

static mp_status spend(checker *c, int64_t steps)
{
    c->steps += steps;
    REQUIRE(c->steps <= MP_MAX_TRANSFER_STEPS, "it takes too long to check");
    return MP_OK;
}

static mp_status check_workers(checker *c)
{
    const mp_topology *topology = &c->problem->topology;
    int64_t ranks = topology->nodes ? mp_ids_count(topology->nodes) : INT64_MAX;
    for (int32_t i = 0; i < c->t.workers.count; i++) {
        const mp_worker *w = &c->t.workers.at[i];
        REQUIRE(within(w->rank, ranks) && w->node == mp_topology_node(topology, w->rank),
                "a rank is on the wrong node");
        REQUIRE(!i || w[-1].node < w->node || (w[-1].node == w->node && w[-1].rank < w->rank),
                "ranks are out of order");
    }
    return MP_OK;
}

static mp_status check_sets(checker *c)
{
    const mp_tables *t = &c->t;
    MP_ZEROED(c->arena, c->ranks, t->sets.count, c->err);
    MP_ZEROED(c->arena, c->places, t->sets.count, c->err);
    for (int32_t k = 0; k < t->sets.count; k++) {
        REQUIRE(t->sets.at[k].count && fits(t->sets.at[k], t->members.count), "a set is malformed");
        mp_set set = mp_tables_set(t, k);
        MP_TRY(spend(c, set.count));
        for (int32_t i = 0, repeat = 0; i < set.count; i++) {
            REQUIRE(within(set.at[i], t->workers.count) && (!i || set.at[i - 1] <= set.at[i]),
                    "a set is out of order");
            int32_t rank = t->workers.at[set.at[i]].rank;
            repeat = i && set.at[i - 1] == set.at[i] ? repeat + 1 : 0;
            c->ranks[k] = plus(c->ranks[k], h(c, RANK, rank, 0, 0, 0));
            c->places[k] = plus(c->places[k], h(c, PLACE, rank, repeat, 0, 0));
        }
    }
    return MP_OK;
}

static mp_status weigh_tile(checker *c, const mp_form *form, const mp_side *side, int32_t rank,
                            weight *out)
{
    mp_arena_mark mark = mp_arena_here(c->arena);
    mp_shape shape = mp_form_shape(form);
    mp_tile tile;
    MP_TRY(mp_tile_build(c->arena, c->problem->meshes.at[side->mesh], side->layout, &shape, rank,
                         &tile, c->err));
    *out = 1;
    for (int dim = 0; dim < form->ndim; dim++) {
        weight spans = 0;
        int64_t place = side->offset[dim];
        for (size_t i = 0; i < tile.span_count[dim]; i++) {
            mp_span span = tile.spans[dim][i];
            spans = plus(spans, h(c, SPAN, dim, span.start, span.stop - span.start, place));
            place += span.stop - span.start;
        }
        *out = times(*out, spans);
        MP_TRY(spend(c, 1 + (int64_t)tile.span_count[dim]));
    }
    mp_arena_rewind(c->arena, mark);
    return spend(c, 1);
}

/* Every box of every rank, as the request gives them. */
static mp_status weigh_side(checker *c, const mp_form *form, const mp_side *side, weight *out)
{
    *out = 0;
    for (int32_t i = 0; i < side->piece_count; i++) {
        const int64_t *piece = mp_side_piece(side, form->ndim, i);
        weight box = placed_box_weight(c, piece + 1, form->ndim);
        *out = plus(*out, times(box, h(c, RANK, piece[0], 0, 0, 0)));
    }
    const mp_mesh *mesh = side->layout ? c->problem->meshes.at[side->mesh] : NULL;
    for (int32_t position = 0; mesh && position < mesh->rank_count; position++) {
        int32_t rank = mp_mesh_rank(mesh, position);
        weight tile;
        MP_TRY(weigh_tile(c, form, side, rank, &tile));
        *out = plus(*out, times(tile, h(c, RANK, rank, 0, 0, 0)));
    }
    return MP_OK;
}

static mp_status check_patches(checker *c)
{
    const mp_transfer_problem *problem = c->problem;
    const mp_tables *t = &c->t;
    weight asked = 0, listed = 0;
    for (int32_t k = 0; k < problem->kinds.count; k++) {
        for (int32_t i = 0; i < MP_SIDES * problem->kinds.at[k].width; i++) {
            int32_t slot = i / MP_SIDES, side = i % MP_SIDES;
            const mp_form *form = &problem->forms.at[problem->kinds.at[k].forms[slot]];
            weight boxes;
            MP_TRY(weigh_side(c, form, &form->side[side], &boxes));
            asked = plus(asked, times(boxes, h(c, OWNER, k, slot, side, 0)));
        }
    }
    for (const mp_patch *p = t->patches.at; p < t->patches.at + t->patches.count; p++) {
        REQUIRE(within(p->kind, problem->kinds.count) && within(p->set, t->sets.count),
                "a patch is malformed");
        int ndim = problem->kinds.at[p->kind].form->ndim;
        REQUIRE(fits((mp_range){p->box, 3 * ndim}, t->numbers.count), "a patch has no box");
        weight box = placed_box_weight(c, t->numbers.at + p->box, ndim);
        REQUIRE(box, "a patch is empty");
        box = times(box, h(c, OWNER, p->kind, p->slot, p->side, 0));
        listed = plus(listed, times(box, c->ranks[p->set]));
    }
    REQUIRE(listed == asked, "its tiles are not the request's");
    return MP_OK;
}

static bool contains(const int64_t *outer, const int64_t *inner, int ndim)
{
    for (int dim = 0; dim < ndim; dim++)
        if (inner[dim] < outer[dim] || inner[ndim + dim] <= 0 ||
            inner[ndim + dim] > outer[dim] + outer[ndim + dim] - inner[dim])
            return false;
    return true;
}

static mp_status check_cell_patches(checker *c, const mp_cell *cell, int side, int32_t set)
{
    const mp_tables *t = &c->t;
    mp_range patches = cell->patches[side];
    REQUIRE(patches.count && fits(patches, t->patch_lists.count), "a cell has no patches");
    MP_TRY(spend(c, patches.count));
    weight ranks = 0;
    for (int32_t i = 0; i < patches.count; i++) {
        int32_t number = t->patch_lists.at[patches.first + i];
        REQUIRE(within(number, t->patches.count), "a cell names no patch");
        const mp_patch *patch = &t->patches.at[number];
        REQUIRE(patch->kind == cell->kind && patch->side == side, "a cell names a foreign patch");
        ranks = plus(ranks, c->ranks[patch->set]);
    }
    REQUIRE(ranks == c->ranks[set], "a cell is in the wrong bundle");
    return MP_OK;
}

static mp_status place_cell(checker *c, const mp_cell *cell, const int64_t *box, int ndim)
{
    const mp_tables *t = &c->t;
    for (int side = 0; side < MP_SIDES; side++) {
        for (int32_t i = 0; i < cell->patches[side].count; i++) {
            int32_t patch = t->patch_lists.at[cell->patches[side].first + i];
            REQUIRE(contains(t->numbers.at + t->patches.at[patch].box, box, ndim),
                    "a cell reaches outside a tile");
            if (side == MP_TARGET)
                c->covered[patch] = plus(c->covered[patch], box_weight(c, box, ndim));
        }
    }
    return MP_OK;
}

static mp_status check_cell(checker *c, const mp_bundle *bundle, const mp_cell *cell)
{
    REQUIRE(within(cell->kind, c->problem->kinds.count), "a cell is of no tensor");
    const mp_form *form = c->problem->kinds.at[cell->kind].form;
    MP_TRY(check_cell_patches(c, cell, MP_SOURCE, bundle->holders));
    MP_TRY(check_cell_patches(c, cell, MP_TARGET, bundle->takers));
    int64_t common[2 * MP_MAX_DIMS];
    const int64_t *start = common;
    if (cell->box == MP_COMMON_BOX) {
        mp_cell_box(&c->t, cell, form->ndim, common);
    } else {
        REQUIRE(fits((mp_range){cell->box, 2 * form->ndim}, c->t.numbers.count),
                "a cell has no box");
        start = c->t.numbers.at + cell->box;
    }
    MP_TRY(place_cell(c, cell, start, form->ndim));
    const int64_t *size = start + form->ndim;
    for (int dim = 0; dim < form->ndim; dim++) {
        int64_t stop = start[dim] + size[dim], align = form->align[dim];
        REQUIRE(start[dim] % align == 0 && (stop % align == 0 || stop == form->shape[dim]),
                "a cut is not aligned");
    }
    REQUIRE(bundle->item_bytes == form->item_bytes && bundle->unit >= mp_cell_unit(&c->t, cell),
            "a bundle misstates its elements");
    return MP_OK;
}

static mp_status check_bundles(checker *c)
{
    const mp_tables *t = &c->t;
    int64_t delivered_bytes = 0;
    MP_ZEROED(c->arena, c->covered, t->patches.count, c->err);
    for (const mp_bundle *b = t->bundles.at; b < t->bundles.at + t->bundles.count; b++) {
        REQUIRE(fits(b->cells, t->cell_lists.count) && within(b->holders, t->sets.count) &&
                    within(b->takers, t->sets.count),
                "a bundle is malformed");
        int64_t elements = 0;
        for (int32_t i = 0; i < b->cells.count; i++) {
            REQUIRE(within(t->cell_lists.at[b->cells.first + i], t->cells.count),
                    "a bundle names no cell");
            const mp_cell *cell = mp_bundle_cell(t, b, i);
            MP_TRY(check_cell(c, b, cell));
            REQUIRE(cell->begin == elements &&
                        mp_stream_extend(t, b, cell, &elements, &delivered_bytes),
                    "a stream has a gap");
        }
        REQUIRE(b->elements == elements && b->unit <= elements, "a stream has the wrong length");
    }
    for (int32_t i = 0; i < t->patches.count; i++) {
        const mp_patch *patch = &t->patches.at[i];
        int ndim = c->problem->kinds.at[patch->kind].form->ndim;
        REQUIRE(patch->side == MP_SOURCE ||
                    c->covered[i] == box_weight(c, t->numbers.at + patch->box, ndim),
                "a target is not covered exactly once");
    }
    return MP_OK;
}

static mp_status check_routes(checker *c)
{
    const mp_tables *t = &c->t;
    MP_ZEROED(c->arena, c->reached, t->routes.count, c->err);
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
            c->reached[k] = plus(c->reached[k], c->places[stop->site]);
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
    REQUIRE(fits(lane->shortcuts, t->shortcuts.count), "a lane has no shortcuts");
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

static mp_status check_lanes(checker *c)
{
    const mp_tables *t = &c->t;
    MP_ZEROED(c->arena, c->delivered, t->bundles.count, c->err);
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
        c->delivered[lane->bundle] =
            plus(c->delivered[lane->bundle], times(positions, c->reached[lane->route]));
    }
    for (int32_t k = 0; k < t->bundles.count; k++) {
        weight positions = interval(c, POSITION, 0, 0, t->bundles.at[k].elements);
        REQUIRE(c->delivered[k] == times(positions, c->places[t->bundles.at[k].takers]),
                "a taker does not get its data exactly once");
    }
    return MP_OK;
}

static mp_status check_pacing(checker *c)
{
    const mp_pacing *pacing = &c->t.pacing;
    REQUIRE(pacing->grain_bytes > 0 && pacing->slices > 0 && pacing->turns > 0 &&
                (int64_t)pacing->slices * pacing->turns <= MP_MAX_TRANSFER_ROUNDS,
            "its rounds are malformed");
    return spend(c, (int64_t)pacing->turns * c->t.workers.count);
}

static mp_status check_cost(checker *c, mp_transfer_cost stated)
{
    mp_measurement measured;
    MP_TRY(mp_measure(c->arena, &c->t, &measured, c->err));
    REQUIRE(measured.within_caps && measured.cost.rounds <= MP_MAX_TRANSFER_ROUNDS,
            "a round is above its caps");
    measured.cost.floor_bytes = stated.floor_bytes;
    REQUIRE(memcmp(&measured.cost, &stated, sizeof stated) == 0 &&
                within(stated.floor_bytes, stated.busiest_link_bytes + 1),
            "it misstates its cost");
    return MP_OK;
}

mp_status mp_transfer_load(mp_arena *arena, const mp_transfer_problem *problem, const void *data,
                           size_t bytes, const mp_transfer_plan **out, mp_error *err)
{
    /* Each check may index with what the earlier ones have passed. */
    static mp_status (*const checks[])(checker *) = {check_pacing,  check_workers, check_sets,
                                                     check_patches, check_bundles, check_routes,
                                                     check_lanes};
    const mp_transfer_plan *plan;
    MP_TRY(mp_tables_adopt(arena, problem, data, bytes, &plan, err));
    mp_arena_mark mark = mp_arena_here(arena);
    checker c = {.arena = arena, .err = err, .problem = problem};
    memcpy(&c.seed, mp_transfer_plan_fingerprint(plan).bytes, sizeof c.seed);
    mp_tables_open(problem, plan, &c.t);
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
        MP_TRY(checks[i](&c));
    MP_TRY(check_cost(&c, mp_transfer_plan_cost(plan)));
    mp_arena_rewind(arena, mark);
    *out = plan;
    return MP_OK;
}

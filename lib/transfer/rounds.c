/* Chooses how finely streams are cut, into how many slices, and if need be in which turns. */
#include "transfer/builder.h"
#include "transfer/measure.h"
#include "transfer/stream.h"

#include <inttypes.h>

enum {
    MOST_GRAIN_BYTES = 1 << 20,
    GRAINS_IN_FLOOR = 1024, /* so that uncut parts hardly upset the balance */
    GRAINS_PER_PEER = 8,    /* in a round, so that they hardly eat into the cap */
    DRAIN_SHARE = 10,       /* more slices are not worth it once draining adds a tenth */
    STEPS_PER_PAIR = 16,
};

mp_status mp_choose_grain(mp_builder *b)
{
    mp_tables *t = &b->tables;
    int64_t cap = b->problem->round_bytes;
    int64_t grain =
        mp_least(MOST_GRAIN_BYTES, cap / GRAINS_PER_PEER / mp_most(1, t->workers.count));
    if (b->floor_bytes)
        grain = mp_least(grain, b->floor_bytes / GRAINS_IN_FLOOR);
    t->pacing = (mp_pacing){.grain_bytes = mp_most(1, grain), .slices = 1, .turns = 1};
    for (int32_t k = 0; k < t->bundles.count; k++) {
        mp_bundle *bundle = &t->bundles.at[k];
        for (int32_t i = 0; i < bundle->cells.count; i++) {
            const mp_cell *cell = &t->cells.at[bundle->cells.first + i];
            bundle->unit = mp_most(bundle->unit, mp_cell_unit(t, cell));
            if (bundle->unit * bundle->item_bytes <= cap)
                continue;
            mp_error_set(b->err, MP_EINVAL,
                         "max_round_bytes: %" PRId64 " is less than the %" PRId64
                         " bytes of one element or aligned block",
                         cap, bundle->unit * bundle->item_bytes);
            return mp_blame_tensor(b->problem, b->problem->kinds.at[cell->kind].tensors[0],
                                   MP_EINVAL, b->err);
        }
    }
    return MP_OK;
}

static int64_t count_slices(const mp_tables *t, const mp_measurement *whole)
{
    int64_t slices = 1;
    while (whole->steady_ns / DRAIN_SHARE < whole->drain_ns / slices &&
           whole->drain_ns / slices - whole->drain_ns / (slices + 1) > whole->round_ns)
        slices++;
    slices = mp_most(slices, whole->slices_for_cap);
    /* Turns can part any two hops, but each must fit on its own. */
    for (const mp_lane *lane = t->lanes.at; lane && lane < t->lanes.at + t->lanes.count; lane++) {
        const mp_bundle *bundle = &t->bundles.at[lane->bundle];
        int64_t most = t->problem->round_bytes / bundle->item_bytes;
        if (lane->end - lane->begin > most)
            slices =
                mp_most(slices, mp_divide_up(lane->end - lane->begin, most - bundle->unit + 1));
    }
    return slices;
}

typedef struct worker_turn {
    int64_t sent_bytes, taken_bytes;
    int32_t sends, receives;
} worker_turn;

typedef struct scheduler {
    mp_builder *b;
    mp_flows flows;
    bool between_nodes;         /* which hops to place now */
    MP_LIST(worker_turn) loads; /* turns x workers */
    int32_t turns;
    mp_interner pairs;
    mp_indices turn_of_pair; /* its latest */
} scheduler;

/* Puts a hop in a turn if both ends have room for it, as part of a message or as a new one. */
static bool try_turn(scheduler *s, const mp_hop *hop, int32_t turn, bool new_message)
{
    const mp_transfer_problem *problem = s->b->problem;
    worker_turn *loads = s->loads.at + turn * s->b->tables.workers.count;
    worker_turn *from = &loads[hop->from], *to = &loads[hop->to];
    int64_t bytes = mp_hop_flow(&s->flows, hop)->slice_bytes;
    if (mp_most(from->sent_bytes, to->taken_bytes) + bytes > problem->round_bytes ||
        mp_most(from->sends, to->receives) + new_message > problem->round_ops)
        return false;
    from->sent_bytes += bytes;
    to->taken_bytes += bytes;
    from->sends += new_message;
    to->receives += new_message;
    return true;
}

static mp_status first_free_turn(scheduler *s, const mp_hop *hop, int32_t *turn)
{
    mp_builder *b = s->b;
    int32_t workers = b->tables.workers.count;
    for (*turn = 0;; ++*turn) {
        if (*turn == s->turns) {
            MP_TRY(mp_builder_spend(b, workers));
            MP_RESERVE(b->arena, s->loads, workers, b->err);
            memset(s->loads.at + s->loads.count, 0, (size_t)workers * sizeof *s->loads.at);
            s->loads.count += workers;
            s->turns++;
        }
        if (try_turn(s, hop, *turn, true))
            return mp_builder_spend(b, *turn);
    }
}

static mp_status place_hop(void *context, const mp_hop *hop)
{
    scheduler *s = context;
    mp_builder *b = s->b;
    if (mp_hop_leaves_node(&b->tables, hop) != s->between_nodes ||
        !mp_hop_flow(&s->flows, hop)->bytes)
        return MP_OK;
    int32_t key[] = {hop->from, hop->to}, pair;
    MP_TRY(mp_intern(b->arena, &s->pairs, key, sizeof key, &pair, b->err));
    if (pair == s->turn_of_pair.count)
        MP_PUSH(b->arena, s->turn_of_pair, b->err, -1);
    int32_t *turn = &s->turn_of_pair.at[pair];
    if (*turn < 0 || !try_turn(s, hop, *turn, false))
        MP_TRY(first_free_turn(s, hop, turn));
    *(hop->lane < 0 ? &b->tables.turns.at[hop->turn_index] : &b->tables.lanes.at[hop->lane].turn) =
        *turn;
    return mp_builder_spend(b, STEPS_PER_PAIR);
}

/* Hops between nodes go first, so that the slow links are busy in the same few turns. */
static mp_status take_turns(mp_builder *b)
{
    mp_tables *t = &b->tables;
    for (int32_t i = 0; i < t->routes.count; i++) {
        t->routes.at[i].first_turn = t->turns.count;
        t->turns.count += (int32_t)mp_route_takers(t, &t->routes.at[i]);
    }
    MP_ZEROED(b->arena, t->turns.at, t->turns.count, b->err);
    scheduler s = {.b = b, .between_nodes = true};
    MP_TRY(mp_flows_build(b->arena, t, &s.flows, b->err));
    MP_TRY(mp_hops_visit(t, MP_ALL_WORKERS, place_hop, &s));
    s.between_nodes = false;
    MP_TRY(mp_hops_visit(t, MP_ALL_WORKERS, place_hop, &s));
    t->pacing.turns = s.turns;
    return MP_OK;
}

static mp_status check_rounds(const mp_builder *b, int64_t rounds)
{
    if (rounds <= MP_MAX_TRANSFER_ROUNDS)
        return MP_OK;
    return mp_fail(b->err, MP_ELIMIT,
                   "max_round_bytes: %" PRId64 ", with max_round_ops %" PRId64
                   ", needs more rounds than the limit of %d",
                   b->problem->round_bytes, b->problem->round_ops, MP_MAX_TRANSFER_ROUNDS);
}

mp_status mp_pace_rounds(mp_builder *b, mp_transfer_cost *cost)
{
    mp_tables *t = &b->tables;
    for (int32_t i = 0; i < t->routes.count; i++)
        MP_TRY(mp_builder_spend(b, mp_route_takers(t, &t->routes.at[i])));
    mp_measurement measured;
    MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    int64_t slices = count_slices(t, &measured);
    MP_TRY(check_rounds(b, slices));
    t->pacing.slices = (int32_t)slices;
    MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    if (!measured.within_caps) {
        MP_TRY(take_turns(b));
        MP_TRY(mp_measure(b->arena, t, &measured, b->err));
    }
    *cost = measured.cost;
    cost->floor_bytes = b->floor_bytes;
    return check_rounds(b, cost->rounds);
}

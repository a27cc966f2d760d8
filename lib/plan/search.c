/* A* over whole-axis layouts, bounded by the best plan so far. It serves `classic`, uneven shapes
 * and pending reductions, and hands each state with nothing left to reduce to the closed forms. */
#include "core/heap.h"
#include "plan/search_space.h"

#include <string.h>

enum {
    /* In moves of some 30 ns; afterwards the search finishes greedily. */
    TRAFFIC_BUDGET = 70000,
    TIME_BUDGET = 24000,
    UNEVEN_BUDGET = 20000,
    SEEDING_BUDGET = 6000, /* for traffic, where that only gives the search by time a bound */
    TIE_BUDGET = 1000,     /* when a plan at the floor is in hand */

    GREEDY_BUDGET = 3000,
    FIRST_CAPACITY = 128,
    TIE_BITS = 40, /* of a score's key, which the queue uses for the distance and the node */
};

typedef struct search_node {
    mp_state state;
    mp_wide key; /* the best score that a plan through it could have */
    int64_t cost, least_total, peak;
    int32_t parent;
    uint8_t op, reduce, pile, rounds, distance;
    bool pending, nested;
} search_node;

typedef struct search {
    mp_planner *planner;
    mp_space space;
    mp_wide bound; /* a key at or above it cannot win */
    search_node *nodes;
    int32_t *slots; /* nodes by state, open-addressed, twice the capacity */
    mp_wide *queue; /* a heap of keys, each with its node in the low bits */
    int32_t node_count, queue_count, capacity;
    int32_t current; /* the node being expanded */
    search_node greedy_choice;
} search;

static int32_t *slot_of(const search *s, mp_state state)
{
    uint64_t hash = (state.word[0] ^ state.word[1] * UINT64_C(0xc2b2ae3d27d4eb4f));
    hash = (hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t mask = 2 * (uint32_t)s->capacity - 1, at = (uint32_t)(hash >> 40) & mask;
    while (s->slots[at] >= 0 && memcmp(&s->nodes[s->slots[at]].state, &state, sizeof state) != 0)
        at = (at + 1) & mask;
    return &s->slots[at];
}

static bool make_room(search *s)
{
    if (s->node_count < s->capacity)
        return true;
    size_t capacity = s->capacity ? 4 * (size_t)s->capacity : FIRST_CAPACITY;
    search_node *nodes = mp_planner_alloc(s->planner, capacity, sizeof *nodes);
    mp_wide *queue = mp_planner_alloc(s->planner, capacity, sizeof *queue);
    int32_t *slots = mp_planner_alloc(s->planner, 2 * capacity, sizeof *slots);
    if (!slots)
        return false;
    if (s->capacity) {
        memcpy(nodes, s->nodes, (size_t)s->node_count * sizeof *nodes);
        memcpy(queue, s->queue, (size_t)s->queue_count * sizeof *queue);
    }
    s->nodes = nodes;
    s->queue = queue;
    s->slots = memset(slots, 0xff, 2 * capacity * sizeof *slots);
    s->capacity = (int32_t)capacity;
    for (int32_t i = 0; i < s->node_count; i++)
        *slot_of(s, nodes[i].state) = i;
    return true;
}

static bool key_precedes(const void *context, const void *a, const void *b)
{
    (void)context;
    return *(const mp_wide *)a < *(const mp_wide *)b;
}

static const mp_heap_order by_key = {sizeof(mp_wide), key_precedes, NULL};

/* The most promising node that can still win, or -1. A node is stale once a better one has taken
 * its state's slot. */
static int32_t dequeue(search *s)
{
    while (s->queue_count > 0 && s->queue[0] < s->bound) {
        mp_wide first;
        mp_heap_pop(by_key, s->queue, &s->queue_count, &first);
        int32_t index = (int32_t)(uint32_t)first;
        if (*slot_of(s, s->nodes[index].state) == index)
            return index;
    }
    return -1;
}

static void tighten_bound(search *s)
{
    const mp_route *best = s->planner->best[s->space.objective];
    s->bound = ~(mp_wide)0;
    if (best)
        s->bound = mp_score_key(s->planner, &best->score, s->space.objective) >> TIE_BITS
                                                                                     << TIE_BITS;
}

/* Steps of one kind in a row become one step, where the options allow it. */
static bool may_merge(const search *s, mp_step_op earlier, mp_reduce earlier_reduce, mp_step_op op,
                      mp_reduce reduce)
{
    if (op != earlier || reduce != earlier_reduce)
        return false;
    return op == MP_STEP_SLICE || (s->space.objective == MP_LEAST_TRAFFIC &&
                                   (op == MP_STEP_ALL_GATHER || op == MP_STEP_REDUCE_SCATTER));
}

static search_node follow(const search *s, const search_node *from, const mp_move *move)
{
    bool merges = may_merge(s, from->op, from->reduce, move->op, move->reduce) &&
                  (!s->planner->classic || from->pile == move->pile);
    search_node node = {
        .state = move->state,
        .cost = mp_saturating_add(from->cost, move->cost),
        .peak = mp_max(from->peak, move->tile),
        .parent = s->current,
        .op = (uint8_t)move->op,
        .reduce = (uint8_t)move->reduce,
        .pile = (uint8_t)move->pile,
        .rounds = (uint8_t)(from->rounds + (move->cost > 0 && !merges)),
        .distance = (uint8_t)move->distance,
        .pending = move->pending,
        .nested = move->nested,
    };
    int64_t total = node.least_total = mp_saturating_add(node.cost, move->cost_left);
    /* What is left may still merge into this step. */
    int rounds = node.rounds + move->rounds_left -
                 (move->rounds_left > 0 && move->op != MP_STEP_SLICE &&
                  may_merge(s, move->op, move->reduce, move->op, move->reduce));
    mp_score best_case = {total, total, node.peak, rounds, 0, MP_NEEDS_WHOLE_AXES};
    node.key = mp_score_key(s->planner, &best_case, s->space.objective) | (mp_wide)node.distance
                                                                              << 32;
    return node;
}

static int32_t add_node(search *s, const search_node *node)
{
    if (!make_room(s))
        return -1;
    s->nodes[s->node_count] = *node;
    *slot_of(s, node->state) = s->node_count;
    return s->node_count++;
}

static bool improves(const search *s, const search_node *node)
{
    if (node->key >= s->bound)
        return false;
    int32_t known = *slot_of(s, node->state);
    return known < 0 || node->key < s->nodes[known].key;
}

static void consider(void *context, mp_move *move)
{
    search *s = context;
    search_node node = follow(s, &s->nodes[s->current], move);
    if (!improves(s, &node))
        return;
    if (!move->exact) {
        mp_space_settle(&s->space, move);
        consider(s, move);
        return;
    }
    int32_t index = add_node(s, &node);
    if (index >= 0)
        mp_heap_push(by_key, s->queue, &s->queue_count, &(mp_wide){node.key | (uint32_t)index});
}

static const mp_route *route_to(search *s, int32_t index)
{
    const search_node *node = &s->nodes[index];
    if (node->parent < 0)
        return s->planner->start;
    const mp_route *route = route_to(s, node->parent), *merged = NULL;
    mp_digit_list digits;
    mp_space_digits(&s->space, node->op, s->nodes[node->parent].state, node->state, &digits);
    if (route && route->earlier &&
        may_merge(s, route->leg.op, route->leg.reduce, node->op, node->reduce))
        merged = mp_route_extend(s->planner, route->earlier, node->op, node->reduce,
                                 mp_digits_of(&digits));
    return merged
               ? merged
               : mp_route_extend(s->planner, route, node->op, node->reduce, mp_digits_of(&digits));
}

/* Offers the plans that end here or go on in closed form. Returns whether no move from here could
 * do better. */
static bool offer_endings(search *s, int32_t index)
{
    mp_planner *planner = s->planner;
    const search_node *node = &s->nodes[index];
    if (node->pending || node->parent < 0)
        return false;
    bool settled = node->distance == 0;
    if (settled && !planner->needs_exchange) {
        mp_route_offer(planner, route_to(s, index));
    } else if (!planner->classic &&
               (s->nodes[node->parent].pending ||
                (node->nested && planner->even && node->op != MP_STEP_SLICE))) {

        settled |= mp_planner_finish(planner, route_to(s, index)) &&
                   s->space.objective == MP_LEAST_TRAFFIC;
    }
    tighten_bound(s);
    return settled;
}

static void consider_greedily(void *context, mp_move *move)
{
    search *s = context;
    const search_node *from = &s->nodes[s->current];
    if (move->distance >= from->distance)
        return;
    search_node node = follow(s, from, move);
    if (s->greedy_choice.parent < 0 || node.key < s->greedy_choice.key)
        s->greedy_choice = node;
}

static void finish_greedily(search *s, int32_t index)
{
    while (index >= 0 && !offer_endings(s, index)) {
        s->current = index;
        s->greedy_choice.parent = -1;
        mp_space_expand(&s->space, s->nodes[index].state, consider_greedily, s);
        index = s->greedy_choice.parent < 0 ? -1 : add_node(s, &s->greedy_choice);
    }
}

static int64_t budget_for(mp_planner *planner, mp_objective objective)
{
    const mp_route *best = planner->best[objective];
    if (objective == MP_LEAST_TIME)
        return TIME_BUDGET;
    if (best && best->score.traffic == mp_planner_floor(planner))
        return TIE_BUDGET;
    if (planner->timed)
        return SEEDING_BUDGET;
    return planner->even && !planner->needs_exchange ? TRAFFIC_BUDGET : UNEVEN_BUDGET;
}

/* Whether the planner's terms allow going on from the most promising node. */
static bool within_terms(search *s, int32_t index)
{
    return mp_planner_spend(s->planner, 0) &&
           mp_planner_affords(s->planner, s->space.objective, s->nodes[index].least_total);
}

void mp_search(mp_planner *planner, mp_objective objective)
{
    search s;
    mp_move start;
    s.planner = planner;
    s.node_count = s.queue_count = s.capacity = 0;
    s.current = -1;
    mp_space_init(&s.space, planner, objective, &start);
    tighten_bound(&s);
    search_node root = follow(&s, &(search_node){0}, &start);
    if (root.key >= s.bound || add_node(&s, &root) < 0)
        return;

    int64_t budget = budget_for(planner, objective), work_limit = planner->work + budget;
    int32_t index = 0;
    for (; index >= 0 && planner->work < work_limit; index = dequeue(&s)) {
        if (!within_terms(&s, index))
            return;
        s.current = index;
        if (!offer_endings(&s, index))
            mp_space_expand(&s.space, s.nodes[index].state, consider, &s);
    }
    if (index < 0)
        return;
    for (; index >= 0 && planner->work < work_limit + GREEDY_BUDGET; index = dequeue(&s))
        finish_greedily(&s, index);
    if (!planner->best[objective] || planner->work < work_limit + 2 * GREEDY_BUDGET)
        finish_greedily(&s, 0);
}

/* Beam search: move by move, it follows only the few most promising ways. Beside its lower bound, a
 * way is charged for its distance from the target, and more with every move, so that in the end
 * only progress counts. The figures below did best on drawn cases of 4 and 5 axes. */
#include "plan/search_tree.h"

enum {
    MOST_WAYS = 20,
    REMEMBERED_MOVES = 2,
    WORK_PER_WAY = 1000,     /* to follow one to its end */
    FIRST_CHARGE_TILES = 3,  /* for each unit of distance */
    PATIENT_MOVES = 3,       /* after which the charge doubles with each */
    IDLE_MOVES = 6,          /* without progress, after which the peak limit is given up */
    HIGHEST_CHARGE_BIT = 72, /* outweighs any cost */
    MOST_MOVES = 160,        /* enough for that charge to bring the farthest way home */
};

typedef struct beam {
    mp_tree *tree;
    const mp_way *from; /* being expanded */
    mp_wide charge;
    bool keeps_peak; /* follows only ways within the peak limit, or else takes no account of it */
    int width, count;
    mp_way *ways; /* after the next move, the most promising first */
    mp_wide outlook[MOST_WAYS];
} beam;

/* The key, with the charge added to its cost and without regard to the peak limit. */
static mp_wide outlook_of(const beam *b, const mp_way *way)
{
    return ((way->key & ~MP_SCORE_OVERSIZED) >> 32) + (b->charge * way->distance << 32);
}

/* Cheap moves of the same axes to and fro would put off a dear move that has to come. */
static bool dithers(const mp_way *way)
{
    const mp_way *earlier = way->earlier;
    for (int i = 0; i < REMEMBERED_MOVES && earlier && earlier->distance <= way->distance; i++) {
        if (earlier->axes == way->axes)
            return true;
        earlier = earlier->earlier;
    }
    return false;
}

static void consider(void *context, mp_space_move *move)
{
    beam *b = context;
    mp_way way = mp_tree_follow(b->tree, b->from, move);
    mp_wide outlook = outlook_of(b, &way);
    if (way.key >= b->tree->bound || (b->keeps_peak && way.key & MP_SCORE_OVERSIZED) ||
        (b->count == b->width && outlook >= b->outlook[b->count - 1]) || dithers(&way))
        return;
    int at = 0; /* the place to give up: that of a way to the same state, or else the last */
    while (at < b->count && !mp_state_equal(b->ways[at].state, way.state))
        at++;
    if (at < b->count && outlook >= b->outlook[at])
        return;
    if (!move->exact) {
        mp_space_settle(&b->tree->space, move);
        consider(b, move);
        return;
    }
    at -= at == b->width;
    b->count += at == b->count;
    for (; at > 0 && outlook < b->outlook[at - 1]; at--) {
        b->ways[at] = b->ways[at - 1];
        b->outlook[at] = b->outlook[at - 1];
    }
    b->ways[at] = way;
    b->outlook[at] = outlook;
}

static mp_wide first_charge(const mp_space *space)
{
    int64_t traffic = mp_saturating_mul(space->least_tile + 1, FIRST_CHARGE_TILES);
    int64_t charge =
        space->objective == MP_LEAST_TIME ? mp_least_time(space->planner, traffic, 1) : traffic;
    return (uint64_t)mp_max(charge, 1);
}

/* Moves on from the ways; once the planner's work is at `limit`, from the best of them alone. */
static void advance(beam *b, const mp_way *ways, int count, int64_t limit)
{
    mp_tree *tree = b->tree;
    b->count = 0;
    for (b->from = ways; b->from < ways + count; b->from++) {
        if (b->from > ways && mp_search_work(tree->space.planner) >= limit)
            return;
        if (b->from->key < tree->bound && !mp_tree_offer_endings(tree, b->from))
            mp_space_expand(&tree->space, b->from->state, consider, b);
    }
}

static int least_distance(const beam *b)
{
    int least = UINT8_MAX;
    for (int i = 0; i < b->count; i++)
        least = (int)mp_min(least, b->ways[i].distance);
    return least;
}

static void sweep(mp_tree *tree, int64_t work, bool keeps_peak)
{
    mp_planner *planner = tree->space.planner;
    int64_t limit = mp_search_work(planner) + work;
    beam b = {
        .tree = tree,
        .charge = first_charge(&tree->space),
        .keeps_peak = keeps_peak,
        .width = (int)mp_max(1, mp_min(MOST_WAYS, work / WORK_PER_WAY)),
        .count = 1,
        .ways = &tree->root,
    };
    int nearest = UINT8_MAX, most_moves = MOST_MOVES;
    for (int moves = 0; b.count > 0 && moves < most_moves && mp_planner_spend(planner, 0);
         moves++) {
        const mp_way *ways = b.ways;
        if (!(b.ways = mp_planner_alloc(planner, (size_t)b.width, sizeof *b.ways)))
            return;
        advance(&b, ways, b.count, limit);
        if (moves >= PATIENT_MOVES && !(b.charge >> HIGHEST_CHARGE_BIT))
            b.charge *= 2;
        if (keeps_peak && least_distance(&b) < nearest) {
            nearest = least_distance(&b);
            most_moves = moves + 2 + IDLE_MOVES;
        }
    }
}

void mp_beam_search(mp_tree *tree, int64_t work)
{
    bool limits_peak = tree->space.planner->even && !tree->space.planner->classic;
    sweep(tree, work, limits_peak);
    if (limits_peak && tree->bound & MP_SCORE_OVERSIZED)
        sweep(tree, work / 2, false);
}

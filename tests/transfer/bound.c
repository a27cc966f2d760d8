/* Bounds the busiest link element by element, to show that a plan's floor is a true one.
 *
 * Each node that wants an element and lacks it takes it through one of its takers. Each such copy
 * is sent by a holder or a taker, and the first from a node that holds it. A group of ranks must
 * carry all that has no choice outside the group. */
#include "transfer/world.h"

enum { MOST_TRIED_RANKS = 12, SENT = 0, TAKEN = 1 };

/* Adds an element to the bytes that each set of ranks has the choice of carrying. */
static void add_value(const world *w, int32_t value, int64_t *bytes[2])
{
    uint64_t holders = w->holders[value], takers = w->takers[value], exits = holders;
    int64_t size = w->value_bytes[value], copies = 0;
    for (uint64_t left = takers, node; left; left &= ~node) {
        node = w->neighbours[__builtin_ctzll(left)];
        if (node & holders) {
            exits |= node & takers;
        } else {
            bytes[TAKEN][node & takers] += size;
            copies++;
        }
    }
    if (copies) {
        bytes[SENT][exits] += size;
        bytes[SENT][holders | takers] += (copies - 1) * size;
    }
}

int64_t world_link_bound(const world *w)
{
    if (w->rank_count > MOST_TRIED_RANKS)
        return INT64_MAX;
    size_t groups = (size_t)1 << w->rank_count;
    int64_t bound = 0, *bytes[] = {model_alloc(w->m, groups, sizeof(int64_t)),
                                   model_alloc(w->m, groups, sizeof(int64_t))};
    for (int32_t value = 1; value < w->value_count; value++)
        add_value(w, value, bytes);
    for (int end = SENT; end <= TAKEN; end++) {
        for (size_t member = 1; member < groups; member *= 2)
            for (size_t group = 0; group < groups; group++)
                bytes[end][group] += group & member ? bytes[end][group ^ member] : 0;
        for (size_t group = 1; group < groups; group++) {
            int links = __builtin_popcountll(group);
            int64_t share = (bytes[end][group] + links - 1) / links;
            bound = share > bound ? share : bound;
        }
    }
    return bound;
}

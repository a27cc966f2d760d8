/* The ways that a search has followed from the source, and the plans that they end in. */
#ifndef MESHPLAN_PLAN_SEARCH_TREE_H
#define MESHPLAN_PLAN_SEARCH_TREE_H

#include "plan/search_space.h"

typedef struct mp_way {
    const struct mp_way *earlier; /* NULL at the source */
    mp_state state;
    mp_wide key; /* the best score that a plan through here could have, and then the distance */
    int64_t cost, least_total, peak;
    uint16_t axes; /* of the last move */
    uint8_t op, reduce, pile, rounds, distance;
    bool pending, nested;
} mp_way;

typedef struct mp_tree {
    mp_space space;
    mp_way root;
    mp_wide bound; /* a key at or above it cannot win */
} mp_tree;

void mp_tree_init(mp_tree *tree, mp_planner *planner, mp_objective objective);

/* Leaves the low 32 bits of the key zero. */
mp_way mp_tree_follow(const mp_tree *tree, const mp_way *from, const mp_space_move *move);

/* Offers the plans that end with the way or go on from it in closed form, and lowers the bound.
 * Returns whether no move from there could do better. */
bool mp_tree_offer_endings(mp_tree *tree, const mp_way *way);

/* search_beam.c */

/* Finds a good plan in about that much work, however hard the best one is to find. */
void mp_beam_search(mp_tree *tree, int64_t work);

#endif

/* A sharding for each factor of a rule, and the layouts that follow from it: the one routine that
 * serves every operator. */
#ifndef MESHPLAN_OPS_CHOICE_H
#define MESHPLAN_OPS_CHOICE_H

#include "ops/rule.h"

enum { MP_NO_FACTOR = -1 };

typedef struct mp_choice {
    /* For each axis, an input whose reduction stays pending on it, or MP_NO_INPUT. */
    int keeper[MP_MAX_AXES];
    bool as_given; /* the inputs were found to fit as they lie */

    /* What mp_choice_apply makes of the rest. */
    int factor_on[MP_MAX_AXES];   /* or MP_NO_FACTOR */
    uint8_t pending[MP_MAX_AXES]; /* in the outputs that lack the axis's factor */
    bool divides;                 /* a mean of unequal tiles is taken as a sum */
    uint32_t electorate;          /* the axes along which the tiles' extremes are compared */
    bool needs_fixup;

    mp_sharding factor[MP_MAX_RULE_FACTORS];
} mp_choice;

/* No factor sharded and nothing pending, which every operator allows. */
void mp_choice_clear(const mp_rule *rule, mp_choice *choice);

/* Gives the factors that are still unsharded what `layout` of this tensor says of them. */
void mp_choice_lift(const mp_rule *rule, const mp_slot *slot, const mp_layout *layout,
                    mp_choice *choice);

/* The choice that the inputs make as they lie, applied. Fails with MP_EPRECOND, saying which input
 * stands in the way and why. Fix-ups are allowed only if the request resolves. */
mp_status mp_choice_read(mp_rule *rule, mp_choice *choice, mp_error *err);

/* Decides what stays pending and which fix-ups it takes; fails with MP_EPRECOND if the local
 * operator would be wrong even so. */
mp_status mp_choice_apply(mp_rule *rule, mp_choice *choice, mp_error *err);

/* The layouts under the choice that was applied last. They fail with MP_EPRECOND where the notation
 * has none. */
mp_status mp_choice_input(const mp_rule *rule, const mp_choice *choice, int input, mp_layout *out,
                          mp_error *err);
mp_status mp_choice_output(const mp_rule *rule, const mp_choice *choice, int output, mp_layout *out,
                           mp_error *err);

/* The all-reduce of the tiles' extremes, for a choice with an electorate. */
typedef struct mp_election {
    mp_slot slot;
    mp_layout from, to;
} mp_election;

void mp_choice_election(const mp_rule *rule, const mp_choice *choice, mp_election *out);

/* Whether some rank would take the maximum or minimum of nothing along the factor. */
bool mp_choice_lacks_identity(const mp_rule *rule, const mp_choice *choice, int factor);

#endif

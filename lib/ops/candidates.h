/* The choices among which a request that resolves looks for the cheapest, and the steps between
 * them: each takes one mesh axis to another place. */
#ifndef MESHPLAN_OPS_CANDIDATES_H
#define MESHPLAN_OPS_CANDIDATES_H

#include "ops/choice.h"

enum { MP_MAX_GRAINS = 6, MP_MAX_KEEPERS = 4 };

/* A choice, by mesh axis. It has no padding, so equal ones have equal bytes. */
typedef struct mp_candidate {
    struct mp_axis_place {
        int8_t factor;  /* or MP_NO_FACTOR */
        int8_t order;   /* among that factor's axes */
        int16_t keeper; /* as in mp_choice */
        int32_t blocks; /* that come just before the axis */
    } axis[MP_MAX_AXES];
} mp_candidate;

typedef struct mp_candidate_space {
    const mp_rule *rule;
    struct mp_factor_room {
        int grain_count;
        int64_t grain[MP_MAX_GRAINS]; /* counts of pieces after which an axis is worth trying */
        int64_t divisor;              /* of an unknown extent, as the request's layouts tell */
    } factor[MP_MAX_RULE_FACTORS];
    int keeper_count[MP_MAX_AXES];
    int16_t keeper[MP_MAX_AXES][MP_MAX_KEEPERS];
} mp_candidate_space;

typedef void mp_candidate_visitor(void *context, const mp_candidate *candidate);

void mp_candidate_space_init(mp_candidate_space *space, const mp_rule *rule);

/* Everything whole, which every operator allows. */
mp_candidate mp_candidate_whole(void);

/* Visits those that leave one of the first tensors as it lies, and of the others what fits. */
void mp_candidate_seeds(const mp_candidate_space *space, mp_candidate_visitor *visit,
                        void *context);
void mp_candidate_neighbours(const mp_candidate_space *space, const mp_candidate *from,
                             mp_candidate_visitor *visit, void *context);

/* False if it would cut an unknown extent in a way that nothing says divides it. */
bool mp_candidate_choose(const mp_candidate_space *space, const mp_candidate *candidate,
                         mp_choice *out);

#endif

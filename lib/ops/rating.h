/* What a choice costs: guessed from floors, or asked of the planner. */
#ifndef MESHPLAN_OPS_RATING_H
#define MESHPLAN_OPS_RATING_H

#include "ops/choice.h"
#include "ops/moves.h"

/* In order of weight. */
enum {
    MP_RATE_FAULTS, /* what makes it illegal */
    MP_RATE_TIME,   /* with a topology, and never in a guess */
    MP_RATE_BYTES,
    MP_RATE_ROUNDS,
    MP_RATE_IRREGULAR,  /* moves to uneven tiles or to blocks */
    MP_RATE_CHANGES,    /* axes that change their place */
    MP_RATE_LOOSE_ENDS, /* fix-ups, and reductions left pending */
    MP_RATE_COUNT,
};

typedef struct mp_rating {
    int64_t of[MP_RATE_COUNT];
    bool unsure; /* a guess that may be too high */
    bool loose;  /* a guess that the plans may well exceed: they reduce, or have blocks or uneven
                    tiles */
} mp_rating;

bool mp_rating_below(const mp_rating *a, const mp_rating *b);

typedef struct mp_rater {
    mp_rule *rule;
    mp_problem problem;
    struct mp_known_cost *known; /* the planner's answers so far */
    int known_count, known_limit;
    int64_t work;       /* the planner's so far */
    int64_t cell_limit; /* a move with more is rated illegal, and not planned */
    mp_error refusal;   /* the planner's last, if its status is not MP_OK */
} mp_rater;

/* The rater remembers up to `known_limit` answers, in the request's arena. */
mp_status mp_rater_init(mp_rater *rater, mp_rule *rule, int known_limit);

/* Applies the choice and rates it. Only asking the planner can fail. */
mp_status mp_rate_choice(mp_rater *rater, mp_choice *choice, bool guess, mp_rating *out);

/* Sets `move->from` to the copy of the input that is cheapest to move, and rates that move. */
mp_status mp_rate_input(mp_rater *rater, mp_move *move, bool guess, mp_rating *out);

#endif

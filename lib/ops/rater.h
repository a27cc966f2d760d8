/* Rates a choice by its moves: guessed, or priced by planning them. */
#ifndef MESHPLAN_OPS_RATER_H
#define MESHPLAN_OPS_RATER_H

#include "ops/choice.h"
#include "ops/moves.h"
#include "ops/rating.h"

typedef struct mp_rater {
    mp_rule *rule;
    mp_problem problem;
    enum {
        MP_GUESSING,
        MP_RECALLING, /* takes the plans that the ledger has, and guesses the rest */
        MP_PLANNING,
    } mode;
    bool counts_debts; /* of outputs that have no wanted layout */
    int64_t hopeless;  /* a cost past which the remaining moves are left out of a rating */
    int64_t slack;     /* how far the moves still to plan may exceed their least costs */
    int64_t work_left; /* as mp_plan_terms counts; a move that needs more is rated illegal */
    mp_status status;  /* MP_OK, unless memory ran out */
    mp_error refusal;  /* the planner's last, if its status is not MP_OK */
} mp_rater;

/* The context must have a ledger. */
void mp_rater_init(mp_rater *rater, mp_rule *rule);

/* These two apply the choice. Guessing stops adding once the cost passes `hopeless`. Pricing stops,
 * and rates the choice illegal, once it cannot beat `best`. */
mp_rating mp_rater_guess(mp_rater *rater, mp_choice *choice, int64_t hopeless);
mp_status mp_rater_price(mp_rater *rater, mp_choice *choice, const mp_rating *best, mp_rating *out);

/* Sets `move->from` to the copy of the input that is cheapest to move. */
mp_status mp_pick_source(mp_rule *rule, mp_move *move);

#endif

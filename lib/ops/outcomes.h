/* The few best ways to run a call on given values, by their guessed costs, and the values that each
 * leaves. Values are numbered, so that a repeated layer finds its outcomes by one look-up. */
#ifndef MESHPLAN_OPS_OUTCOMES_H
#define MESHPLAN_OPS_OUTCOMES_H

#include "core/interner.h"
#include "ops/candidates.h"
#include "ops/program.h"

typedef struct mp_outcome {
    mp_candidate candidate;
    int64_t cost, fuss; /* the second breaks ties: rounds, and then changes */
    int32_t *values;    /* for each of the statement's tensors, afterwards */
} mp_outcome;

typedef struct mp_outcomes {
    mp_outcome *at; /* the cheapest first, with the debts of outputs that are taken later */
    int32_t count;
} mp_outcomes;

/* All zero but for the first two fields is empty. */
typedef struct mp_outcome_book {
    mp_op_context *context;
    int64_t work_left; /* once it is spent, a new call gets one outcome */
    mp_interner value_digests, situations;
    MP_LIST(mp_value *) values;
    mp_words debts; /* for each value, what its pending reductions are likely to cost */
    MP_LIST(mp_outcomes) outcomes; /* for each situation */
} mp_outcome_book;

mp_status mp_book_number(mp_outcome_book *book, const mp_value *value, int32_t *number);

/* A call, by its signature, and its inputs' values. */
typedef struct mp_situation {
    mp_digest call;
    int32_t outputs_taken; /* whether a later statement takes any */
    int32_t inputs[];
} mp_situation;

/* Fills in `situation->call`, which holds whatever the inputs' layouts. */
mp_status mp_book_sign(mp_outcome_book *book, const mp_statement *statement,
                       mp_situation *situation);

/* A situation that is new has no outcomes unless `may_survey`. */
mp_status mp_book_outcomes(mp_outcome_book *book, const mp_statement *statement,
                           const mp_situation *situation, bool may_survey, mp_outcomes *out);

#endif

/* One call, from its inputs to its answer. */
#ifndef MESHPLAN_OPS_ANSWER_H
#define MESHPLAN_OPS_ANSWER_H

#include "ops/candidates.h"
#include "ops/moves.h"

typedef struct mp_question {
    const mp_op_call *call;
    mp_value *const *inputs; /* each that moves gains a copy */
    size_t input_count;
    mp_value *const *outputs; /* where to write the first so many */
    size_t output_count;
    const mp_candidate *advised; /* as mp_resolve takes it, or NULL */
} mp_question;

mp_status mp_op_answer(mp_op_context *context, const mp_question *question, mp_inference *out);

/* Plans a move, and counts it in the answer's cost and fingerprint. */
mp_status mp_answer_move(const mp_op_context *context, mp_move move, const mp_view **plan,
                         mp_inference *answer);

/* fixups.c: lists those that the applied choice needs. */
mp_status mp_fixups_list(mp_rule *rule, const mp_choice *choice, mp_inference *out);

#endif

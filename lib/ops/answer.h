/* One call, from its inputs to its answer. */
#ifndef MESHPLAN_OPS_ANSWER_H
#define MESHPLAN_OPS_ANSWER_H

#include "ops/choice.h"
#include "ops/moves.h"

/* Parses the mesh and checks the options, for all ranks and without resolving. */
mp_status mp_op_context_init(mp_op_context *context, mp_arena *arena, mp_mesh_spec mesh,
                             const mp_plan_options *options, mp_error *err);

/* Errors name the operand's own fields. */
mp_status mp_value_parse(const mp_op_context *context, const mp_operand *operand, mp_value *out);

/* Answers the call, and notes each moved input's new layout among its copies. The first
 * `value_count` outputs are also written to `values`. */
mp_status mp_op_answer(const mp_op_context *context, const mp_op_call *call,
                       mp_value *const *inputs, size_t input_count, mp_value *values,
                       size_t value_count, mp_inference *out);

/* Plans a move, and counts it in the answer's cost and fingerprint. */
mp_status mp_answer_move(const mp_op_context *context, mp_move move, const mp_view **plan,
                         mp_inference *answer);

/* fixups.c: lists those that the applied choice needs. */
mp_status mp_fixups_list(mp_rule *rule, const mp_choice *choice, mp_inference *out);

#endif

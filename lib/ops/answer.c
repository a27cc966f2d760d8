#include "ops/answer.h"

#include "ops/rating.h"
#include "ops/resolve.h"
#include "ops/signature.h"
#include "ops/table.h"

#include <string.h>

static mp_status keep_text(const mp_op_context *context, const mp_layout *layout, const char **out)
{
    char text[MP_LAYOUT_TEXT_BYTES];
    size_t length = mp_layout_format(layout, &context->mesh, text);
    *out = mp_arena_copy(context->arena, text, length + 1, 1);
    return *out ? MP_OK : mp_arena_fail(context->arena, context->err);
}

static mp_status keep_layout(const mp_op_context *context, const mp_layout *layout,
                             const mp_layout **out)
{
    *out = mp_arena_copy(context->arena, layout, 1, sizeof *layout);
    return *out ? MP_OK : mp_arena_fail(context->arena, context->err);
}

static mp_status view_move(const mp_op_context *context, mp_move move, mp_view *view)
{
    mp_problem problem;
    const mp_plan *plan;
    mp_arena_mark mark = mp_arena_here(context->arena);
    mp_move_problem_init(context, &problem);
    mp_move_problem_set(move, &problem);
    MP_TRY(mp_plan_build(context->arena, &problem, &plan, context->err));
    if (!context->costs_only)
        return mp_view_build(context->arena, &problem, plan, context->rank, view, context->err);
    *view = (mp_view){.fingerprint = mp_plan_fingerprint(plan),
                      .cost = mp_plan_cost(plan),
                      .item_bytes = problem.item_bytes,
                      .rank = MP_ALL_RANKS,
                      .ndim = (size_t)problem.shape.ndim};
    mp_arena_rewind(context->arena, mark);
    return MP_OK;
}

mp_status mp_answer_move(const mp_op_context *context, mp_move move, const mp_view **plan,
                         mp_inference *answer)
{
    mp_view *view;
    MP_ALLOC(context->arena, view, 1, context->err);
    MP_TRY(view_move(context, move, view));
    mp_sign_digest(&answer->fingerprint, view->fingerprint);
    mp_cost_accumulate(&answer->cost, &view->cost, move.slot->dtype->bytes);
    *plan = view;
    return MP_OK;
}

/* Describes a tensor that the local operator sees in the layout `local`. If it need not move, both
 * ends of `move` are the same pointer. */
static mp_status describe(const mp_op_context *context, mp_slot *slot, mp_move move,
                          const mp_layout *local, mp_op_tensor *tensor, mp_inference *answer)
{
    MP_ALLOC(context->arena, slot->local, slot->shape.ndim, context->err);
    for (int dim = 0; dim < slot->shape.ndim; dim++)
        slot->local[dim] = mp_local_extent(context, &local->dim[dim], slot->shape.extent[dim]);
    tensor->shape = slot->shape;
    tensor->local_shape = slot->local;
    tensor->dtype = slot->dtype->name;
    tensor->from = NULL;
    tensor->plan = NULL;
    mp_sign_tensor(&answer->fingerprint, &slot->shape, move.to);
    MP_TRY(keep_text(context, move.to, &tensor->layout));
    if (move.from == move.to)
        return MP_OK;
    MP_TRY(keep_text(context, move.from, &tensor->from));
    return mp_answer_move(context, move, &tensor->plan, answer);
}

/* A copy with a reduction done becomes the tensor's own, so that it is not done twice. */
static mp_status note_copy(const mp_op_context *context, mp_value *value, const mp_layout *layout)
{
    const mp_layout *own = value->copies[0];
    int at = memcmp(own->pending, layout->pending, sizeof own->pending) == 0;
    value->copy_count += value->copy_count < MP_MAX_COPIES;
    for (int i = value->copy_count - 1; i > at; i--)
        value->copies[i] = value->copies[i - 1];
    return keep_layout(context, layout, &value->copies[at]);
}

static mp_status describe_input(mp_rule *rule, const mp_choice *choice, int index,
                                mp_op_tensor *tensor, mp_inference *answer)
{
    const mp_op_context *context = rule->context;
    mp_slot *slot = &rule->inputs[index];
    mp_move move = {slot, slot->value->copies[0], slot->value->copies[0]};
    mp_layout needed;
    if (!choice->as_given) {
        MP_TRY(mp_choice_input(rule, choice, index, &needed, rule->err));
        mp_layout_simplify(&needed, &context->mesh, &slot->shape);
        move.to = &needed;
        if (slot->value->copy_count > 1) {
            mp_rater rater;
            mp_rating rating;
            MP_TRY(mp_rater_init(&rater, rule, 0));
            MP_TRY(mp_rate_input(&rater, &move, false, &rating));
        }
        if (mp_move_needed(&context->mesh, move))
            MP_TRY(note_copy(context, slot->value, &needed));
        else
            move.to = move.from;
    }
    return describe(context, slot, move, move.to, tensor, answer);
}

static mp_status describe_output(mp_rule *rule, const mp_choice *choice, int index,
                                 mp_op_tensor *tensor, mp_inference *answer, mp_value *value)
{
    const mp_op_context *context = rule->context;
    mp_slot *slot = &rule->outputs[index];
    mp_layout made;
    MP_TRY(mp_choice_output(rule, choice, index, &made, rule->err));
    mp_layout_simplify(&made, &context->mesh, &slot->shape);
    mp_move move = {slot, &made, slot->wanted ? slot->wanted : &made};
    if (slot->wanted && !mp_move_needed(&context->mesh, move))
        move.from = move.to;
    MP_TRY(describe(context, slot, move, &made, tensor, answer));
    if (!value)
        return MP_OK;
    *value = (mp_value){slot->shape, slot->dtype, move.from == move.to ? 1 : 2, {NULL}};
    if (move.from != move.to)
        MP_TRY(keep_layout(context, move.from, &value->copies[1]));
    return keep_layout(context, move.to, &value->copies[0]);
}

/* Whether the choice that was read needs no move at all. */
static bool is_final(const mp_rule *rule, const mp_choice *choice)
{
    for (int i = 0; i < rule->output_count; i++) {
        const mp_slot *slot = &rule->outputs[i];
        mp_layout made;
        if (mp_choice_output(rule, choice, i, &made, NULL) != MP_OK ||
            (slot->wanted &&
             mp_move_needed(&rule->context->mesh, (mp_move){slot, &made, slot->wanted})))
            return false;
    }
    return !choice->electorate;
}

static mp_status choose(mp_rule *rule, mp_choice *choice)
{
    if (!rule->context->resolve)
        return mp_choice_read(rule, choice, rule->err);
    if (mp_choice_read(rule, choice, NULL) == MP_OK && is_final(rule, choice))
        return MP_OK;
    return mp_resolve(rule, choice);
}

mp_status mp_op_answer(const mp_op_context *context, const mp_op_call *call,
                       mp_value *const *inputs, size_t input_count, mp_value *values,
                       size_t value_count, mp_inference *out)
{
    mp_rule rule;
    mp_choice choice;
    mp_op_tensor *tensors;
    MP_TRY(mp_rule_build(context, call, inputs, input_count, &rule));
    if (value_count > (size_t)rule.output_count)
        return mp_fail(context->err, MP_EINVAL, "outputs: %zu names, but the call has %d outputs",
                       value_count, rule.output_count);
    MP_TRY(choose(&rule, &choice));

    MP_ALLOC(context->arena, tensors, rule.input_count + rule.output_count, context->err);
    mp_inference answer = {
        .fingerprint = mp_sign_operator(&rule),
        .inputs = tensors,
        .outputs = tensors + input_count,
        .input_count = input_count,
        .output_count = (size_t)rule.output_count,
        .reshapes = strcmp(rule.row->kind->family, "reshape") == 0,
    };
    for (int i = 0; i < rule.input_count; i++)
        MP_TRY(describe_input(&rule, &choice, i, tensors++, &answer));
    for (int i = 0; i < rule.output_count; i++)
        MP_TRY(describe_output(&rule, &choice, i, tensors++, &answer,
                               (size_t)i < value_count ? &values[i] : NULL));
    if (context->resolve)
        MP_TRY(mp_fixups_list(&rule, &choice, &answer));
    if (rule.row->kind->localize)
        MP_TRY(rule.row->kind->localize(&rule, &choice));
    answer.op = rule.local_op;
    answer.arg_count = rule.arg_count;
    answer.args = mp_arena_copy(context->arena, rule.args, rule.arg_count, sizeof *rule.args);
    if (!answer.args)
        return mp_arena_fail(context->arena, context->err);
    *out = answer;
    return MP_OK;
}

#include "meshplan/propagate.h"

#include "ops/answer.h"
#include "ops/moves.h"
#include "ops/resolve.h"
#include "ops/signature.h"

#include <string.h>

typedef struct binding {
    const char *name; /* NULL while the place is free */
    mp_value *value;
} binding;

/* The tensors by name, with open addressing. It is never more than half full. */
typedef struct scope {
    binding *bindings;
    size_t mask;
} scope;

static mp_status open_scope(mp_arena *arena, const mp_propagate_request *request, scope *out,
                            mp_error *err)
{
    size_t names = request->tensor_count;
    for (size_t i = 0; i < request->call_count; i++)
        names += request->calls[i].output_count;
    for (out->mask = 1; out->mask / 2 < names;)
        out->mask = 2 * out->mask + 1;
    out->bindings = mp_arena_zeroed(arena, out->mask + 1, sizeof *out->bindings);
    return out->bindings ? MP_OK : mp_arena_fail(arena, err);
}

static const char *or_empty(const char *name)
{
    return name ? name : "";
}

static binding *place_of(const scope *names, const char *name)
{
    size_t at;
    memcpy(&at, mp_digest_of(name, strlen(name)).bytes, sizeof at);
    while (names->bindings[at & names->mask].name &&
           strcmp(names->bindings[at & names->mask].name, name) != 0)
        at++;
    return &names->bindings[at & names->mask];
}

static mp_status read_tensor(const mp_op_context *context, scope *names,
                             const mp_program_tensor *tensor)
{
    const char *name = or_empty(tensor->name);
    binding *place = place_of(names, name);
    if (!*name)
        return mp_fail(context->err, MP_EINVAL, "name: missing");
    if (place->name)
        return mp_fail(context->err, MP_EINVAL, "name: \"%.64s\" is an earlier tensor's", name);
    place->name = name;
    MP_ALLOC(context->arena, place->value, 1, context->err);
    return mp_value_parse(context, &tensor->operand, place->value);
}

static mp_status run_call(const mp_op_context *context, scope *names, const mp_program_call *call,
                          mp_inference *out)
{
    mp_value **inputs, *outputs;
    if (call->input_count > MP_MAX_OPERANDS || call->output_count > MP_MAX_OPERANDS)
        return mp_fail(context->err, MP_ELIMIT, "%s: more than the limit of %d tensors",
                       call->input_count > MP_MAX_OPERANDS ? "inputs" : "outputs", MP_MAX_OPERANDS);
    MP_ALLOC(context->arena, inputs, call->input_count, context->err);
    MP_ALLOC(context->arena, outputs, call->output_count, context->err);
    for (size_t i = 0; i < call->input_count; i++) {
        inputs[i] = place_of(names, or_empty(call->inputs[i]))->value;
        if (!inputs[i])
            return mp_fail(context->err, MP_EINVAL,
                           "inputs[%zu]: no tensor and no earlier output is named \"%.64s\"", i,
                           or_empty(call->inputs[i]));
    }
    MP_TRY(mp_op_answer(context, &call->call, inputs, call->input_count, outputs,
                        call->output_count, out));
    for (size_t i = 0; i < call->output_count; i++)
        if (*or_empty(call->outputs[i]))
            *place_of(names, call->outputs[i]) = (binding){call->outputs[i], &outputs[i]};
    return MP_OK;
}

mp_status mp_propagate(mp_arena *arena, const mp_propagate_request *request,
                       const mp_progress *progress, mp_propagation *out, mp_error *err)
{
    mp_op_context context;
    scope names;
    mp_inference *calls;
    if (request->call_count > MP_MAX_PROGRAM_CALLS)
        return mp_fail(err, MP_ELIMIT, "calls: %zu calls, above the limit of %d",
                       request->call_count, MP_MAX_PROGRAM_CALLS);
    MP_TRY(mp_op_context_init(&context, arena, request->mesh, &request->options, err));
    context.resolve = context.costs_only = true;
    context.no_blocks = request->no_blocks;
    MP_TRY(mp_decisions_keep(&context));
    MP_TRY(open_scope(arena, request, &names, err));
    MP_ALLOC(arena, calls, request->call_count, err);
    for (size_t i = 0; i < request->tensor_count; i++) {
        mp_status status = read_tensor(&context, &names, &request->tensors[i]);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "tensors[%zu].", i);
    }

    mp_propagation answer = {.calls = calls, .call_count = request->call_count};
    for (size_t i = 0; i < request->call_count; i++) {
        if (!mp_progress_report(progress, (int64_t)i, (int64_t)answer.call_count))
            return mp_fail(err, MP_ECANCELLED, "calls: cancelled after %zu", i);
        mp_status status = run_call(&context, &names, &request->calls[i], &calls[i]);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "calls[%zu].", i);
        mp_sign_digest(&answer.fingerprint, calls[i].fingerprint);
        mp_cost_accumulate(&answer.cost, &calls[i].cost, 1);
    }
    *out = answer;
    return MP_OK;
}

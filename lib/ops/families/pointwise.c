/* Operators whose output has the shape of their inputs, broadcast together. */
#include "ops/args.h"
#include "ops/dtypes.h"
#include "ops/table.h"

#include <math.h>

/* Some arguments make an operator other than linear, or other than increasing. */
static mp_status narrow_reductions(mp_rule *rule)
{
    double alpha = 1;
    MP_TRY(mp_arg_number(rule, "alpha", &alpha));
    for (int i = 0; i < rule->input_count; i++) {
        mp_slot *slot = &rule->inputs[i];
        if (mp_arg_find(rule, "rounding_mode"))
            slot->passes = 0;
        /* Integers wrap around, as the lowest does when it stands for an empty tile's maximum. */
        bool arithmetic =
            rule->row->kind->passes[0] & MP_KIND_SUM && !(slot->passes & MP_KINDS_LOGIC);
        if ((arithmetic && !mp_dtype_inexact(slot->dtype)) ||
            (slot->term == 2 && !(alpha > 0 && isfinite(alpha))))
            slot->passes &= ~(unsigned)MP_KINDS_ORDER;
    }
    return MP_OK;
}

mp_status mp_derive_pointwise(mp_rule *rule)
{
    mp_shape shape;
    shape.ndim = 0;
    for (int i = 0; i < rule->input_count; i++)
        MP_TRY(mp_rule_widen(rule, i, 0, rule->inputs[i].shape.ndim, &shape));
    MP_TRY(mp_rule_add_outputs(rule, 1));
    for (int dim = 0; dim < shape.ndim; dim++)
        mp_rule_append(rule, rule->outputs, mp_rule_add_factor(rule, shape.extent[dim]));
    for (int i = 0; i < rule->input_count; i++)
        MP_TRY(mp_rule_align(rule, i, 0, rule->inputs[i].shape.ndim, rule->outputs));
    rule->broadcasts = true;
    return narrow_reductions(rule);
}

mp_status mp_derive_negation(mp_rule *rule)
{
    rule->reverses_order = true;
    return mp_derive_pointwise(rule);
}

mp_status mp_derive_clamp(mp_rule *rule)
{
    if (rule->input_count == 1 && rule->arg_count == 0)
        return mp_fail(rule->err, MP_EINVAL, "args.min: missing; clamp needs a min or a max");
    return mp_derive_pointwise(rule);
}

mp_status mp_derive_masked_fill(mp_rule *rule)
{
    if (rule->input_count == 3 && rule->inputs[2].shape.ndim > 0)
        return mp_fail(rule->err, MP_EINVAL, "inputs[2].shape: the value must be a scalar");
    MP_TRY(mp_derive_pointwise(rule));
    rule->outputs->dtype = rule->inputs[0].dtype;
    return MP_OK;
}

/* Requires `shape` to be that of the last dimensions of the first input. */
static mp_status match_normalized(mp_rule *rule, const mp_shape *shape, int input)
{
    int first = rule->inputs[0].shape.ndim - shape->ndim;
    for (int dim = 0; dim < shape->ndim; dim++) {
        if (first < 0 || shape->extent[dim] < MP_UNKNOWN ||
            !mp_rule_unify(rule, first + dim, shape->extent[dim]))
            return input == 0
                       ? mp_fail(rule->err, MP_EINVAL,
                                 "args.normalized_shape: the input's shape does not end so")
                       : mp_fail(rule->err, MP_EINVAL,
                                 "inputs[%d].shape: the input's shape does not end so", input);
        rule->factor[first + dim].whole = true;
        if (input > 0)
            mp_slot_link(&rule->inputs[input], dim, first + dim);
    }
    return MP_OK;
}

mp_status mp_derive_layer_norm(mp_rule *rule)
{
    const mp_shape *input = &rule->inputs[0].shape;
    mp_shape normalized = {input->ndim > 0, {MP_UNKNOWN}};
    if (rule->input_count > 1)
        normalized = rule->inputs[1].shape;
    MP_TRY(mp_arg_shape(rule, "normalized_shape", &normalized));
    if (normalized.ndim == 0)
        return mp_fail(rule->err, MP_EINVAL, "args.normalized_shape: it needs a dimension");
    mp_rule_factor_input(rule);
    MP_TRY(match_normalized(rule, &normalized, 0));
    for (int i = 1; i < rule->input_count; i++) {
        if (rule->inputs[i].shape.ndim != normalized.ndim)
            return mp_fail(rule->err, MP_EINVAL,
                           "inputs[%d].shape: %d dimensions, but normalized_shape has %d", i,
                           rule->inputs[i].shape.ndim, normalized.ndim);
        MP_TRY(match_normalized(rule, &rule->inputs[i].shape, i));
    }
    MP_TRY(mp_rule_add_outputs_alike(rule, 1));
    rule->outputs[0].dtype = rule->inputs[0].dtype;
    return mp_arg_set_ints(rule, "normalized_shape",
                           &rule->outputs[0].shape.extent[input->ndim - normalized.ndim],
                           (size_t)normalized.ndim);
}

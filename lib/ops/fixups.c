/* The changes to the local call that a choice relies on. */
#include "ops/answer.h"

#include <string.h>

static mp_status name_axes(const mp_op_context *context, const mp_sharding *axes, const char **out)
{
    char *text;
    MP_ALLOC(context->arena, text, axes->count * (MP_MAX_AXIS_NAME + 1), context->err);
    *out = text;
    for (int i = 0; i < axes->count; i++)
        text = stpcpy(stpcpy(text, i > 0 ? "," : ""), context->mesh.name[axes->factor[i]]);
    return MP_OK;
}

static mp_sharding axes_in(uint32_t mask)
{
    mp_sharding axes = {0};
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        if (mask >> axis & 1)
            axes.factor[axes.count++] = axis;
    return axes;
}

static int dim_of_factor(const mp_slot *slot, int factor)
{
    const mp_part *part = slot->part;
    while (part->factor[0] != factor)
        part++;
    return part->dim;
}

static mp_status state_mask(const mp_rule *rule, const mp_choice *choice, int index, mp_fixup *out)
{
    const mp_op_context *context = rule->context;
    const mp_factor *factor = &rule->factor[index];
    const mp_sharding *axes = &choice->factor[index];
    /* Of the first two inputs, one holds the indices and the other is indexed. */
    int dim = dim_of_factor(&rule->inputs[1 - factor->indexed_by], index);
    *out = (mp_fixup){"mask", factor->indexed_by, dim,
                      NULL,   MP_UNKNOWN,         mp_local_extent(context, axes, factor->extent)};
    if (context->rank != MP_ALL_RANKS && factor->extent != MP_UNKNOWN) {
        mp_span span = {0, factor->extent};
        for (int i = 0; i < axes->count; i++)
            span = mp_span_chunk(span, context->mesh.size[axes->factor[i]],
                                 context->coordinate[axes->factor[i]]);
        out->offset = span.start;
    }
    return name_axes(context, axes, &out->axes);
}

static mp_status state_once(const mp_rule *rule, int input, mp_fixup *out)
{
    const mp_op_context *context = rule->context;
    mp_sharding axes = axes_in(rule->inputs[input].once);
    int64_t place = 0;
    for (int i = 0; i < axes.count; i++)
        place = place * context->mesh.size[axes.factor[i]] + context->coordinate[axes.factor[i]];
    *out = (mp_fixup){
        "once", input, -1, NULL, context->rank == MP_ALL_RANKS ? MP_UNKNOWN : place, MP_UNKNOWN};
    return name_axes(context, &axes, &out->axes);
}

/* "divide" or "identity", which concern all the reduced dimensions together. */
static mp_status state_reduction(mp_rule *rule, const mp_choice *choice, mp_fixup *out)
{
    int64_t extents[MP_MAX_RULE_FACTORS];
    int count = 0;
    uint32_t mask = 0;
    for (int factor = 0; factor < rule->factor_count; factor++)
        if (rule->factor[factor].reduce)
            extents[count++] = rule->factor[factor].extent;
    for (int axis = 0; axis < rule->context->mesh.axis_count; axis++)
        if (choice->factor_on[axis] != MP_NO_FACTOR && rule->factor[choice->factor_on[axis]].reduce)
            mask |= 1U << axis;
    *out = (mp_fixup){"identity", -1, -1, NULL, MP_UNKNOWN, MP_UNKNOWN};
    if (choice->divides) {
        rule->local_op = "sum";
        out->kind = "divide";
        out->size = mp_extent_product(extents, count);
    }
    mp_sharding axes = axes_in(mask);
    return name_axes(rule->context, &axes, &out->axes);
}

mp_status mp_fixups_list(mp_rule *rule, const mp_choice *choice, mp_inference *out)
{
    mp_fixup *fixups;
    MP_ALLOC(rule->context->arena, fixups, choice->needs_fixup ? rule->input_count + 2 : 1,
             rule->err);
    out->fixups = fixups;
    bool lacks_identity = false;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        lacks_identity = lacks_identity || mp_choice_lacks_identity(rule, choice, factor);
        if (rule->factor[factor].indexed_by != MP_NO_INPUT && choice->factor[factor].count > 0)
            MP_TRY(state_mask(rule, choice, factor, &fixups[out->fixup_count++]));
    }
    for (int i = 0; i < rule->input_count; i++)
        if (rule->inputs[i].once)
            MP_TRY(state_once(rule, i, &fixups[out->fixup_count++]));
    if (lacks_identity || choice->divides)
        MP_TRY(state_reduction(rule, choice, &fixups[out->fixup_count++]));
    return MP_OK;
}

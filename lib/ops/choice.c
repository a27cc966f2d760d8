#include "ops/choice.h"

#include "ops/regroup.h"
#include "ops/table.h"

#include <string.h>

static const int32_t first_rank[MP_MAX_AXES];

static void copy_sharding(mp_sharding *to, const mp_sharding *from)
{
    to->count = from->count;
    for (int i = 0; i < from->count; i++)
        to->factor[i] = from->factor[i];
}

static bool is_plain(const mp_part *part)
{
    return part->dim_count == 1 && part->factor_count == 1 && part->start == MP_NO_WINDOW;
}

static mp_run factors_of(const mp_rule *rule, const mp_part *part, int64_t *extents)
{
    for (int i = 0; i < part->factor_count; i++)
        extents[i] = rule->factor[part->factor[i]].extent;
    return (mp_run){part->factor_count, extents};
}

static mp_run dims_of(const mp_slot *slot, const mp_part *part)
{
    return (mp_run){part->dim_count, &slot->shape.extent[part->dim]};
}

void mp_choice_clear(const mp_rule *rule, mp_choice *choice)
{
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        choice->keeper[axis] = MP_NO_INPUT;
    for (int factor = 0; factor < rule->factor_count; factor++)
        choice->factor[factor].count = 0;
    choice->as_given = false;
}

void mp_choice_lift(const mp_rule *rule, const mp_slot *slot, const mp_layout *layout,
                    mp_choice *choice)
{
    for (const mp_part *part = slot->part; part < slot->part + slot->part_count; part++) {
        const mp_sharding *given = &layout->dim[part->dim];
        mp_sharding lifted[MP_MAX_PART_FACTORS];
        int64_t extents[MP_MAX_PART_FACTORS];
        mp_run factors = factors_of(rule, part, extents), dims = dims_of(slot, part);
        if (!is_plain(part)) {
            if (part->start != MP_NO_WINDOW
                    ? !mp_window_lift(given, *dims.extent, rule->factor[part->factor[0]].extent,
                                      lifted)
                    : !mp_regroup(&rule->context->mesh, dims, given, factors, lifted))
                continue;
            given = lifted;
        }
        for (int i = 0; i < part->factor_count; i++)
            if (choice->factor[part->factor[i]].count == 0)
                copy_sharding(&choice->factor[part->factor[i]], &given[i]);
    }
}

static bool project_part(const mp_rule *rule, const mp_choice *choice, const mp_slot *slot,
                         const mp_part *part, mp_sharding *out)
{
    const mp_sharding *first = &choice->factor[part->factor[0]];
    if (is_plain(part)) {
        copy_sharding(out, first);
        return true;
    }
    int64_t extents[MP_MAX_PART_FACTORS];
    mp_run factors = factors_of(rule, part, extents), dims = dims_of(slot, part);
    if (part->start != MP_NO_WINDOW)
        return mp_window_project(first, rule->factor[part->factor[0]].extent,
                                 (mp_span){part->start, part->start + *dims.extent}, out);
    mp_sharding chosen[MP_MAX_PART_FACTORS];
    for (int i = 0; i < part->factor_count; i++)
        copy_sharding(&chosen[i], &choice->factor[part->factor[i]]);
    return mp_regroup(&rule->context->mesh, factors, chosen, dims, out);
}

/* Returns the part that has no sharding, or NULL. */
static const mp_part *project(const mp_rule *rule, const mp_choice *choice, const mp_slot *slot,
                              mp_layout *out)
{
    out->ndim = slot->shape.ndim;
    for (int dim = 0; dim < out->ndim; dim++)
        out->dim[dim].count = 0;
    for (const mp_part *part = slot->part; part < slot->part + slot->part_count; part++)
        if (!project_part(rule, choice, slot, part, &out->dim[part->dim]))
            return part;
    return NULL;
}

/* Names the first input dimension that is sharded on the factor, and then `reason`. */
static mp_status refuse(const mp_rule *rule, int factor, const char *reason, mp_error *err)
{
    for (int i = 0; i < rule->input_count && err; i++) {
        const mp_slot *slot = &rule->inputs[i];
        for (const mp_part *part = slot->part; part < slot->part + slot->part_count; part++)
            if (memchr(part->factor, factor, part->factor_count) &&
                slot->value->copies[0]->dim[part->dim].count > 0)
                return mp_fail(err, MP_EPRECOND, "inputs[%d]: dimension %d is sharded, %s", i,
                               part->dim, reason);
    }
    return mp_fail(err, MP_EPRECOND, "inputs[0]: it is sharded, %s", reason);
}

static mp_status refuse_part(const mp_rule *rule, const mp_choice *choice, const mp_part *part,
                             mp_error *err)
{
    int last = part->factor_count - 1;
    while (last > 0 && choice->factor[part->factor[last]].count == 0)
        last--;
    return refuse(rule, part->factor[last],
                  part->start != MP_NO_WINDOW
                      ? "and the pieces do not line up with its blocks"
                      : "and no layout of the new shape leaves every element on its rank",
                  err);
}

mp_status mp_choice_input(const mp_rule *rule, const mp_choice *choice, int input, mp_layout *out,
                          mp_error *err)
{
    const mp_slot *slot = &rule->inputs[input];
    const mp_part *failed = project(rule, choice, slot, out);
    memcpy(out->pending, slot->kept, sizeof out->pending);
    return failed ? refuse_part(rule, choice, failed, err) : MP_OK;
}

/* Some blocks cut nothing, as those after the last index is reached. */
static bool spell_without_blocks(const mp_rule *rule, const mp_slot *slot, mp_layout *layout)
{
    for (int dim = 0; dim < layout->ndim; dim++) {
        mp_run run = {1, &slot->shape.extent[dim]};
        mp_sharding given = layout->dim[dim];
        if (mp_sharding_blocked(&given) &&
            !mp_regroup(&rule->context->mesh, run, &given, run, &layout->dim[dim]))
            return false;
    }
    return !mp_layout_blocked(layout);
}

mp_status mp_choice_output(const mp_rule *rule, const mp_choice *choice, int output, mp_layout *out,
                           mp_error *err)
{
    const mp_slot *slot = &rule->outputs[output];
    const mp_part *failed = project(rule, choice, slot, out);
    if (failed)
        return refuse_part(rule, choice, failed, err);
    memcpy(out->pending, choice->pending, sizeof out->pending);
    uint32_t elected = output < rule->output_count - 1 ? choice->electorate : 0;
    for (int axis = 0; axis < rule->context->mesh.axis_count; axis++) {
        int factor = choice->factor_on[axis];
        if (elected >> axis & 1 || (factor != MP_NO_FACTOR && slot->factors >> factor & 1))
            out->pending[axis] = MP_REDUCE_NONE;
    }
    if (rule->context->no_blocks && !slot->wanted && !spell_without_blocks(rule, slot, out))
        return mp_fail(err, MP_EPRECOND,
                       "inputs[0]: output %d would have blocks, which the request turns off",
                       output);
    return MP_OK;
}

void mp_choice_election(const mp_rule *rule, const mp_choice *choice, mp_election *out)
{
    out->slot = rule->outputs[0];
    out->slot.dtype = rule->inputs[0].dtype;
    project(rule, choice, &out->slot, &out->to);
    memset(out->to.pending, MP_REDUCE_NONE, sizeof out->to.pending);
    out->from = out->to;
    for (int axis = 0; axis < rule->context->mesh.axis_count; axis++)
        if (choice->electorate >> axis & 1)
            out->from.pending[axis] = (uint8_t)rule->row->reduce;
}

/* The first rank's share is the largest. */
static bool shares_equal(const mp_mesh *mesh, const mp_sharding *sharding, int64_t extent)
{
    int32_t shards = mp_sharding_shards(sharding, mesh);
    return extent == MP_UNKNOWN ||
           (extent % shards == 0 &&
            mp_sharding_extent(sharding, mesh, extent, first_rank) == extent / shards);
}

int64_t mp_local_extent(const mp_op_context *context, const mp_sharding *sharding, int64_t extent)
{
    const mp_mesh *mesh = &context->mesh;
    if (sharding->count == 0 || extent == MP_UNKNOWN)
        return extent;
    if (context->rank == MP_ALL_RANKS && !shares_equal(mesh, sharding, extent))
        return MP_UNKNOWN;
    return mp_sharding_extent(sharding, mesh, extent, context->coordinate);
}

/* Tries the coordinates of the axes from `at` on. Along the last, the last share is the least. */
static bool some_share_empty(const mp_mesh *mesh, const mp_sharding *sharding, int64_t extent,
                             int at, int32_t *coordinate)
{
    if (at == sharding->count)
        return mp_sharding_extent(sharding, mesh, extent, coordinate) == 0;
    int axis = sharding->factor[at];
    if (axis < 0)
        return some_share_empty(mesh, sharding, extent, at + 1, coordinate);
    int32_t least = at == sharding->count - 1 ? mesh->size[axis] - 1 : 0;
    for (coordinate[axis] = mesh->size[axis] - 1; coordinate[axis] >= least; coordinate[axis]--)
        if (some_share_empty(mesh, sharding, extent, at + 1, coordinate))
            return true;
    return false;
}

bool mp_choice_lacks_identity(const mp_rule *rule, const mp_choice *choice, int factor)
{
    const mp_mesh *mesh = &rule->context->mesh;
    const mp_sharding *sharding = &choice->factor[factor];
    int64_t extent = rule->factor[factor].extent;
    int32_t coordinate[MP_MAX_AXES] = {0};
    return MP_KINDS_ORDER >> rule->factor[factor].reduce & 1 &&
           !shares_equal(mesh, sharding, extent) &&
           some_share_empty(mesh, sharding, extent, 0, coordinate);
}

static mp_status apply_factor(const mp_rule *rule, mp_choice *choice, int index, mp_error *err)
{
    const mp_op_context *context = rule->context;
    const mp_factor *factor = &rule->factor[index];
    const mp_sharding *sharding = &choice->factor[index];
    if (factor->whole)
        return refuse(rule, index, "but the operator needs it whole", err);
    if (mp_rule_indexes(rule, index)) {
        if (mp_sharding_blocked(sharding))
            return refuse(rule, index, "in blocks, but it is indexed", err);
        if (!context->resolve)
            return refuse(rule, index, "so the indices into it need a mask", err);
        choice->needs_fixup = true;
    }
    if (factor->reduce == MP_REDUCE_AVG &&
        !shares_equal(&context->mesh, sharding, factor->extent)) {
        if (!context->resolve || rule->row->reduce != MP_REDUCE_AVG)
            return refuse(rule, index, "unevenly, so an average of averages would be wrong", err);
        choice->divides = choice->needs_fixup = true;
    }
    if (!context->resolve && mp_choice_lacks_identity(rule, choice, index))
        return refuse(rule, index, "and some ranks have nothing of it to reduce", err);
    for (int i = 0; i < sharding->count; i++) {
        int axis = sharding->factor[i];
        if (axis >= 0 && choice->factor_on[axis] != MP_NO_FACTOR)
            return refuse(rule, index, "over an axis that cuts another dimension of another input",
                          err);
        if (axis < 0)
            continue;
        choice->factor_on[axis] = index;
        choice->electorate |= (uint32_t)(rule->elects && factor->reduce) << axis;
    }
    return MP_OK;
}

mp_status mp_choice_apply(mp_rule *rule, mp_choice *choice, mp_error *err)
{
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        choice->factor_on[axis] = MP_NO_FACTOR;
    choice->divides = choice->needs_fixup = false;
    choice->electorate = 0;
    for (int factor = 0; factor < rule->factor_count; factor++)
        if (choice->factor[factor].count > 0)
            MP_TRY(apply_factor(rule, choice, factor, err));
    return mp_pending_decide(rule, choice, err);
}

static mp_status check_input(const mp_rule *rule, const mp_choice *choice, int input, mp_error *err)
{
    const mp_mesh *mesh = &rule->context->mesh;
    const mp_slot *slot = &rule->inputs[input];
    const mp_layout *given = slot->value->copies[0];
    mp_layout needed;
    MP_TRY(mp_choice_input(rule, choice, input, &needed, err));
    for (int dim = 0; dim < needed.ndim; dim++) {
        int64_t extent = slot->shape.extent[dim];
        if (mp_same_tiles(mesh, extent, &given->dim[dim], &needed.dim[dim]) ||
            (rule->broadcasts && extent == 1 && given->dim[dim].count == 0))
            continue;
        if (!err || needed.dim[dim].count == 0)
            return mp_fail(err, MP_EPRECOND,
                           "inputs[%d]: dimension %d is sharded, but the operator needs it whole",
                           input, dim);
        char text[MP_LAYOUT_TEXT_BYTES];
        mp_layout_format(&needed, mesh, text);
        return mp_fail(err, MP_EPRECOND,
                       "inputs[%d]: its tiles along dimension %d disagree with another input's; it "
                       "would need the layout %.200s",
                       input, dim, text);
    }
    for (int axis = 0; axis < mesh->axis_count; axis++)
        if (given->pending[axis] != needed.pending[axis])
            return mp_fail(err, MP_EPRECOND,
                           "inputs[%d]: the pending %s on %s does not pass through %s; it must be "
                           "reduced first",
                           input, mp_reduce_name(given->pending[axis]), mesh->name[axis],
                           rule->row->name);
    return MP_OK;
}

mp_status mp_choice_read(mp_rule *rule, mp_choice *choice, mp_error *err)
{
    mp_choice_clear(rule, choice);
    for (int i = 0; i < rule->input_count; i++) {
        const mp_layout *given = rule->inputs[i].value->copies[0];
        mp_choice_lift(rule, &rule->inputs[i], given, choice);
        for (int axis = 0; axis < rule->context->mesh.axis_count; axis++)
            if (given->pending[axis] && choice->keeper[axis] == MP_NO_INPUT)
                choice->keeper[axis] = i;
    }
    MP_TRY(mp_choice_apply(rule, choice, err));
    for (int i = 0; i < rule->input_count; i++)
        MP_TRY(check_input(rule, choice, i, err));
    choice->as_given = true;
    return MP_OK;
}

/* Reads a request for one operator. */
#include "core/arithmetic.h"
#include "ops/answer.h"
#include "ops/table.h"

#include <string.h>

mp_status mp_op_context_init(mp_op_context *context, mp_arena *arena, mp_mesh_spec mesh,
                             const mp_plan_options *options, mp_error *err)
{
    context->arena = arena;
    context->err = err;
    context->options = *options;
    context->resolve = context->no_blocks = context->costs_only = false;
    context->rank = MP_ALL_RANKS;
    context->decisions = NULL;
    memset(context->coordinate, 0, sizeof context->coordinate);
    if ((unsigned)options->steps > MP_PROFILE_CLASSIC)
        return mp_fail(err, MP_EINVAL, "steps: unknown profile %d", (int)options->steps);
    MP_TRY(mp_mesh_parse(mesh, "mesh", "ranks", &context->mesh, err));
    MP_TRY(mp_topology_resolve(&options->topology, &context->options.topology, err));
    return mp_topology_covers(&context->options.topology, &context->mesh, err);
}

mp_status mp_value_parse(const mp_op_context *context, const mp_operand *operand, mp_value *out)
{
    mp_error *err = context->err;
    mp_layout *layout;
    MP_ALLOC(context->arena, layout, 1, err);
    MP_TRY(mp_dtype_parse("dtype", operand->dtype, &out->dtype, err));
    if (operand->shape)
        MP_TRY(mp_shape_build("shape", operand->shape, operand->ndim, out->dtype->bytes,
                              &out->shape, err));
    MP_TRY(mp_layout_parse("layout", operand->layout, &context->mesh,
                           operand->shape ? &out->shape : NULL, layout, err));
    out->shape.ndim = layout->ndim;
    for (int dim = 0; dim < layout->ndim && !operand->shape; dim++)
        out->shape.extent[dim] = MP_UNKNOWN;
    mp_layout_simplify(layout, &context->mesh, &out->shape);
    out->copy_count = 1;
    out->copies[0] = layout;
    return MP_OK;
}

mp_status mp_infer(mp_arena *arena, const mp_infer_request *request, int32_t rank,
                   mp_inference *out, mp_error *err)
{
    mp_op_context context;
    MP_TRY(mp_op_context_init(&context, arena, request->mesh, &request->options, err));
    context.resolve = request->resolve || request->call.wanted_count > 0;
    context.no_blocks = request->no_blocks;
    context.rank = rank;
    if (rank != MP_ALL_RANKS) {
        int32_t position;
        MP_TRY(mp_mesh_locate(&context.mesh, rank, &position, err));
        mp_mesh_coordinates(&context.mesh, position, context.coordinate);
    }
    if (request->input_count > MP_MAX_OPERANDS)
        return mp_fail(err, MP_ELIMIT, "inputs: %zu tensors, above the limit of %d",
                       request->input_count, MP_MAX_OPERANDS);

    mp_value *values, **inputs;
    MP_ALLOC(arena, values, request->input_count, err);
    MP_ALLOC(arena, inputs, request->input_count, err);
    for (size_t i = 0; i < request->input_count; i++) {
        inputs[i] = &values[i];
        mp_status status = mp_value_parse(&context, &request->inputs[i], inputs[i]);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "inputs[%zu].", i);
    }
    return mp_op_answer(&context, &request->call, inputs, request->input_count, NULL, 0, out);
}

/* No split of the first input makes more pieces than this. */
static int64_t most_pieces(const mp_infer_request *request, const mp_op_row *row)
{
    const mp_operand *input = &request->inputs[0];
    int64_t longest = 1, most = 1;
    for (size_t dim = 0; input->shape && dim < input->ndim && dim < MP_MAX_DIMS; dim++)
        longest = mp_max(longest, input->shape[dim]);
    for (size_t i = 0; i < request->call.arg_count; i++) {
        const mp_arg *arg = &request->call.args[i];
        bool is_size = arg->name && strncmp(arg->name, "split_size", strlen("split_size")) == 0;
        if (arg->kind == MP_ARG_INTS)
            most = mp_max(most, (int64_t)arg->count);
        else if (arg->kind == MP_ARG_INT && arg->integer > 0)
            most = mp_max(most, is_size ? longest / arg->integer : arg->integer);
    }
    return row->kind->derive == mp_derive_unbind ? longest : most;
}

bool mp_infer_is_quick(const mp_infer_request *request)
{
    enum { FEW_TENSORS = 64 };
    const mp_op_row *row;
    if (request->resolve || request->call.wanted_count > 0 || request->input_count > FEW_TENSORS ||
        mp_op_find(request->call.op, &row, NULL) != MP_OK)
        return false;
    bool splits = row->kind->localize == mp_localize_split || row->kind->derive == mp_derive_unbind;
    return !splits || request->input_count == 0 || most_pieces(request, row) <= FEW_TENSORS;
}

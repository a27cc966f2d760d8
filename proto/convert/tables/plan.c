#include "convert/rows.h"

static int64_t piece_count(const mp_scope *scope)
{
    return (int64_t)((const mp_pieces *)scope->self)->count;
}

static int64_t piece_boxes(const mp_scope *scope)
{
    return piece_count(scope) * (int64_t)((const mp_pieces *)scope->self)->ndim;
}

static int64_t view_dims(const mp_scope *view)
{
    return (int64_t)((const mp_view *)view->self)->ndim;
}

static int64_t tile_dims(const mp_scope *view)
{
    return ((const mp_view *)view->self)->rank == MP_ALL_RANKS ? MP_NO_ARRAY : view_dims(view);
}

static int64_t buffer_dims(const mp_scope *step)
{
    return tile_dims(step->outer);
}

static int64_t result_shapes(const mp_scope *step)
{
    return (int64_t)((const mp_step *)step->self)->shape_count * view_dims(step->outer);
}

static int64_t copy_count(const mp_scope *copies)
{
    return (int64_t)((const mp_box_copies *)copies->self)->count;
}

static int64_t copy_boxes(const mp_scope *copies)
{
    return copy_count(copies) * view_dims(copies->outer->outer);
}

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): a path of members takes none.
#define TARGET_ROWS(type, in)                     \
    {"dtype", OPTIONAL(type, in dtype)},          \
    {"to_mesh", OPTIONAL(type, in to_mesh.axes)}, \
    {"to_ranks", VALUE(type, in to_mesh.ranks)},  \
    {"options", STRUCT(type, in options, mp_options_mapping)}
// NOLINTEND(bugprone-macro-parentheses)

const mp_mapping mp_plan_request_mapping = MAPPING(mp_plan_request, plan_request,
    VERSION_ROW,
    RANK_ROW,
    MESH_ROWS(mp_plan_request, mesh.),
    SHAPE_ROWS(mp_plan_request, ),
    {"from_layout", VALUE(mp_plan_request, from)},
    {"to_layout", VALUE(mp_plan_request, to)},
    TARGET_ROWS(mp_plan_request, ));

static const mp_mapping cut = MAPPING(mp_cut, cut,
    {"dim", VALUE(mp_cut, dim)},
    {"parts", VALUE(mp_cut, parts)},
    {"blocks", VALUE(mp_cut, blocks)});

static const mp_mapping pieces = MAPPING(mp_pieces, pieces,
    {"elements", ARRAY(mp_pieces, elements, count)},
    {"members", SIZED(mp_pieces, members, piece_count), .optional = true},
    {"shape", ARRAY(mp_pieces, shape, ndim)},
    {"offsets", SIZED(mp_pieces, offsets, piece_boxes)},
    {"sizes", SIZED(mp_pieces, sizes, piece_boxes)});

static const mp_mapping box_copies = MAPPING(mp_box_copies, box_copies,
    {"senders", ARRAY(mp_box_copies, from, count)},
    {"receivers", SIZED(mp_box_copies, to, copy_count)},
    {"src_offsets", SIZED(mp_box_copies, src_offsets, copy_boxes)},
    {"dst_offsets", SIZED(mp_box_copies, dst_offsets, copy_boxes)},
    {"sizes", SIZED(mp_box_copies, sizes, copy_boxes)});

static const mp_mapping step = MAPPING(mp_step, step,
    {"op", ENUM(mp_step, op, 1)},
    {"reduce", ENUM(mp_step, reduce, 0)},
    {"split", STRUCTS(mp_step, split.cut, split.count, cut)},
    {"concat", STRUCTS(mp_step, concat.cut, concat.count, cut)},
    {"groups", STRUCT(mp_step, groups, mp_groups_mapping)},
    {"pairs", ARRAY(mp_step, pairs, pair_count), .columns = 2},
    {"transfers", STRUCT(mp_step, transfers, box_copies)},
    {"shape_ranks", ARRAY(mp_step, shape_ranks, shape_count)},
    {"shapes", SIZED(mp_step, shapes, result_shapes)},
    {"in_shape", SIZED(mp_step, in_shape, buffer_dims)},
    {"out_shape", SIZED(mp_step, out_shape, buffer_dims)},
    {"send", STRUCT(mp_step, send, pieces)},
    {"receive", STRUCT(mp_step, receive, pieces)});

const mp_mapping mp_view_mapping = MAPPING(mp_view, plan_response,
    {"fingerprint", VALUE(mp_view, fingerprint)},
    {"cost", STRUCT(mp_view, cost, mp_cost_mapping)},
    {"item_bytes", VALUE(mp_view, item_bytes)},
    {"rank", VALUE(mp_view, rank)},
    {"ndim", VALUE(mp_view, ndim)},
    {"src_shape", SIZED(mp_view, src_shape, tile_dims)},
    {"dst_shape", SIZED(mp_view, dst_shape, tile_dims)},
    {"steps", STRUCTS(mp_view, steps, step_count, step)});

const mp_mapping mp_estimate_request_mapping = MAPPING(mp_estimate_request, estimate_request,
    VERSION_ROW,
    MESH_ROWS(mp_estimate_request, common.mesh.),
    SHAPE_ROWS(mp_estimate_request, common.),
    {"from_layouts", ARRAY(mp_estimate_request, from, from_count)},
    {"to_layouts", ARRAY(mp_estimate_request, to, to_count)},
    TARGET_ROWS(mp_estimate_request, common.),
    {"matrix", VALUE(mp_estimate_request, matrix)});

const mp_mapping mp_estimates_mapping = MAPPING(mp_estimates, estimate_response,
    {"costs", STRUCTS(mp_estimates, costs, count, mp_cost_mapping)},
    {"item_bytes", VALUE(mp_estimates, item_bytes)});

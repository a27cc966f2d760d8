/* Refuses targets that would overwrite each other in a fused buffer. */
#include "transfer/problem.h"

#include <stdlib.h>

enum { MOST_STEPS = 1 << 26 };

/* A box in one rank's buffer. */
typedef struct region {
    int32_t rank, tensor;
    int64_t sort_key;
    const int64_t *place, *size;
} region;

typedef struct inspection {
    mp_arena *arena;
    mp_error *err;
    const mp_transfer_problem *problem;
    MP_LIST(region) regions;
    int ndim;
    int64_t steps;
} inspection;

static mp_status take_step(inspection *in)
{
    if (++in->steps <= MOST_STEPS)
        return MP_OK;
    return mp_fail(in->err, MP_ELIMIT,
                   "to_buffer: checking for overlaps takes more than the limit of %d steps",
                   MOST_STEPS);
}

static mp_status add_region(inspection *in, region added)
{
    for (int dim = 0; dim < in->ndim; dim++)
        if (added.size[dim] == 0)
            return MP_OK;
    MP_PUSH(in->arena, in->regions, in->err, added);
    return MP_OK;
}

static mp_status add_regions(inspection *in, int32_t tensor, const mp_form *form)
{
    const mp_side *side = &form->side[MP_TARGET];
    for (int32_t i = 0; i < side->piece_count; i++) {
        const int64_t *piece = mp_side_piece(side, in->ndim, i), *size = piece + 1 + in->ndim;
        MP_TRY(add_region(in, (region){(int32_t)piece[0], tensor, 0, size + in->ndim, size}));
    }
    const mp_mesh *mesh = side->layout ? in->problem->meshes.at[side->mesh] : NULL;
    for (int32_t position = 0; mesh && position < mesh->rank_count; position++) {
        int32_t coordinate[MP_MAX_AXES];
        int64_t *size;
        MP_TRY(take_step(in));
        MP_ALLOC(in->arena, size, in->ndim, in->err);
        mp_mesh_coordinates(mesh, position, coordinate);
        for (int dim = 0; dim < in->ndim; dim++)
            size[dim] =
                mp_sharding_extent(&side->layout->dim[dim], mesh, form->shape[dim], coordinate);
        int32_t rank = mp_mesh_rank(mesh, position);
        MP_TRY(add_region(in, (region){rank, tensor, 0, side->offset, size}));
    }
    return MP_OK;
}

/* The dimension along which the regions lie side by side the most. */
static int sweep_dim(const inspection *in)
{
    int best = 0;
    double best_depth = 0;
    for (int dim = 0; dim < in->ndim; dim++) {
        double covered = 0;
        int64_t reach = 1;
        for (const region *r = in->regions.at; r < in->regions.at + in->regions.count; r++) {
            covered += (double)r->size[dim];
            reach = mp_max(reach, r->place[dim] + r->size[dim]);
        }
        if (dim == 0 || covered / (double)reach < best_depth) {
            best = dim;
            best_depth = covered / (double)reach;
        }
    }
    return best;
}

static int compare_regions(const void *left, const void *right)
{
    const region *a = left, *b = right;
    if (a->rank != b->rank)
        return mp_compare(a->rank, b->rank);
    return a->sort_key != b->sort_key ? mp_compare(a->sort_key, b->sort_key)
                                      : mp_compare(a->tensor, b->tensor);
}

static bool overlap(const region *a, const region *b, int ndim)
{
    for (int dim = 0; dim < ndim; dim++)
        if (a->place[dim] >= b->place[dim] + b->size[dim] ||
            b->place[dim] >= a->place[dim] + a->size[dim])
            return false;
    return true;
}

static mp_status refuse(const inspection *in, const region *a, const region *b)
{
    const char *name = in->problem->tensors[a->tensor].name;
    if (a->tensor == b->tensor)
        mp_error_set(in->err, MP_EINVAL,
                     "to_pieces: two pieces overlap in the buffer of rank %d; give each its own "
                     "local_offset",
                     a->rank);
    else
        mp_error_set(in->err, MP_EINVAL,
                     "to_buffer: it overlaps tensors[%d] \"%.120s\" in the buffer of rank %d",
                     a->tensor, name ? name : "", a->rank);
    return mp_blame_tensor(in->problem, b->tensor, MP_EINVAL, in->err);
}

static mp_status sweep(inspection *in)
{
    if (in->regions.count < 2)
        return MP_OK;
    int dim = sweep_dim(in);
    region *end = in->regions.at + in->regions.count;
    for (region *r = in->regions.at; r < end; r++)
        r->sort_key = in->ndim ? r->place[dim] : 0;
    qsort(in->regions.at, (size_t)in->regions.count, sizeof(region), compare_regions);
    for (const region *a = in->regions.at; a < end; a++) {
        int64_t stop = in->ndim ? a->sort_key + a->size[dim] : 1;
        for (const region *b = a + 1; b < end && b->rank == a->rank && b->sort_key < stop; b++) {
            MP_TRY(take_step(in));
            if (overlap(a, b, in->ndim))
                return refuse(in, a, b);
        }
    }
    return MP_OK;
}

static mp_status check_buffer(inspection *in, const int32_t *tensors, int32_t count)
{
    const mp_transfer_problem *problem = in->problem;
    const mp_form *first = &problem->forms.at[problem->form_of[tensors[0]]];
    mp_arena_mark mark = mp_arena_here(in->arena);
    memset(&in->regions, 0, sizeof in->regions);
    in->ndim = first->ndim;
    for (int32_t i = 0; i < count; i++) {
        const mp_form *form = &problem->forms.at[problem->form_of[tensors[i]]];
        if (form->ndim != first->ndim || form->item_bytes != first->item_bytes) {
            mp_error_set(in->err, MP_EINVAL,
                         "to_buffer: tensors[%d] is in the same buffer, with another dtype or "
                         "number of dimensions",
                         tensors[0]);
            return mp_blame_tensor(problem, tensors[i], MP_EINVAL, in->err);
        }
        MP_TRY(add_regions(in, tensors[i], form));
    }
    MP_TRY(sweep(in));
    mp_arena_rewind(in->arena, mark);
    return MP_OK;
}

/* Numbers each buffer as the tensor whose name it has, or else as the first tensor put in it. */
static mp_status number_buffers(inspection *in, const mp_interner *names,
                                const int32_t *tensor_of_name, int32_t *buffer_of)
{
    const mp_transfer_problem *problem = in->problem;
    mp_interner buffers = {0};
    mp_indices first_tensors = {0};
    MP_RESERVE(in->arena, first_tensors, 0, in->err);
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const char *name = problem->tensors[tensor].to.buffer;
        buffer_of[tensor] = tensor;
        if (!mp_text_given(name))
            continue;
        int32_t number = mp_interner_find(names, name, strlen(name));
        if (number >= 0 && !mp_text_given(problem->tensors[tensor_of_name[number]].to.buffer)) {
            buffer_of[tensor] = tensor_of_name[number];
            continue;
        }
        MP_TRY(mp_intern(in->arena, &buffers, name, strlen(name), &number, in->err));
        if (number == first_tensors.count)
            MP_PUSH(in->arena, first_tensors, in->err, tensor);
        buffer_of[tensor] = first_tensors.at[number];
    }
    return MP_OK;
}

mp_status mp_buffers_check(mp_arena *arena, const mp_transfer_problem *problem,
                           const mp_interner *names, const int32_t *tensor_of_name, mp_error *err)
{
    inspection in = {.arena = arena, .err = err, .problem = problem};
    int32_t *buffer_of, total = problem->tensor_count;
    mp_buckets buffers;
    MP_ALLOC(arena, buffer_of, total, err);
    MP_TRY(number_buffers(&in, names, tensor_of_name, buffer_of));
    MP_TRY(mp_buckets_build(arena, buffer_of, total, total, &buffers, err));

    mp_interner checked = {0}; /* the forms that share a buffer, which layers repeat */
    mp_indices forms = {0};
    for (int32_t buffer = 0; buffer < total; buffer++) {
        const int32_t *tensors = buffers.order + buffers.starts[buffer];
        int32_t count = buffers.starts[buffer + 1] - buffers.starts[buffer];
        forms.count = 0;
        for (int32_t i = 0; i < count; i++)
            MP_PUSH(arena, forms, err, problem->form_of[tensors[i]]);
        if (!count || (count == 1 && !problem->forms.at[forms.at[0]].side[MP_TARGET].piece_count))
            continue;
        int32_t known = checked.items.count, number;
        MP_TRY(
            mp_intern(arena, &checked, forms.at, (size_t)count * sizeof *forms.at, &number, err));
        if (number == known)
            MP_TRY(check_buffer(&in, tensors, count));
    }
    return MP_OK;
}

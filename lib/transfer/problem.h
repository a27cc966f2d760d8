/* A validated transfer request. Tensors that differ only in name are folded into one kind, so the
 * 80 query projections of a model are planned as one. */
#ifndef MESHPLAN_TRANSFER_PROBLEM_H
#define MESHPLAN_TRANSFER_PROBLEM_H

#include "core/interner.h"
#include "meshplan/layout.h"
#include "meshplan/transfer.h"

enum { MP_SOURCE, MP_TARGET, MP_SIDES };

/* A side has a layout, or pieces, or in a tie neither. */
typedef struct mp_side {
    int32_t mesh;            /* among the problem's, with a layout */
    const mp_layout *layout; /* or NULL */
    const int64_t *offset;   /* of a tile in its buffer */
    int32_t piece_count;
    const int64_t *pieces; /* for each: its rank, then the start, size and place of a box */
} mp_side;

/* All that planning knows of a tensor. */
typedef struct mp_form {
    int item_bytes, ndim;
    const int64_t *shape, *align;
    mp_side side[MP_SIDES];
} mp_form;

/* Each instance is a column of `width` tied tensors, which are its slots; most have just one. */
typedef struct mp_kind {
    const mp_form *form; /* the first slot's, whose shape, type and alignment all share */
    int32_t width, instances;
    const int32_t *forms; /* for each slot */
    int32_t first;        /* of its width x instances among the problem's `order` */
} mp_kind;

/* What one tensor of the request was read as. */
typedef struct mp_reading {
    int32_t form;
    int32_t named_mesh[MP_SIDES]; /* among the request's, or -1 */
} mp_reading;

struct mp_transfer_problem {
    const mp_transfer_tensor *tensors; /* for their names */
    int32_t tensor_count;
    mp_reading *readings; /* for each tensor */
    int32_t *order;       /* the tensors, kind by kind */
    MP_LIST(const mp_mesh *) meshes;
    MP_LIST(mp_form) forms;
    MP_LIST(mp_kind) kinds;
    int ndim; /* the most that any tensor has */
    mp_topology topology;
    int64_t round_bytes, round_ops;
    MP_LIST(uint8_t) key;
};

static inline bool mp_text_given(const char *text)
{
    return text && *text;
}

static inline const mp_form *mp_form_of(const mp_transfer_problem *problem, int32_t tensor)
{
    return &problem->forms.at[problem->readings[tensor].form];
}

static inline const int64_t *mp_side_piece(const mp_side *side, int ndim, int32_t piece)
{
    return side->pieces + (ptrdiff_t)piece * (1 + 3 * ndim);
}

mp_shape mp_form_shape(const mp_form *form);

/* Puts the tensor's place and name before the message, and returns `status`. */
mp_status mp_blame_tensor(const mp_transfer_problem *problem, int32_t tensor, mp_status status,
                          mp_error *err);

/* The same for the first tensor in a slot of a kind. */
mp_status mp_blame_kind(const mp_transfer_problem *problem, int32_t kind, int32_t slot,
                        mp_status status, mp_error *err);

/* Fails if two tensors, or two pieces of one, lie on the same place of a rank's buffer. */
mp_status mp_buffers_check(mp_arena *arena, const mp_transfer_problem *problem, int side,
                           const mp_interner *names, const int32_t *tensor_of_name, mp_error *err);

#endif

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

struct mp_transfer_problem {
    const mp_transfer_tensor *tensors; /* for their names */
    int32_t tensor_count;
    int32_t *form_of;   /* for each tensor */
    int32_t *order;     /* the tensors, kind by kind */
    bool *mesh_is_used; /* for each of the request's */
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

/* Reads tensors into forms, numbering equal meshes, layouts and forms alike. */
typedef struct mp_form_reader {
    mp_arena *arena;
    mp_error *err;
    mp_transfer_problem *problem;
    mp_interner mesh_names, folded_mesh_names;
    mp_indices mesh_of_folded_name; /* -1 where two fold alike */
    MP_LIST(char) folded;
    mp_mesh *named_meshes;
    mp_interner meshes, layouts, forms; /* their canonical words */
    MP_LIST(const mp_layout *) parsed_layouts;
    mp_words words;
    mp_interner spellings; /* of tensors as the request gives them */
    mp_indices form_of_spelling;
    MP_LIST(char) spelling;
} mp_form_reader;

mp_status mp_form_read_meshes(mp_form_reader *reader, const mp_transfer_request *request);
/* A tensor that is `tied` may lack either side. */
mp_status mp_form_read(mp_form_reader *reader, const mp_transfer_tensor *tensor, bool tied,
                       int32_t *form);

/* Fails if two tensors, or two pieces of one, lie on the same place of a rank's buffer. */
mp_status mp_buffers_check(mp_arena *arena, const mp_transfer_problem *problem, int side,
                           const mp_interner *names, const int32_t *tensor_of_name, mp_error *err);

#endif

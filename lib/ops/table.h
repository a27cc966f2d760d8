/* The operator table, and the functions that derive its rules. */
#ifndef MESHPLAN_OPS_TABLE_H
#define MESHPLAN_OPS_TABLE_H

#include "ops/choice.h"

/* Makes the factors and the outputs, links the inputs, and may change what passes through them. */
typedef mp_status mp_deriver(mp_rule *rule);
/* Turns arguments that depend on the tile into the local call's. */
typedef mp_status mp_localizer(mp_rule *rule, const mp_choice *choice);

/* What operators that lay tensors out alike have in common. */
typedef struct mp_op_kind {
    const char *family;
    const char *inputs; /* an input whose name is an argument's too may be given as that number */
    /* For each input its term, or 'i' for indices and masks, which also leave the result's type
     * alone. "+" gives every input a term of its own, and "*" all one term. NULL is "1". */
    const char *terms;
    unsigned passes[3]; /* for each input; the first holds for all with "+" and "*" */
    unsigned joint;     /* as in mp_rule */
    mp_deriver *derive;
    mp_localizer *localize; /* or NULL */
    const char *rule;       /* a sentence for the manual */
} mp_op_kind;

typedef enum mp_op_result {
    MP_RESULT_PROMOTED,  /* the widest of the inputs' types */
    MP_RESULT_INEXACT,   /* the same, but f32 for integers */
    MP_RESULT_SUMMED,    /* the same, but i64 for integers */
    MP_RESULT_COMPARED,  /* bool, once the inputs are promoted */
    MP_RESULT_MAGNITUDE, /* the input's, but real for a complex one */
} mp_op_result;

typedef struct mp_op_row {
    const char *name;
    const char *aliases;
    const mp_op_kind *kind;
    const char *args;
    const char *factors; /* as einsum writes them */
    const char *dtype;   /* of the result, if that is fixed */
    mp_op_result result;
    mp_reduce reduce;
} mp_op_row;

/* Fails, giving the nearest names, unless `name` is in the table. */
mp_status mp_op_find(const char *name, const mp_op_row **out, mp_error *err);

/* families/splits.c */
mp_deriver mp_derive_split, mp_derive_split_by_size, mp_derive_split_by_list,
    mp_derive_tensor_split, mp_derive_chunk, mp_derive_unbind, mp_derive_slice, mp_derive_narrow,
    mp_derive_select;
mp_localizer mp_localize_split, mp_localize_slice;

/* families/reductions.c */
mp_deriver mp_derive_reduction, mp_derive_extreme, mp_derive_arg_extreme;

/* families/reshapes.c */
mp_deriver mp_derive_reshape, mp_derive_flatten, mp_derive_unflatten, mp_derive_squeeze,
    mp_derive_unsqueeze, mp_derive_expand, mp_derive_repeat_interleave;
mp_localizer mp_localize_reshape, mp_localize_unflatten, mp_localize_expand,
    mp_localize_repeat_interleave;

/* families/transposes.c */
mp_deriver mp_derive_permute, mp_derive_transpose, mp_derive_t;

/* families/products.c */
mp_deriver mp_derive_product, mp_derive_matmul, mp_derive_add_product, mp_derive_linear,
    mp_derive_einsum, mp_derive_attention, mp_derive_custom;

/* families/joins.c */
mp_deriver mp_derive_cat, mp_derive_stack, mp_derive_pad;

/* families/along.c */
mp_deriver mp_derive_along, mp_derive_sort, mp_derive_layer_norm;

/* families/indexing.c */
mp_deriver mp_derive_embedding, mp_derive_gather, mp_derive_index_select, mp_derive_scatter,
    mp_derive_one_hot;

/* families/pointwise.c */
mp_deriver mp_derive_pointwise, mp_derive_add, mp_derive_sub, mp_derive_negation, mp_derive_mul,
    mp_derive_div, mp_derive_rounded_div, mp_derive_pow, mp_derive_leaky, mp_derive_less,
    mp_derive_greater, mp_derive_bitwise, mp_derive_not, mp_derive_clamp, mp_derive_masked_fill;

#endif

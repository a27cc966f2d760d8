/* The operator table, and the functions that derive its rules. */
#ifndef MESHPLAN_OPS_TABLE_H
#define MESHPLAN_OPS_TABLE_H

#include "ops/choice.h"

/* What operators that lay tensors out alike have in common. */
typedef struct mp_op_kind {
    const char *family;
    const char *inputs; /* an input whose name is an argument's too may be given as that number */
    /* For each input its term, or 'i' for indices and masks, which also leave the result's type
     * alone. "+" gives every input a term of its own, and "*" all one term. NULL is "1". */
    const char *terms;
    unsigned passes[3]; /* for each input; the first holds for all with "+" and "*" */
    unsigned joint;
    mp_status (*derive)(mp_rule *rule);
    /* Turns arguments that depend on the tile into the local call's. May be NULL. */
    mp_status (*localize)(mp_rule *rule, const mp_choice *choice);
    const char *rule;
} mp_op_kind;

typedef enum mp_op_result {
    MP_RESULT_PROMOTED, /* the widest of the inputs' types */
    MP_RESULT_INEXACT,  /* the same, but f32 for integers */
    MP_RESULT_SUMMED,   /* the same, but i64 for integers */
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

/* pointwise.c */
mp_status mp_derive_pointwise(mp_rule *rule), mp_derive_negation(mp_rule *rule),
    mp_derive_clamp(mp_rule *rule), mp_derive_masked_fill(mp_rule *rule),
    mp_derive_layer_norm(mp_rule *rule);

/* reductions.c */
mp_status mp_derive_reduction(mp_rule *rule), mp_derive_extreme(mp_rule *rule),
    mp_derive_arg_extreme(mp_rule *rule), mp_derive_along(mp_rule *rule),
    mp_derive_sort(mp_rule *rule);

/* shapes.c */
mp_status mp_derive_reshape(mp_rule *rule), mp_derive_flatten(mp_rule *rule),
    mp_derive_unflatten(mp_rule *rule), mp_derive_squeeze(mp_rule *rule),
    mp_derive_unsqueeze(mp_rule *rule), mp_derive_expand(mp_rule *rule),
    mp_derive_repeat_interleave(mp_rule *rule), mp_derive_permute(mp_rule *rule),
    mp_derive_transpose(mp_rule *rule), mp_derive_t(mp_rule *rule);
mp_status mp_localize_reshape(mp_rule *rule, const mp_choice *choice),
    mp_localize_unflatten(mp_rule *rule, const mp_choice *choice),
    mp_localize_expand(mp_rule *rule, const mp_choice *choice),
    mp_localize_repeat_interleave(mp_rule *rule, const mp_choice *choice);

/* pieces.c */
mp_status mp_derive_split(mp_rule *rule), mp_derive_split_by_size(mp_rule *rule),
    mp_derive_split_by_list(mp_rule *rule), mp_derive_tensor_split(mp_rule *rule),
    mp_derive_chunk(mp_rule *rule), mp_derive_unbind(mp_rule *rule), mp_derive_slice(mp_rule *rule),
    mp_derive_narrow(mp_rule *rule), mp_derive_select(mp_rule *rule), mp_derive_cat(mp_rule *rule),
    mp_derive_stack(mp_rule *rule), mp_derive_pad(mp_rule *rule);
mp_status mp_localize_split(mp_rule *rule, const mp_choice *choice),
    mp_localize_slice(mp_rule *rule, const mp_choice *choice);

/* products.c */
mp_status mp_derive_product(mp_rule *rule), mp_derive_matmul(mp_rule *rule),
    mp_derive_add_product(mp_rule *rule), mp_derive_linear(mp_rule *rule),
    mp_derive_einsum(mp_rule *rule), mp_derive_attention(mp_rule *rule),
    mp_derive_custom(mp_rule *rule);

/* indexing.c */
mp_status mp_derive_embedding(mp_rule *rule), mp_derive_gather(mp_rule *rule),
    mp_derive_index_select(mp_rule *rule), mp_derive_scatter(mp_rule *rule),
    mp_derive_one_hot(mp_rule *rule);

#endif

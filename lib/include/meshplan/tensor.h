/* Shapes, element types and reductions. */
#ifndef MESHPLAN_TENSOR_H
#define MESHPLAN_TENSOR_H

#include "meshplan/error.h"

MP_BEGIN_DECLS

typedef struct mp_shape {
    int ndim;
    int64_t extent[MP_MAX_DIMS]; /* or MP_UNKNOWN */
} mp_shape;

/* Checks the count, each extent, and that the known ones stay within MP_MAX_TENSOR_BYTES. */
mp_status mp_shape_build(const char *field, const int64_t *extents, size_t ndim, int item_bytes,
                         mp_shape *out, mp_error *err);
/* The number of elements; MP_UNKNOWN if it depends on an unknown extent. */
int64_t mp_shape_volume(const mp_shape *shape);

typedef struct mp_dtype {
    const char *name; /* "bf16" */
    int bytes;
} mp_dtype;

/* Takes short, PyTorch, NumPy and safetensors names in any letter case; NULL or "" is f32. */
mp_status mp_dtype_parse(const char *field, const char *text, const mp_dtype **out, mp_error *err);

typedef enum mp_reduce {
    MP_REDUCE_NONE,
    MP_REDUCE_SUM,
    MP_REDUCE_AVG,
    MP_REDUCE_MAX,
    MP_REDUCE_MIN,
    MP_REDUCE_PROD,
    MP_REDUCE_ALL,
    MP_REDUCE_ANY,
} mp_reduce;

/* "sum"; "" for MP_REDUCE_NONE. */
const char *mp_reduce_name(mp_reduce reduce);
/* MP_REDUCE_NONE for any other word. */
mp_reduce mp_reduce_find(const char *name, size_t length);
/* Whether the two may be pending together: the same kind, or sum with avg. */
bool mp_reduce_commute(mp_reduce a, mp_reduce b);

MP_END_DECLS

#endif

/* The types of results, which moves are priced in, and what a cast does to pending reductions. */
#ifndef MESHPLAN_OPS_DTYPES_H
#define MESHPLAN_OPS_DTYPES_H

#include "meshplan/tensor.h"

const mp_dtype *mp_dtype_named(const char *name);

/* Whether it is a floating-point or complex type. */
bool mp_dtype_inexact(const mp_dtype *dtype);

/* The type that holds both; `a` may be NULL. A scalar tensor widens only across categories. */
const mp_dtype *mp_dtype_promote(const mp_dtype *a, bool a_is_scalar, const mp_dtype *b,
                                 bool b_is_scalar);

/* The reductions that may be done after the cast in place of before it. */
unsigned mp_cast_passes(const mp_dtype *from, const mp_dtype *to);

#endif

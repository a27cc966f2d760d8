#include "ops/dtypes.h"

#include "ops/rule.h"

typedef enum category { BOOLEAN, INTEGER, REAL, COMPLEX } category;

static category category_of(const mp_dtype *dtype)
{
    switch (dtype->name[0]) {
    case 'i':
    case 'u':
        return INTEGER;
    case 'c':
        return COMPLEX;
    default:
        return dtype->name[1] == 'o' ? BOOLEAN : REAL;
    }
}

const mp_dtype *mp_dtype_named(const char *name)
{
    const mp_dtype *dtype = NULL;
    mp_dtype_parse("", name, &dtype, NULL);
    return dtype;
}

bool mp_dtype_inexact(const mp_dtype *dtype)
{
    return category_of(dtype) >= REAL;
}

const mp_dtype *mp_dtype_promote(const mp_dtype *a, bool a_is_scalar, const mp_dtype *b,
                                 bool b_is_scalar)
{
    if (!a || a == b)
        return b;
    if (category_of(a) != category_of(b))
        return category_of(a) > category_of(b) ? a : b;
    if (a_is_scalar != b_is_scalar)
        return a_is_scalar ? b : a;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? a : b;
    /* Neither holds the other: f16 with bf16, or i8 with u8. */
    return mp_dtype_named(category_of(a) == REAL ? "f32" : a->bytes == 1 ? "i16" : "i64");
}

unsigned mp_cast_passes(const mp_dtype *from, const mp_dtype *to)
{
    if (from == to)
        return MP_KINDS_ALL;
    if (category_of(to) == BOOLEAN)
        return MP_KINDS_LOGIC;
    if (category_of(from) == BOOLEAN)
        return MP_KINDS_ORDER;
    if (category_of(to) == INTEGER) {
        if (mp_dtype_inexact(from))
            return MP_KINDS_ORDER;
        bool holds = to->bytes > from->bytes && (to->name[0] == 'i' || from->name[0] == 'u');
        return holds ? MP_KIND_SUM | MP_KIND_PROD | MP_KINDS_ORDER : 0;
    }
    /* Rounding each summand to 16 bits or more is no worse than summing in that type. */
    return to->bytes > 1 ? MP_KINDS_LINEAR | MP_KIND_PROD | MP_KINDS_ORDER : MP_KINDS_ORDER;
}

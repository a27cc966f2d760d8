#include "elements.h"

#include <complex.h>
#include <string.h>

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

/* Drops the low `count` bits, rounding to nearest and ties to even. */
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static float from_bf16(uint16_t half)
{
    return (float_bits){.bits = (uint32_t)half << 16}.value;
}

static uint16_t to_bf16(float value)
{
    return value != value ? 0x7fc0 : (uint16_t)round_off((float_bits){value}.bits, 16);
}

/* An f16's exponent has a bias of 15 and a float's 127. Its subnormals count in units of 2^-24. */
enum { F16_SIGN = 0x8000, F16_INFINITY = 0x7c00, F16_LEAST_NORMAL = 0x400, F16_REBIAS = 112 << 23 };

static float from_f16(uint16_t half)
{
    uint32_t magnitude = half & (F16_SIGN - 1);
    float_bits wide = {.bits = (magnitude << 13) + F16_REBIAS * (magnitude < F16_INFINITY ? 1 : 2)};
    if (magnitude < F16_LEAST_NORMAL)
        wide.value = (float)magnitude * 0x1p-24F;
    return half & F16_SIGN ? -wide.value : wide.value;
}

static uint16_t to_f16(float value)
{
    float_bits wide = {value};
    uint32_t sign = wide.bits >> 16 & F16_SIGN, half;
    wide.bits &= INT32_MAX;
    if (value != value)
        half = F16_INFINITY | F16_LEAST_NORMAL >> 1;
    else if (wide.value >= 0x1p16F)
        half = F16_INFINITY;
    else if (wide.value >= 0x1p-14F)
        half = round_off(wide.bits - F16_REBIAS, 13);
    else /* the last place of 0.5 is 2^-24, so the addition rounds */
        half = (float_bits){wide.value + 0.5F}.bits - (float_bits){0.5F}.bits;
    return (uint16_t)(sign | half);
}

#define COMBINER(name, stored, wide, load, store, result)                         \
    static void name(void *terms, void *totals, int *count, MPI_Datatype *type)   \
    {                                                                             \
        (void)type;                                                               \
        for (int i = 0; i < *count; i++) {                                        \
            wide a = load(((stored *)terms)[i]), b = load(((stored *)totals)[i]); \
            ((stored *)totals)[i] = store(result);                                \
        }                                                                         \
    }

/* MPI's own max and min keep or drop a NaN according to the order of the terms. */
#define EXTREMES(name, ...)                                    \
    COMBINER(name##_max, __VA_ARGS__, a > b || a != a ? a : b) \
    COMBINER(name##_min, __VA_ARGS__, a < b || a != a ? a : b)

#define DIVIDER(name, stored, wide, load, store)                                   \
    static void name##_divide(void *values, int64_t count, int by)                 \
    {                                                                              \
        for (int64_t i = 0; i < count; i++)                                        \
            ((stored *)values)[i] = store(load(((stored *)values)[i]) / (wide)by); \
    }

#define HALF(name)                                                       \
    COMBINER(name##_sum, uint16_t, float, from_##name, to_##name, a + b) \
    COMBINER(name##_prod, uint16_t, float, from_##name, to_##name, a *b) \
    EXTREMES(name, uint16_t, float, from_##name, to_##name)              \
    DIVIDER(name, uint16_t, float, from_##name, to_##name)

HALF(f16)
HALF(bf16)
EXTREMES(f32, float, float, , )
EXTREMES(f64, double, double, , )
DIVIDER(f32, float, float, , )
DIVIDER(f64, double, double, , )
DIVIDER(c64, float complex, float, , )
DIVIDER(c128, double complex, double, , )
/* Open MPI's vector code saturates these sums, and its scalar code wraps them. */
COMBINER(sum8, uint8_t, unsigned, , (uint8_t), (a + b))
COMBINER(sum16, uint16_t, unsigned, , (uint16_t), (a + b))

#define BIT(reduce) (1U << MP_REDUCE_##reduce)
enum {
    COMPLEX = BIT(SUM) | BIT(AVG) | BIT(PROD),
    REAL = COMPLEX | BIT(MAX) | BIT(MIN),
    WHOLE = (REAL & ~BIT(AVG)) | BIT(ALL) | BIT(ANY),
};

mp_status mp_mpi_reduction_find(const mp_dtype *dtype, mp_reduce reduce, mp_mpi_reduction *out,
                                mp_error *err)
{
    const struct {
        const char *name;
        MPI_Datatype type;
        unsigned reductions;
        void (*divide)(void *, int64_t, int);
        MPI_User_function *sum, *max, *min, *prod;
    } types[] = {
        {"f32", MPI_FLOAT, REAL, f32_divide, NULL, f32_max, f32_min, NULL},
        {"f64", MPI_DOUBLE, REAL, f64_divide, NULL, f64_max, f64_min, NULL},
        {"f16", MPI_UINT16_T, REAL, f16_divide, f16_sum, f16_max, f16_min, f16_prod},
        {"bf16", MPI_UINT16_T, REAL, bf16_divide, bf16_sum, bf16_max, bf16_min, bf16_prod},
        {"c64", MPI_C_FLOAT_COMPLEX, COMPLEX, .divide = c64_divide},
        {"c128", MPI_C_DOUBLE_COMPLEX, COMPLEX, .divide = c128_divide},
        {"i8", MPI_INT8_T, WHOLE, .sum = sum8},
        {"u8", MPI_UINT8_T, WHOLE, .sum = sum8},
        {"i16", MPI_INT16_T, WHOLE, .sum = sum16},
        {"u16", MPI_UINT16_T, WHOLE, .sum = sum16},
        {"i32", MPI_INT32_T, .reductions = WHOLE},
        {"u32", MPI_UINT32_T, .reductions = WHOLE},
        {"i64", MPI_INT64_T, .reductions = WHOLE},
        {"u64", MPI_UINT64_T, .reductions = WHOLE},
        {"bool", MPI_C_BOOL, .reductions = WHOLE},
    };
    const MPI_Op ops[] = {
        [MP_REDUCE_SUM] = MPI_SUM, [MP_REDUCE_AVG] = MPI_SUM,   [MP_REDUCE_MAX] = MPI_MAX,
        [MP_REDUCE_MIN] = MPI_MIN, [MP_REDUCE_PROD] = MPI_PROD, [MP_REDUCE_ALL] = MPI_LAND,
        [MP_REDUCE_ANY] = MPI_LOR,
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (strcmp(types[i].name, dtype->name) != 0 || !(types[i].reductions >> reduce & 1))
            continue;
        MPI_User_function *const own[MP_REDUCE_ANY + 1] = {
            [MP_REDUCE_SUM] = types[i].sum,   [MP_REDUCE_AVG] = types[i].sum,
            [MP_REDUCE_MAX] = types[i].max,   [MP_REDUCE_MIN] = types[i].min,
            [MP_REDUCE_PROD] = types[i].prod,
        };
        *out = (mp_mpi_reduction){types[i].type, ops[reduce], own[reduce],
                                  reduce == MP_REDUCE_AVG ? types[i].divide : NULL};
        if (types[i].type == MPI_C_BOOL)
            out->op = (BIT(MIN) | BIT(PROD) | BIT(ALL)) >> reduce & 1 ? MPI_LAND : MPI_LOR;
        return MP_OK;
    }
    return mp_fail(err, MP_EINVAL, "dtype: %s cannot be reduced by %s", dtype->name,
                   mp_reduce_name(reduce));
}

#include "meshplan/tensor.h"

#include "core/scanner.h"

#include <inttypes.h>
#include <string.h>

mp_status mp_shape_build(const char *field, const int64_t *extents, size_t ndim, int item_bytes,
                         mp_shape *out, mp_error *err)
{
    if (ndim > MP_MAX_DIMS)
        return mp_fail(err, MP_ELIMIT, "%s: %zu dimensions, above the limit of %d", field, ndim,
                       MP_MAX_DIMS);
    int64_t bytes = item_bytes;
    for (size_t dim = 0; dim < ndim; dim++) {
        int64_t extent = extents[dim];
        if (extent < MP_UNKNOWN)
            return mp_fail(err, MP_EINVAL,
                           "%s[%zu]: extent %" PRId64 " is negative; only -1, for unknown, may be",
                           field, dim, extent);
        if (extent > 0 &&
            (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > MP_MAX_TENSOR_BYTES))
            return mp_fail(err, MP_ELIMIT, "%s: the tensor is above the limit of 2^62 bytes",
                           field);
        out->extent[dim] = extent;
    }
    out->ndim = (int)ndim;
    return MP_OK;
}

int64_t mp_shape_volume(const mp_shape *shape)
{
    int64_t volume = 1;
    bool unknown = false;
    for (int dim = 0; dim < shape->ndim; dim++) {
        if (shape->extent[dim] == MP_UNKNOWN)
            unknown = true;
        else
            volume *= shape->extent[dim];
    }
    return unknown && volume ? MP_UNKNOWN : volume;
}

static const struct {
    mp_dtype dtype;
    const char *aliases[4];
} dtypes[] = {
    {{"f32", 4}, {"float32", "float", "fp32"}},
    {{"bf16", 2}, {"bfloat16"}},
    {{"f16", 2}, {"float16", "half", "fp16"}},
    {{"f64", 8}, {"float64", "double", "fp64"}},
    {{"f8", 1}, {"float8", "fp8"}},
    {{"f8_e4m3", 1}, {"float8_e4m3fn", "float8_e4m3", "f8e4m3", "fp8_e4m3"}},
    {{"f8_e5m2", 1}, {"float8_e5m2", "f8e5m2", "fp8_e5m2"}},
    {{"f8_e4m3fnuz", 1}, {"float8_e4m3fnuz"}},
    {{"f8_e5m2fnuz", 1}, {"float8_e5m2fnuz"}},
    {{"f8_e8m0", 1}, {"float8_e8m0fnu"}},
    {{"f4x2", 1}, {"float4_e2m1fn_x2"}},
    {{"i8", 1}, {"int8"}},
    {{"i16", 2}, {"int16", "short"}},
    {{"i32", 4}, {"int32", "int"}},
    {{"i64", 8}, {"int64", "long"}},
    {{"u8", 1}, {"uint8", "byte"}},
    {{"u16", 2}, {"uint16"}},
    {{"u32", 4}, {"uint32"}},
    {{"u64", 8}, {"uint64"}},
    {{"bool", 1}, {"bool_"}},
    {{"c32", 4}, {"complex32", "chalf"}},
    {{"c64", 8}, {"complex64", "cfloat"}},
    {{"c128", 16}, {"complex128", "cdouble"}},
};

mp_status mp_dtype_parse(const char *field, const char *text, const mp_dtype **out, mp_error *err)
{
    mp_scanner scanner = {text ? text : "", field, err};
    if (!mp_scan_peek(&scanner)) {
        *out = &dtypes[0].dtype;
        return MP_OK;
    }
    mp_word word = mp_scan_word(&scanner);
    const char *module_end = memrchr(word.text, '.', word.length); /* as in torch.float32 */
    if (module_end)
        word = (mp_word){module_end + 1, (size_t)(scanner.at - module_end - 1)};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes && !mp_scan_peek(&scanner); i++) {
        bool matches = mp_word_is(word, dtypes[i].dtype.name);
        for (int k = 0; k < 4 && dtypes[i].aliases[k] && !matches; k++)
            matches = mp_word_is(word, dtypes[i].aliases[k]);
        if (matches) {
            *out = &dtypes[i].dtype;
            return MP_OK;
        }
    }
    return mp_fail(err, MP_EINVAL,
                   "%s: unknown type \"%.64s\"; expected one such as f32, bf16, f16, f8, i64, bool",
                   field, text);
}

static const char *const reduce_names[][2] = {
    [MP_REDUCE_NONE] = {""},   [MP_REDUCE_SUM] = {"sum"}, [MP_REDUCE_AVG] = {"avg", "mean"},
    [MP_REDUCE_MAX] = {"max"}, [MP_REDUCE_MIN] = {"min"}, [MP_REDUCE_PROD] = {"prod", "product"},
    [MP_REDUCE_ALL] = {"all"}, [MP_REDUCE_ANY] = {"any"},
};

const char *mp_reduce_name(mp_reduce reduce)
{
    return reduce_names[reduce][0];
}

mp_reduce mp_reduce_find(const char *name, size_t length)
{
    mp_word word = {name, length};
    for (mp_reduce reduce = MP_REDUCE_SUM; reduce <= MP_REDUCE_ANY; reduce++) {
        const char *const *names = reduce_names[reduce];
        if (mp_word_is(word, names[0]) || (names[1] && mp_word_is(word, names[1])))
            return reduce;
    }
    return MP_REDUCE_NONE;
}

static bool is_linear(mp_reduce reduce)
{
    return reduce == MP_REDUCE_SUM || reduce == MP_REDUCE_AVG;
}

bool mp_reduce_commute(mp_reduce a, mp_reduce b)
{
    return a == b || (is_linear(a) && is_linear(b));
}

/* Cuts and boxes of a collective.
 *
 * A buffer of 12 that is cut in 3 blocks of 2 parts is seen as 3 x 4, where member 1's piece is the
 * box at 0,2 of size 3 x 2. */
#include "core/arithmetic.h"
#include "plan/view_parts.h"

enum { MOST_BOX_DIMS = MP_MAX_DIMS + MP_MAX_DIGITS };

/* The group's digits in member order, with their places in the local buffer. */
static void place_locally(mp_digits group, mp_digits held, mp_digits placed, mp_digit *out)
{
    for (int i = 0; i < group.count; i++) {
        out[i] = mp_digits_locate(placed, group.at[i]);
        int64_t shards = 1;
        for (const mp_digit *digit = held.at; digit < held.at + held.count; digit++)
            if (digit->dim == out[i].dim && digit->outer < out[i].outer)
                shards *= digit->size;
        out[i].outer /= shards;
    }
}

mp_status mp_cuts_build(mp_arena *arena, mp_digits group, mp_digits held, mp_digits placed,
                        mp_cuts *out, mp_error *err)
{
    mp_digit local[MP_MAX_DIGITS];
    mp_cut *cuts;
    MP_ALLOC(arena, cuts, group.count, err);
    place_locally(group, held, placed, local);
    for (int i = 0; i < group.count; i++) {
        cuts[i] = (mp_cut){local[i].dim, local[i].size, local[i].outer};
        for (int k = 0; k < i; k++)
            if (local[k].dim == local[i].dim && local[k].outer < local[i].outer)
                cuts[i].blocks /= local[k].size;
    }
    *out = (mp_cuts){(size_t)group.count, cuts};
    return MP_OK;
}

/* The shape in which every piece is one box. */
typedef struct box_frame {
    size_t ndim;
    int64_t shape[MOST_BOX_DIMS];
    int64_t size[MOST_BOX_DIMS]; /* of every box, on the dimensions that divide */
    size_t dim_of[MP_MAX_DIGITS];
    int64_t unit[MP_MAX_DIGITS]; /* how far each digit moves a box; 0 if it does not divide */
} box_frame;

/* The outermost digit on `dim` that starts at or after `from`, or -1. */
static int next_digit(mp_digits local, int dim, int64_t from)
{
    int found = -1;
    for (int i = 0; i < local.count; i++)
        if (local.at[i].dim == dim && local.at[i].outer >= from &&
            (found < 0 || local.at[i].outer < local.at[found].outer))
            found = i;
    return found;
}

/* Adds the box dimension of `extent` that follows `opened_at` pieces and that the masked digits
 * cut. */
static void add_box_dim(box_frame *f, mp_digits local, uint32_t digits, int64_t opened_at,
                        int64_t extent)
{
    int64_t shards = 1;
    for (uint32_t rest = digits; rest; rest &= rest - 1)
        shards *= local.at[__builtin_ctz(rest)].size;
    bool even = extent % shards == 0;
    for (; digits; digits &= digits - 1) {
        int i = __builtin_ctz(digits);
        f->dim_of[i] = f->ndim;
        f->unit[i] = even ? extent * opened_at / mp_digit_end(&local.at[i]) : 0;
    }
    f->shape[f->ndim] = extent;
    f->size[f->ndim++] = even ? extent / shards : extent;
}

/* Opens a new box dimension wherever blocks come before a digit. */
static void frame_buffer(mp_digits local, const int64_t *shape, int ndim, box_frame *f)
{
    f->ndim = 0;
    for (int i = 0; i < local.count; i++) {
        f->dim_of[i] = 0;
        f->unit[i] = 0;
    }
    for (int dim = 0; dim < ndim; dim++) {
        int64_t opened_at = 1, end = 1;
        uint32_t digits = 0;
        for (int i; (i = next_digit(local, dim, end)) >= 0; end = mp_digit_end(&local.at[i])) {
            if (local.at[i].outer != end) {
                add_box_dim(f, local, digits, opened_at, local.at[i].outer / opened_at);
                opened_at = local.at[i].outer;
                digits = 0;
            }
            digits |= 1U << i;
        }
        add_box_dim(f, local, digits, opened_at, shape[dim] / opened_at);
    }
}

/* Turns each of the first `rows` boxes into its chunks `first` to `first + count`, in place. */
static void cut_boxes(const box_frame *f, int cut, int32_t parts, int32_t first, int32_t count,
                      size_t rows, int64_t *offsets, int64_t *sizes)
{
    size_t ndim = f->ndim, dim = f->dim_of[cut];
    for (size_t row = rows; row-- > 0;) {
        int64_t start = offsets[row * ndim + dim], stop = start + sizes[row * ndim + dim];
        int64_t unit = f->unit[cut], step = unit ? unit : mp_ceil_div(stop - start, parts);
        size_t to = row * (size_t)count * ndim, end = to + (size_t)count * ndim;
        for (size_t k = 0; k < ndim; k++) {
            int64_t offset = offsets[row * ndim + k], size = sizes[row * ndim + k];
            for (size_t at = to + k; at < end; at += ndim) {
                offsets[at] = offset;
                sizes[at] = size;
            }
        }
        start += first * step;
        for (size_t at = to + dim; at < end; at += ndim, start += step) {
            offsets[at] = unit ? start : mp_min(start, stop);
            sizes[at] = unit ? sizes[at] : mp_min(step, stop - offsets[at]);
        }
    }
}

mp_status mp_pieces_build(mp_arena *arena, mp_digits group, mp_digits held, mp_digits placed,
                          const int64_t *shape, int ndim, int32_t only, mp_pieces *out,
                          mp_error *err)
{
    mp_digit local[MP_MAX_DIGITS];
    box_frame f;
    place_locally(group, held, placed, local);
    frame_buffer((mp_digits){local, group.count}, shape, ndim, &f);

    int32_t members = mp_digits_volume(group);
    size_t count = only < 0 ? (size_t)members : 1, rows = 1;
    int64_t *elements;
    MP_ALLOC(arena, elements, count + (2 * count + 1) * f.ndim + 1, err);
    int64_t *offsets = elements + count, *sizes = offsets + count * f.ndim;
    int64_t *framed = sizes + count * f.ndim;
    int32_t *member = (int32_t *)(framed + f.ndim);
    for (size_t dim = 0; dim < f.ndim; dim++) {
        framed[dim] = f.shape[dim];
        offsets[dim] = 0;
        sizes[dim] = f.size[dim];
    }
    for (int i = 0; i < group.count; i++) {
        int32_t parts = local[i].size, chunks = only < 0 ? parts : 1;
        members /= parts;
        cut_boxes(&f, i, parts, only < 0 ? 0 : only / members % parts, chunks, rows, offsets,
                  sizes);
        rows *= (size_t)chunks;
    }
    for (size_t row = 0; row < count; row++) {
        int64_t volume = 1;
        for (size_t dim = 0; dim < f.ndim; dim++)
            volume *= sizes[row * f.ndim + dim];
        elements[row] = volume;
    }
    *member = only;
    *out = (mp_pieces){count, only < 0 ? NULL : member, elements, f.ndim, framed, offsets, sizes};
    return MP_OK;
}

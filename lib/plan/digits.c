#include "plan/digits.h"

#include "core/arithmetic.h"

#include <string.h>

mp_digit mp_digit_take_leading(mp_digit *digit, int32_t size)
{
    mp_digit leading = *digit;
    digit->size /= size;
    digit->outer *= size;
    leading.size = size;
    leading.stride *= digit->size;
    return leading;
}

void mp_digits_place(mp_digit_list *list, mp_digit digit)
{
    int at = list->count++;
    for (; at > 0; at--) {
        const mp_digit *earlier = &list->at[at - 1];
        if (earlier->dim < digit.dim ||
            (earlier->dim == digit.dim && earlier->outer <= digit.outer))
            break;
        list->at[at] = *earlier;
    }
    list->at[at] = digit;
}

void mp_digits_copy(mp_digit_list *list, mp_digits digits)
{
    list->count = digits.count;
    for (int i = 0; i < digits.count; i++)
        list->at[i] = digits.at[i];
}

int mp_digits_merge(mp_digits digits, mp_digit *out)
{
    int count = 0;
    for (int i = 0; i < digits.count; i++) {
        mp_digit next = digits.at[i], *last = count ? &out[count - 1] : NULL;
        if (last && last->axis == next.axis && last->dim == next.dim &&
            mp_digit_end(last) == next.outer && last->stride == next.stride * next.size) {
            last->size *= next.size;
            last->stride = next.stride;
        } else {
            out[count++] = next;
        }
    }
    return count;
}

bool mp_digits_from_layout(const mp_placement *placement, const mp_shape *shape, mp_digit_list *out)
{
    int partings = 0;
    out->count = 0;
    for (int dim = 0; dim < placement->layout.ndim; dim++) {
        const mp_sharding *sharding = &placement->layout.dim[dim];
        int64_t outer = 1;
        for (int i = 0; i < sharding->count; i++) {
            int32_t factor = sharding->factor[i];
            mp_digit digit = {.axis = -1, .size = 1, .stride = 1};
            if (factor >= 0)
                digit = mp_axis_digit(&placement->mesh, factor);
            digit.dim = dim;
            digit.outer = outer;
            bool parts_blocks = factor < 0 && i > 0 && sharding->factor[i - 1] < 0 &&
                                !mp_sharding_even(sharding, &placement->mesh, shape->extent[dim]);
            outer = mp_saturating_mul(outer, mp_factor_parts(&placement->mesh, factor));
            partings += parts_blocks;
            if (outer > MP_MAX_TENSOR_BYTES || partings > MP_MAX_PLACED - MP_MAX_DIGITS)
                return false;
            if (factor >= 0 || parts_blocks)
                out->at[out->count++] = digit;
        }
    }
    return true;
}

/* The highest stride strictly inside the digit at which one of `by` starts or ends; or 0. */
static int32_t highest_boundary(const mp_digit *digit, mp_digits by)
{
    int32_t highest = 0, top = digit->stride * digit->size;
    for (int i = 0; i < by.count; i++) {
        if (by.at[i].axis != digit->axis)
            continue;
        int32_t end = by.at[i].stride * by.at[i].size;
        int32_t boundary = end < top ? end : by.at[i].stride;
        if (boundary > digit->stride && boundary < top && boundary > highest)
            highest = boundary;
    }
    return highest;
}

bool mp_digits_refine(mp_digits digits, mp_digits by, mp_digit_list *out)
{
    out->count = 0;
    for (int i = 0; i < digits.count; i++) {
        mp_digit rest = digits.at[i];
        for (int32_t boundary; (boundary = highest_boundary(&rest, by));) {
            int32_t top = rest.stride * rest.size;
            if (top % boundary || boundary % rest.stride)
                return false;
            out->at[out->count++] = mp_digit_take_leading(&rest, top / boundary);
        }
        out->at[out->count++] = rest;
    }
    return true;
}

const mp_digit *mp_digits_find(mp_digits digits, const mp_digit *part)
{
    for (const mp_digit *digit = digits.at; digit < digits.at + digits.count; digit++)
        if (digit->axis == part->axis && digit->stride <= part->stride &&
            part->stride * part->size <= digit->stride * digit->size)
            return digit;
    return NULL;
}

mp_digit mp_digits_locate(mp_digits digits, mp_digit part)
{
    const mp_digit *holder = mp_digits_find(digits, &part);
    part.dim = holder->dim;
    part.outer = holder->outer;
    if (holder->size != part.size)
        part.outer *= holder->stride * holder->size / (part.stride * part.size);
    return part;
}

mp_digits mp_digits_on_dim(mp_digits digits, int dim)
{
    int first = 0;
    while (first < digits.count && digits.at[first].dim < dim)
        first++;
    int end = first;
    while (end < digits.count && digits.at[end].dim == dim)
        end++;
    return (mp_digits){digits.at + first, end - first};
}

int32_t mp_digits_volume(mp_digits digits)
{
    int32_t volume = 1;
    for (int i = 0; i < digits.count; i++)
        volume *= digits.at[i].size;
    return volume;
}

uint32_t mp_digits_axes(mp_digits digits)
{
    uint32_t axes = 0;
    for (int i = 0; i < digits.count; i++)
        if (digits.at[i].axis >= 0)
            axes |= 1U << digits.at[i].axis;
    return axes;
}

bool mp_digits_equal(mp_digits a, mp_digits b)
{
    return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0;
}

void mp_digits_radix(mp_digits digits, mp_radix *out)
{
    out->count = 0;
    for (int i = 0; i < digits.count; i++)
        mp_radix_push(out, digits.at[i].size, digits.at[i].stride);
}

void mp_digits_idle(mp_digits digits, const mp_mesh *mesh, uint32_t axes, mp_digit_list *out)
{
    out->count = 0;
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        mp_digit whole = mp_axis_digit(mesh, axis);
        mp_digit_list factors;
        if (!(axes >> axis & 1) || whole.size == 1 ||
            !mp_digits_refine((mp_digits){&whole, 1}, digits, &factors))
            continue;
        for (int i = 0; i < factors.count; i++)
            if (!mp_digits_find(digits, &factors.at[i]))
                out->at[out->count++] = factors.at[i];
    }
}

bool mp_digits_any_blocked(mp_digits digits)
{
    for (const mp_digit *digit = digits.at; digit < digits.at + digits.count; digit++) {
        bool first = digit == digits.at || digit[-1].dim != digit->dim;
        if (digit->outer != (first ? 1 : mp_digit_end(digit - 1)))
            return true;
    }
    return false;
}

int64_t mp_digits_pieces(mp_digits on_dim)
{
    return on_dim.count ? mp_digit_end(&on_dim.at[on_dim.count - 1]) : 1;
}

bool mp_digits_blocked(mp_digits on_dim)
{
    return mp_digits_pieces(on_dim) != mp_digits_volume(on_dim);
}

int32_t mp_digits_chunking(mp_digits on_dim, int32_t position, mp_chunking *out)
{
    int64_t cut = 1;
    int32_t spelled = 0;
    out->count = 0;
    for (const mp_digit *digit = on_dim.at; digit < on_dim.at + on_dim.count; digit++) {
        if (digit->outer != cut)
            mp_chunking_push(out, digit->outer / cut, MP_KEEP_ALL);
        int32_t value = position ? position / digit->stride % digit->size : 0;
        if (digit->size > 1)
            mp_chunking_push(out, digit->size, value);
        spelled += value * digit->stride;
        cut = mp_digit_end(digit);
    }
    return spelled;
}

static int64_t uneven_extent(mp_digits on_dim, int64_t extent, int32_t position)
{
    mp_chunking chunking;
    mp_digits_chunking(on_dim, position, &chunking);
    return mp_chunking_extent(&chunking, 0, extent);
}

/* The first chunk is the longest, but blocks after it can leave more to another: of 9 cut by
 * (2 parts, 4 blocks, 3 parts), the first tile has 1 + 1 + 1 and the second part's 1 + 1 + 1 + 1.
 */
static int64_t longest_uneven_extent(mp_digits on_dim, int64_t extent)
{
    mp_radix tiles;
    mp_digits_radix(on_dim, &tiles);
    int32_t shards = mp_digits_volume(on_dim);
    int32_t candidates = mp_digits_pieces(on_dim) == on_dim.at->outer * shards ? 1 : shards;
    int64_t longest = 0;
    for (int32_t i = 0; i < candidates; i++)
        longest = mp_max(longest, uneven_extent(on_dim, extent, mp_radix_offset(&tiles, i)));
    return longest;
}

static int64_t local_extent(mp_digits on_dim, int64_t extent, int32_t position, bool *even)
{
    *even = on_dim.count == 0 || extent <= 0;
    if (*even)
        return extent;
    int64_t pieces = mp_digits_pieces(on_dim), shards = mp_digits_volume(on_dim);
    *even = extent % pieces == 0;
    if (*even)
        return extent / (pieces == shards ? pieces : shards);
    return position == MP_LARGEST ? longest_uneven_extent(on_dim, extent)
                                  : uneven_extent(on_dim, extent, position);
}

void mp_digits_tile_extents(mp_digits on_dim, int64_t extent, int64_t *out)
{
    if (mp_digits_blocked(on_dim)) {
        mp_radix tiles;
        mp_digits_radix(on_dim, &tiles);
        for (int32_t i = mp_radix_volume(&tiles) - 1; i >= 0; i--)
            out[i] = uneven_extent(on_dim, extent, mp_radix_offset(&tiles, i));
        return;
    }
    /* Each digit turns every piece so far into its chunks, in place and so from the back. */
    int64_t count = 1;
    out[0] = extent;
    for (int i = 0; i < on_dim.count; count *= on_dim.at[i++].size) {
        for (int64_t piece = count - 1, parts = on_dim.at[i].size; piece >= 0; piece--) {
            int64_t left = out[piece], step = mp_ceil_div(left, parts);
            for (int64_t *chunk = out + piece * parts; chunk < out + (piece + 1) * parts; chunk++) {
                *chunk = mp_min(step, left);
                left -= *chunk;
            }
        }
    }
}

/* Takes the digits of `dim` off the front of an arrangement that has none of an earlier one. */
static mp_digits take_dim(mp_digits *rest, int dim)
{
    mp_digits taken = {rest->at, 0};
    for (; rest->count > 0 && rest->at->dim == dim; rest->at++, rest->count--)
        taken.count++;
    return taken;
}

void mp_digits_local_shape(mp_digits digits, const mp_shape *shape, int32_t position, int64_t *out)
{
    bool even;
    for (int dim = 0; dim < shape->ndim; dim++)
        out[dim] = local_extent(take_dim(&digits, dim), shape->extent[dim], position, &even);
}

int64_t mp_digits_largest_tile(mp_digits digits, const mp_shape *shape, uint32_t *uneven_dims)
{
    int64_t tile = 1;
    *uneven_dims = 0;
    for (int dim = 0; dim < shape->ndim; dim++) {
        bool even;
        tile *= local_extent(take_dim(&digits, dim), shape->extent[dim], MP_LARGEST, &even);
        *uneven_dims |= (uint32_t)!even << dim;
    }
    return tile;
}

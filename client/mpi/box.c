#include "box.h"

#include <string.h>

void mp_flat_box_init(mp_flat_box *box, size_t ndim, const int64_t *shape, const int64_t *offsets,
                      const int64_t *sizes, size_t row)
{
    int64_t stride = 1;
    box->ndim = 1;
    box->start = 0;
    box->elements = box->size[0] = box->stride[0] = 1;
    for (size_t dim = ndim; dim-- > 0; stride *= shape[dim]) {
        int64_t size = sizes ? sizes[row * ndim + dim] : shape[dim];
        int outer = box->ndim - 1;
        box->start += sizes ? offsets[row * ndim + dim] * stride : 0;
        box->elements *= size;
        if (box->size[outer] * box->stride[outer] == stride) {
            box->size[outer] *= size;
        } else if (size != 1) {
            box->size[box->ndim] = size;
            box->stride[box->ndim++] = stride;
        }
    }
}

static void copy_rows(const mp_flat_box *box, mp_span range, size_t item_bytes, const char *from,
                      char *to, bool packs)
{
    int64_t index[sizeof box->size / sizeof *box->size] = {0};
    int64_t place = box->start, rest = range.start;
    if (range.start == range.stop)
        return;
    for (int dim = 0; dim < box->ndim; rest /= box->size[dim++]) {
        index[dim] = rest % box->size[dim];
        place += index[dim] * box->stride[dim];
    }
    for (int64_t done = 0, total = range.stop - range.start; done < total;) {
        int64_t row = box->size[0] - index[0], count = row < total - done ? row : total - done;
        memcpy(to + (size_t)(packs ? done : place) * item_bytes,
               from + (size_t)(packs ? place : done) * item_bytes, (size_t)count * item_bytes);
        done += count;
        place -= index[0];
        index[0] = 0;
        for (int dim = 1; dim < box->ndim; dim++) {
            place += box->stride[dim];
            if (++index[dim] < box->size[dim])
                break;
            place -= box->size[dim] * box->stride[dim];
            index[dim] = 0;
        }
    }
}

void mp_flat_box_pack(const mp_flat_box *box, mp_span range, size_t item_bytes, const char *buffer,
                      char *flat)
{
    copy_rows(box, range, item_bytes, buffer, flat, true);
}

void mp_flat_box_unpack(const mp_flat_box *box, mp_span range, size_t item_bytes, const char *flat,
                        char *buffer)
{
    copy_rows(box, range, item_bytes, flat, buffer, false);
}

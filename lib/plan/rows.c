#include "plan/rows.h"

int64_t mp_rows_width(mp_digits on_dim, int64_t extent)
{
    return mp_min(extent, mp_digits_pieces(on_dim) / mp_digits_volume(on_dim));
}

static void add_span(const mp_rows *rows, int32_t row, mp_span span)
{
    rows->spans[(size_t)row * rows->width + (size_t)rows->filled[row]++] = span;
    rows->extent[row] += span.stop - span.start;
}

/* Hands the chunks of a span that is not empty to `row` and the rows that branch from it. */
static void cut_span(const mp_rows *rows, const mp_chunking *chunking, int at, int32_t row,
                     mp_span span)
{
    int64_t parts = chunking->cut[at].parts, step = mp_ceil_div(span.stop - span.start, parts);
    bool chooses = chunking->cut[at].kept != MP_KEEP_ALL, last = at + 1 == chunking->count;
    row *= chooses ? (int32_t)parts : 1;
    for (int64_t start = span.start; start < span.stop; start += step, row += chooses) {
        mp_span chunk = {start, start + mp_min(step, span.stop - start)};
        if (last)
            add_span(rows, row, chunk);
        else
            cut_span(rows, chunking, at + 1, row, chunk);
    }
}

bool mp_rows_build(mp_planner *planner, mp_digits on_dim, int64_t extent, mp_rows *out)
{
    size_t count = (size_t)mp_digits_volume(on_dim);
    out->count = (int32_t)count;
    out->width = (size_t)mp_rows_width(on_dim, extent);
    out->spans = mp_planner_alloc(planner, count * out->width, sizeof *out->spans);
    out->filled = mp_planner_alloc(planner, count, sizeof *out->filled);
    out->extent = mp_planner_alloc(planner, count, sizeof *out->extent);
    if (!out->extent)
        return false;
    for (size_t row = 0; row < count; row++) {
        out->spans[row * out->width] = (mp_span){0, 0};
        out->filled[row] = 0;
        out->extent[row] = 0;
    }
    mp_chunking chunking;
    mp_digits_chunking(on_dim, 0, &chunking);
    if (chunking.count)
        cut_span(out, &chunking, 0, 0, (mp_span){0, extent});
    else
        add_span(out, 0, (mp_span){0, extent});

    return true;
}

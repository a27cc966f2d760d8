#include "core/chunking.h"

static int64_t kept_of(const mp_chunking *chunking, int first, int end, int64_t extent)
{
    for (int i = first; i < end && extent > 0; i++) {
        int64_t parts = chunking->cut[i].parts;
        if (chunking->cut[i].kept != MP_KEEP_ALL) {
            mp_span chunk = mp_span_chunk((mp_span){0, extent}, parts, chunking->cut[i].kept);
            extent = chunk.stop - chunk.start;
            continue;
        }
        int64_t step = (extent + parts - 1) / parts;
        return extent / step * kept_of(chunking, i + 1, end, step) +
               kept_of(chunking, i + 1, end, extent % step);
    }
    return extent;
}

/* Blocks after the last choice change nothing. */
static int end_of_choices(const mp_chunking *chunking)
{
    int end = chunking->count;
    while (end > 0 && chunking->cut[end - 1].kept == MP_KEEP_ALL)
        end--;
    return end;
}

int64_t mp_chunking_extent(const mp_chunking *chunking, int first, int64_t extent)
{
    return kept_of(chunking, first, end_of_choices(chunking), extent);
}

int64_t mp_chunking_most_spans(const mp_chunking *chunking, int64_t extent)
{
    int64_t spans = 1;
    for (int i = end_of_choices(chunking) - 1; i >= 0; i--)
        if (chunking->cut[i].kept == MP_KEEP_ALL &&
            __builtin_mul_overflow(spans, chunking->cut[i].parts, &spans))
            return extent;
    return spans < extent ? spans : extent;
}

static size_t append_spans(const mp_chunking *chunking, int first, int end, mp_span span,
                           mp_span *out, size_t count)
{
    for (int i = first; i < end && span.start < span.stop; i++) {
        if (chunking->cut[i].kept != MP_KEEP_ALL) {
            span = mp_span_chunk(span, chunking->cut[i].parts, chunking->cut[i].kept);
            continue;
        }
        int64_t step = mp_span_chunk(span, chunking->cut[i].parts, 0).stop - span.start;
        for (int64_t start = span.start; start < span.stop; start += step) {
            mp_span block = {start, span.stop - start > step ? start + step : span.stop};
            count = append_spans(chunking, i + 1, end, block, out, count);
        }
        return count;
    }
    if (span.start < span.stop)
        out[count++] = span;
    return count;
}

size_t mp_chunking_spans(const mp_chunking *chunking, int64_t extent, mp_span *out)
{
    return append_spans(chunking, 0, end_of_choices(chunking), (mp_span){0, extent}, out, 0);
}

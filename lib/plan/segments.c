/* Cuts one rank's tile along a dimension wherever the other end's tiles meet. */
#include "plan/exchange.h"

/* The span of one end that holds some index. */
typedef struct holder {
    mp_span span;
    int64_t offset, extent; /* of the span in its local buffer, and of that buffer */
    int32_t tile;
} holder;

typedef struct cutter {
    mp_digits digits;
    mp_chunking chunking;
    int64_t extent;
    bool blocked;
} cutter;

static void find_holder(cutter *c, int64_t index, holder *out)
{
    mp_span span = {0, c->extent};
    const mp_digit *digit = c->digits.at;
    int64_t block[MP_MAX_CHUNKINGS], step[MP_MAX_CHUNKINGS];
    int count = c->chunking.count;
    out->tile = 0;
    for (int i = 0; i < count; i++) {
        step[i] = mp_ceil_div(span.stop - span.start, c->chunking.cut[i].parts);
        block[i] = (index - span.start) / step[i];
        span.start += block[i] * step[i];
        span.stop = mp_min(span.stop, span.start + step[i]);
        if (c->chunking.cut[i].kept == MP_KEEP_ALL)
            continue;
        while (digit->size == 1)
            digit++;
        c->chunking.cut[i].kept = (int32_t)block[i];
        out->tile += (int32_t)block[i] * digit++->stride;
    }
    out->span = span;
    out->offset = 0;
    out->extent =
        c->blocked ? mp_chunking_extent(&c->chunking, 0, c->extent) : span.stop - span.start;
    for (int i = 0; c->blocked && i < count; i++)
        if (c->chunking.cut[i].kept == MP_KEEP_ALL)
            out->offset += block[i] * mp_chunking_extent(&c->chunking, i + 1, step[i]);
}

/* Returns what the dimension adds to the tile of the seat at `position`. */
static int32_t cutter_init(cutter *c, mp_digits digits, int dim, int64_t extent, int32_t position)
{
    c->digits = mp_digits_on_dim(digits, dim);
    c->extent = extent;
    c->blocked = mp_digits_blocked(c->digits);
    return mp_digits_chunking(c->digits, position, &c->chunking);
}

static mp_segment segment_of(const holder held[2])
{
    const holder *from = &held[MP_FROM], *to = &held[MP_TO];
    int64_t start = mp_max(from->span.start, to->span.start);
    return (mp_segment){
        .length = mp_min(from->span.stop, to->span.stop) - start,
        .offset = {from->offset + start - from->span.start, to->offset + start - to->span.start},
        .source_extent = from->extent,
        .tile = {from->tile, to->tile},
    };
}

mp_status mp_segments_build(mp_arena *arena, const mp_dealing *dealing, int end, int32_t position,
                            int dim, int64_t extent, mp_span wanted, mp_segments *out,
                            mp_error *err)
{
    cutter own, other;
    holder held[2] = {0}, *mine = &held[end], *theirs = &held[!end];
    mine->tile = cutter_init(&own, dealing->side[end].digits, dim, extent, position);
    cutter_init(&other, dealing->side[!end].digits, dim, extent, 0);
    mp_span only, *spans = &only;
    if (own.blocked)
        MP_ALLOC(arena, spans, mp_chunking_most_spans(&own.chunking, extent), err);
    size_t span_count = mp_chunking_spans(&own.chunking, extent, spans);
    for (size_t i = 0; i < span_count; i++)
        mine->extent += spans[i].stop - spans[i].start;

    MP_LIST(mp_segment) list = {0};
    for (size_t i = 0; i < span_count; i++) {
        mine->span = spans[i];
        int64_t length = spans[i].stop - spans[i].start;
        int64_t stop = spans[i].start + mp_min(length, wanted.stop - mine->offset);
        for (int64_t index = spans[i].start + mp_max(0, wanted.start - mine->offset); index < stop;
             index = theirs->span.stop) {
            if (index >= theirs->span.stop)
                find_holder(&other, index, theirs);
            MP_PUSH(arena, list, err, segment_of(held));
        }
        mine->offset += length;
    }
    *out = (mp_segments){list.at, (size_t)list.count};
    return MP_OK;
}

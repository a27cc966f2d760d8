#include "check/contents.h"

#include "check/terms.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A copy, and what its source holds once the outer indices are fixed. */
typedef struct reading {
    const mp_symbolic_copy *copy;
    mp_content content;
} reading;

/* The stretch of the new buffer that one run of a source fills. */
typedef struct segment {
    int64_t start, stop;
    reading first;
} segment;

typedef struct assembly {
    mp_contents *contents;
    const int64_t *extent;
    mp_reduce reduce;
} assembly;

static const mp_content_run *runs_of(const mp_memo_entry *node)
{
    return (const mp_content_run *)node->key;
}

static mp_content advanced(mp_content content, uint64_t by)
{
    return (mp_content){content.node, content.node ? content.offset + by : 0};
}

static bool same_content(mp_content a, mp_content b)
{
    return a.node == b.node && a.offset == b.offset;
}

/* The run that holds `index`, starting at that index. */
static mp_content_run run_at(mp_content content, int64_t index, uint64_t stride)
{
    if (!content.node)
        return (mp_content_run){.stop = INT64_MAX};
    const mp_content_run *runs = runs_of(content.node);
    size_t low = 0, high = content.node->bytes / sizeof *runs - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (runs[middle].stop <= index)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t into = (uint64_t)(index - (low ? runs[low - 1].stop : 0));
    return (mp_content_run){runs[low].stop,
                            advanced(runs[low].content, content.offset + into * stride)};
}

mp_status mp_contents_add_run(mp_contents *contents, int dim, int64_t stop, mp_content content)
{
    mp_growing *runs = &contents->level[dim].runs;
    size_t count = runs->bytes / sizeof(mp_content_run);
    if (count) {
        mp_content_run *last = (mp_content_run *)runs->items + count - 1;
        uint64_t length = (uint64_t)(last->stop - (count > 1 ? last[-1].stop : 0));
        if (same_content(advanced(last->content, length * contents->stride[dim]), content)) {
            last->stop = stop;
            return MP_OK;
        }
    }
    mp_content_run run = {stop, content};
    return mp_memo_append(&contents->memo, runs, &run, sizeof run);
}

mp_status mp_contents_close(mp_contents *contents, int dim, mp_content *out)
{
    mp_content_run *runs = contents->level[dim].runs.items;
    size_t count = contents->level[dim].runs.bytes / sizeof *runs, first = 0;
    contents->level[dim].runs.bytes = 0;
    while (first < count && !runs[first].content.node)
        first++;
    *out = (mp_content){NULL, 0};
    if (first == count)
        return MP_OK;
    uint64_t offset = runs[first].content.offset;
    for (size_t i = first; i < count; i++)
        runs[i].content = advanced(runs[i].content, -offset);
    mp_memo_entry *node;
    MP_TRY(mp_memo_find(&contents->memo, MP_MEMO_NODE, runs, count * sizeof *runs, &node));
    *out = (mp_content){node, offset};
    return MP_OK;
}

mp_status mp_contents_wrap(mp_contents *contents, const int64_t *extent, mp_content content,
                           mp_symbolic *out)
{
    struct {
        const mp_memo_entry *node;
        int64_t volume, extent[MP_MAX_DIMS];
    } form = {content.node, 1, {0}};
    bool overflows = false, empty = false;
    int ndim = contents->shape.ndim;
    for (int dim = 0; dim < ndim; dim++) {
        form.extent[dim] = extent[dim];
        empty |= extent[dim] == 0;
        overflows |= __builtin_mul_overflow(form.volume, extent[dim], &form.volume);
    }
    if (!empty && (overflows || form.volume > MP_MAX_TENSOR_BYTES))
        return mp_fail(contents->memo.err, MP_ELIMIT,
                       "a buffer has more than the limit of %" PRId64 " elements",
                       MP_MAX_TENSOR_BYTES);
    if (empty)
        form.node = NULL;
    mp_memo_entry *entry;
    MP_TRY(mp_memo_find(&contents->memo, MP_MEMO_FORM, &form,
                        sizeof(mp_form) + (size_t)ndim * sizeof(int64_t), &entry));
    *out = (mp_symbolic){(const mp_form *)entry->key, form.node ? content.offset : 0};
    return MP_OK;
}

/* What the readings leave in one element. */
static mp_status settle(const assembly *job, const reading *readings, size_t count, mp_content *out)
{
    mp_contents *contents = job->contents;
    *out = readings[0].content;
    if (!job->reduce)
        return count == 1 ? MP_OK
                          : mp_fail(contents->memo.err, MP_EINVAL, "two transfers write one place");
    for (size_t i = 0; i < count; i++) {
        if (!readings[i].content.node) {
            *out = readings[i].content;
            return MP_OK;
        }
    }
    mp_term_union sum = mp_term_union_start(contents, job->reduce, out->node);
    for (size_t i = 0; i < count; i++) {
        if (readings[i].content.offset != out->offset)
            return mp_fail(contents->memo.err, MP_EINVAL, "the reduction mixes different elements");
        MP_TRY(mp_term_union_add(&sum, readings[i].content.node));
    }
    return mp_term_union_finish(&sum, &out->node);
}

static bool copies_whole(const assembly *job, const mp_symbolic_copy *copy, int from_dim)
{
    for (int dim = from_dim; dim < job->contents->shape.ndim; dim++) {
        if (copy->size[dim] != job->extent[dim] ||
            copy->size[dim] != copy->source.form->extent[dim])
            return false;
    }
    return true;
}

static int by_start(const void *left, const void *right)
{
    const segment *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->first.copy < b->first.copy ? -1 : 1;
}

/* Lists the readings' segments in dimension `dim`, in order of their starts. */
static mp_status list_segments(mp_contents *contents, int dim, const reading *readings,
                               size_t count)
{
    mp_growing *segments = &contents->level[dim].segments;
    bool sorted = true;
    int64_t latest = 0;
    segments->bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_symbolic_copy *copy = readings[i].copy;
        int64_t end = copy->from[dim] + copy->size[dim], shift = copy->to[dim] - copy->from[dim];
        for (int64_t at = copy->from[dim]; at < end;) {
            mp_content_run run = run_at(readings[i].content, at, contents->stride[dim]);
            int64_t stop = run.stop < end ? run.stop : end;
            segment piece = {at + shift, stop + shift, {copy, run.content}};
            MP_TRY(mp_memo_spend(&contents->memo, 1));
            MP_TRY(mp_memo_append(&contents->memo, segments, &piece, sizeof piece));
            sorted &= piece.start >= latest;
            latest = piece.start;
            at = stop;
        }
    }
    if (!sorted)
        qsort(segments->items, segments->bytes / sizeof(segment), sizeof(segment), by_start);
    return MP_OK;
}

/* Whether `now` is `before` with every offset raised by one amount, which goes to `by`. */
static bool shifted(const mp_growing *before, const mp_growing *now, uint64_t *by)
{
    const reading *a = before->items, *b = now->items;
    if (before->bytes != now->bytes || !a[0].content.node)
        return false;
    *by = b[0].content.offset - a[0].content.offset;
    for (size_t i = 0; i < now->bytes / sizeof *b; i++) {
        if (a[i].copy != b[i].copy || !same_content(advanced(a[i].content, *by), b[i].content))
            return false;
    }
    return true;
}

/* Keeps the active segments that reach past `at`, lists what they hold there, and lowers `stop`
 * to the first of their ends. */
static mp_status read_active(mp_contents *contents, int dim, int64_t at, int64_t *stop)
{
    mp_growing *active = &contents->level[dim].active, *inner = &contents->level[dim].inner;
    const segment **segments = active->items;
    size_t count = active->bytes / sizeof(segment *), kept = 0;
    inner->bytes = 0;
    MP_TRY(mp_memo_spend(&contents->memo, (int64_t)count));
    for (size_t i = 0; i < count; i++) {
        const segment *piece = segments[i];
        if (piece->stop <= at)
            continue;
        segments[kept++] = piece;
        *stop = piece->stop < *stop ? piece->stop : *stop;
        uint64_t by = (uint64_t)(at - piece->start) * contents->stride[dim];
        reading here = {piece->first.copy, advanced(piece->first.content, by)};
        MP_TRY(mp_memo_append(&contents->memo, inner, &here, sizeof here));
    }
    active->bytes = kept * sizeof(segment *);
    return MP_OK;
}

/* Sweeps dimension `dim`; between two segment ends, the inner dimensions are filled alike. */
static mp_status fill(const assembly *job, int dim, const reading *readings, size_t count,
                      mp_content *out)
{
    mp_contents *contents = job->contents;
    if (dim == contents->shape.ndim)
        return settle(job, readings, count, out);
    if (count == 1 && copies_whole(job, readings[0].copy, dim)) {
        *out = readings[0].content;
        return MP_OK;
    }
    MP_TRY(list_segments(contents, dim, readings, count));
    mp_growing *inner = &contents->level[dim].inner, *previous = &contents->level[dim].previous;
    const segment *next = contents->level[dim].segments.items;
    const segment *end = next + contents->level[dim].segments.bytes / sizeof *next;
    contents->level[dim].active.bytes = previous->bytes = 0;
    mp_content child = {NULL, 0};
    for (int64_t at = 0, stop; at < job->extent[dim]; at = stop) {
        for (; next < end && next->start == at; next++)
            MP_TRY(mp_memo_append(&contents->memo, &contents->level[dim].active, &next,
                                  sizeof(segment *)));
        stop = next < end ? next->start : job->extent[dim];
        MP_TRY(read_active(contents, dim, at, &stop));
        uint64_t by;
        if (!inner->bytes)
            child = (mp_content){NULL, 0};
        else if (shifted(previous, inner, &by))
            child = advanced(child, by);
        else
            MP_TRY(fill(job, dim + 1, inner->items, inner->bytes / sizeof(reading), &child));
        MP_TRY(mp_contents_add_run(contents, dim, stop, child));
        mp_growing spare = *previous;
        *previous = *inner;
        *inner = spare;
    }
    return mp_contents_close(contents, dim, out);
}

mp_status mp_contents_assemble(mp_contents *contents, const int64_t *extent,
                               const mp_symbolic_copy *copies, size_t count, mp_reduce reduce,
                               mp_symbolic *out)
{
    assembly job = {contents, extent, reduce};
    mp_content whole = {NULL, 0};
    contents->readings.bytes = 0;
    for (size_t i = 0; i < count; i++) {
        reading start = {&copies[i], {copies[i].source.form->node, copies[i].source.offset}};
        MP_TRY(mp_memo_append(&contents->memo, &contents->readings, &start, sizeof start));
    }
    if (count)
        MP_TRY(fill(&job, 0, contents->readings.items, count, &whole));
    return mp_contents_wrap(contents, extent, whole, out);
}

void mp_contents_first_difference(const mp_contents *contents, const mp_symbolic buffer[2],
                                  int64_t *index, mp_content found[2])
{
    for (int side = 0; side < 2; side++)
        found[side] = (mp_content){buffer[side].form->node, buffer[side].offset};
    for (int dim = 0; dim < contents->shape.ndim; dim++) {
        mp_content_run a, b;
        for (index[dim] = 0;; index[dim] = a.stop < b.stop ? a.stop : b.stop) {
            a = run_at(found[0], index[dim], contents->stride[dim]);
            b = run_at(found[1], index[dim], contents->stride[dim]);
            if (!same_content(a.content, b.content))
                break;
        }
        found[0] = a.content;
        found[1] = b.content;
    }
}

#include "draw/draw.h"
#include "draw/phrase.h"

#include <inttypes.h>

enum { SHOWN_RANKS = 8, SHOWN_GROUPS = 8, SHOWN_COPIES = 8, LINE_WIDTH = 72 };

static void print_groups(const mp_groups *groups, const char *indent, FILE *out)
{
    int column = fprintf(out, "%s   group%s", indent, groups->count > 1 ? "s" : "");
    int32_t shown = 0;
    for (; shown < groups->count && shown < SHOWN_GROUPS && column < LINE_WIDTH - 24; shown++) {
        const int32_t *ranks = groups->ranks + (size_t)shown * (size_t)groups->size;
        column +=
            fprintf(out, " [%s]", mp_phrase_ranks(ranks, (size_t)groups->size, SHOWN_RANKS).text);
    }
    if (shown < groups->count)
        fprintf(out, " ... (%d groups of %d)", groups->count, groups->size);
    else if (groups->size > SHOWN_RANKS)
        fprintf(out, " (%d ranks)", groups->size);
    fputc('\n', out);
}

static void print_pairs(const mp_step *step, const char *indent, FILE *out)
{
    fprintf(out, "%s   pairs", indent);
    for (size_t i = 0; i < step->pair_count && i < SHOWN_GROUPS; i++)
        fprintf(out, " %d->%d", step->pairs[2 * i], step->pairs[2 * i + 1]);
    if (step->pair_count > SHOWN_GROUPS)
        fprintf(out, " ... (%zu in all)", step->pair_count);
    fputc('\n', out);
}

static void print_copies(const mp_box_copies *copies, size_t ndim, const char *indent, FILE *out)
{
    for (size_t i = 0; i < copies->count && i < SHOWN_COPIES; i++)
        fprintf(out, "%s   %d->%d: a box of %s from %s to %s\n", indent, copies->from[i],
                copies->to[i], mp_phrase_shape(copies->sizes + i * ndim, ndim).text,
                mp_phrase_shape(copies->src_offsets + i * ndim, ndim).text,
                mp_phrase_shape(copies->dst_offsets + i * ndim, ndim).text);
    if (copies->count > SHOWN_COPIES)
        fprintf(out, "%s   ... (%zu boxes in all)\n", indent, copies->count);
}

static double bytes_with_others(const mp_pieces *pieces, int32_t member, int32_t item_bytes)
{
    double elements = 0;
    for (size_t i = 0; i < pieces->count; i++)
        if ((pieces->members ? pieces->members[i] : (int32_t)i) != member)
            elements += (double)pieces->elements[i];
    return elements * item_bytes;
}

static void print_own_part(const mp_view *view, const mp_step *step, const char *indent, FILE *out)
{
    if (!step->groups.count && !step->pair_count) {
        fprintf(out, "%s   takes no part, and keeps its buffer\n", indent);
        return;
    }
    double sent = bytes_with_others(&step->send, step->groups.member, view->item_bytes);
    double received = bytes_with_others(&step->receive, step->groups.member, view->item_bytes);
    fprintf(out, "%s   buffer %s -> %s", indent, mp_phrase_shape(step->in_shape, view->ndim).text,
            mp_phrase_shape(step->out_shape, view->ndim).text);
    if (sent > 0 && step->op != MP_STEP_SLICE)
        fprintf(out, ", sends %s", mp_phrase_bytes(sent).text);
    if (received > 0)
        fprintf(out, ", receives %s", mp_phrase_bytes(received).text);
    fputc('\n', out);
}

void mp_draw_steps_text(const mp_view *view, const mp_mesh *mesh, const char *indent, FILE *out)
{
    if (!view->step_count)
        fprintf(out, "%sno steps: every rank has its tile already\n", indent);
    else if (view->rank != MP_ALL_RANKS)
        fprintf(out, "%sThe steps as rank %d runs them:\n", indent, view->rank);
    for (size_t i = 0; i < view->step_count; i++) {
        const mp_step *step = &view->steps[i];
        fprintf(out, "%s%zu. %s\n", indent, i + 1, mp_phrase_step(step, mesh).text);
        if (step->groups.count)
            print_groups(&step->groups, indent, out);
        if (step->pair_count)
            print_pairs(step, indent, out);
        print_copies(&step->transfers, view->ndim, indent, out);
        if (view->rank != MP_ALL_RANKS)
            print_own_part(view, step, indent, out);
    }
}

static void print_amount(const char *name, int64_t elements, int32_t item_bytes, FILE *out)
{
    fprintf(out, "%-12s %s (%" PRId64 " element%s)", name,
            mp_phrase_bytes((double)elements * item_bytes).text, elements,
            elements == 1 ? "" : "s");
}

void mp_draw_cost_text(const mp_cost *cost, int32_t item_bytes, FILE *out)
{
    print_amount("traffic", cost->traffic, item_bytes, out);
    if (cost->floor > 0 && cost->traffic == cost->floor)
        fputs(", at the floor", out);
    else if (cost->floor > 0)
        fprintf(out, ", %.2f x the floor of %s", (double)cost->traffic / (double)cost->floor,
                mp_phrase_bytes((double)cost->floor * item_bytes).text);
    fprintf(out, "\n%-12s %d\n", "rounds", cost->rounds);
    print_amount("peak buffer", cost->peak, item_bytes, out);
    fputc('\n', out);
    if (cost->time_ns)
        fprintf(out, "%-12s %s inside nodes, %s between them\n%-12s %s, estimated\n", "all ranks",
                mp_phrase_bytes((double)cost->intra_node_bytes).text,
                mp_phrase_bytes((double)cost->inter_node_bytes).text, "time",
                mp_phrase_time(cost->time_ns).text);
}

void mp_draw_view_text(const mp_view *view, const mp_mesh *mesh, FILE *out)
{
    char fingerprint[MP_DIGEST_TEXT_BYTES];
    mp_digest_format(view->fingerprint, fingerprint);
    mp_draw_steps_text(view, mesh, "", out);
    fputc('\n', out);
    mp_draw_cost_text(&view->cost, view->item_bytes, out);
    fprintf(out, "%-12s %s\n", "fingerprint", fingerprint);
}

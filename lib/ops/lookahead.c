/* A beam search. After each statement it keeps the cheapest ways to have come so far that differ in
 * the values of the tensors which later statements take. Of two that do not differ, the dearer can
 * never catch up, so where few differ this is dynamic programming and finds the best.
 *
 * Ways are compared with their debts, what their pending reductions are likely to cost. Otherwise
 * all those kept would have put off the reduction of some huge tile. */
#include "ops/lookahead.h"

#include "core/heap.h"
#include "ops/outcomes.h"

enum {
    WIDTH = 16,   /* ways; hundreds save a few percent more */
    TRACKED = 12, /* tensors that ways may differ in; the rest go as in the cheapest way */
    /* For surveys, as mp_plan_terms counts. Later layers repeat earlier ones and need none, so each
     * statement may take a share of what is left. Past that, it surveys the cheapest way alone. */
    WORK = 2000000,
    SHARE = 16,
};

/* The choices so far, the last first. */
typedef struct trail {
    const struct trail *earlier;
    const mp_outcome *outcome;
} trail;

typedef struct way {
    int32_t values[TRACKED];
    int64_t paid, fuss;
    const trail *trail;
} way;

typedef struct beam {
    int32_t tensors[TRACKED], tensor_count;
    way ways[WIDTH]; /* the cheapest first */
    int32_t way_count;
} beam;

/* A way and the next of its outcomes; or, before those are looked up, the way alone. */
typedef struct branch {
    int64_t cost, fuss; /* with the debts */
    int32_t way;
    mp_outcomes rest;
} branch;

typedef struct search {
    const mp_program *program;
    mp_outcome_book book;
    int32_t *value_of; /* for each tensor, as in the cheapest way */
    beam before, after;
    branch queue[WIDTH];
    int32_t queued;

    /* Of the statement at hand. */
    const mp_statement *statement;
    mp_situation *situation;
    int32_t origin[TRACKED]; /* for `after`: a place among its tensors, or ~ one in `before` */
} search;

static bool comes_first(const void *context, const void *first, const void *second)
{
    const branch *a = first, *b = second;
    (void)context;
    return a->cost != b->cost   ? a->cost < b->cost
           : a->fuss != b->fuss ? a->fuss < b->fuss
                                : a->way < b->way;
}

static const mp_heap_order cheapest_first = {sizeof(branch), comes_first, NULL};

static int32_t place_of(const beam *b, int32_t tensor)
{
    for (int32_t i = 0; i < b->tensor_count; i++)
        if (b->tensors[i] == tensor)
            return i;
    return -1;
}

static void track(search *s, int32_t index, int32_t tensor, int32_t origin)
{
    beam *after = &s->after;
    if (after->tensor_count < TRACKED && s->program->last_use[tensor] > index &&
        place_of(after, tensor) < 0) {
        s->origin[after->tensor_count] = origin;
        after->tensors[after->tensor_count++] = tensor;
    }
}

/* Those that were touched last, of the tensors that are taken again. */
static void choose_tracked(search *s, int32_t index)
{
    s->after.tensor_count = 0;
    for (int32_t i = s->statement->input_count + s->statement->output_count - 1; i >= 0; i--)
        track(s, index, s->statement->tensors[i], i);
    for (int32_t i = 0; i < s->before.tensor_count; i++)
        track(s, index, s->before.tensors[i], ~i);
}

static void set_situation(search *s, const way *from)
{
    for (int32_t i = 0; i < s->statement->input_count; i++) {
        int32_t tensor = s->statement->tensors[i], place = place_of(&s->before, tensor);
        s->situation->inputs[i] = place < 0 ? s->value_of[tensor] : from->values[place];
    }
}

/* Without an outcome, what all outcomes have in common; the other values are -1. */
static way go_on(const search *s, const way *from, const mp_outcome *outcome)
{
    way next = {.paid = mp_saturating_add(from->paid, outcome ? outcome->cost : 0),
                .fuss = from->fuss + (outcome ? outcome->fuss : 0)};
    for (int32_t i = 0; i < s->after.tensor_count; i++)
        next.values[i] = s->origin[i] < 0 ? from->values[~s->origin[i]]
                         : outcome        ? outcome->values[s->origin[i]]
                                          : -1;
    return next;
}

static void enqueue(search *s, int32_t index, mp_outcomes rest)
{
    way next = go_on(s, &s->before.ways[index], rest.at);
    branch queued = {next.paid, next.fuss, index, rest};
    for (int32_t i = 0; i < s->after.tensor_count; i++)
        if (next.values[i] >= 0)
            queued.cost = mp_saturating_add(queued.cost, s->book.debts.at[next.values[i]]);
    mp_heap_push(cheapest_first, s->queue, &s->queued, &queued);
}

static mp_status add_way(search *s, const branch *taken)
{
    const mp_op_context *context = s->book.context;
    const way *from = &s->before.ways[taken->way];
    way next = go_on(s, from, taken->rest.at), *place = s->after.ways;
    const way *end = place + s->after.way_count;
    while (place < end && memcmp(place->values, next.values, sizeof next.values) != 0)
        place++;
    if (place < end && place->paid <= next.paid)
        return MP_OK;
    trail *step;
    MP_ALLOC(context->arena, step, 1, context->err);
    *step = (trail){from->trail, taken->rest.at};
    next.trail = step;
    *place = next;
    s->after.way_count += place == end;
    return MP_OK;
}

/* Branches come off the queue by cost, so a way that is too dear to matter is never surveyed. */
static mp_status extend_ways(search *s)
{
    int64_t reserve = s->book.work_left - s->book.work_left / SHARE;
    s->queued = s->after.way_count = 0;
    for (int32_t i = 0; i < s->before.way_count; i++)
        enqueue(s, i, (mp_outcomes){NULL, 0});
    while (s->queued > 0 && s->after.way_count < WIDTH) {
        branch next;
        mp_heap_pop(cheapest_first, s->queue, &s->queued, &next);
        if (next.rest.at) {
            MP_TRY(add_way(s, &next));
            next.rest = (mp_outcomes){next.rest.at + 1, next.rest.count - 1};
        } else {
            set_situation(s, &s->before.ways[next.way]);
            MP_TRY(mp_book_outcomes(&s->book, s->statement, s->situation,
                                    next.way == 0 || s->book.work_left > reserve, &next.rest));
        }
        if (next.rest.count > 0)
            enqueue(s, next.way, next.rest);
    }
    return MP_OK;
}

static void note_cheapest(search *s)
{
    const way *cheapest = s->after.ways;
    for (int32_t i = 0; i < s->statement->input_count + s->statement->output_count; i++)
        s->value_of[s->statement->tensors[i]] = cheapest->trail->outcome->values[i];
    for (int32_t i = 0; i < s->after.tensor_count; i++)
        s->value_of[s->after.tensors[i]] = cheapest->values[i];
}

static mp_status advance(search *s, int32_t index)
{
    const mp_statement *statement = s->statement = &s->program->statements[index];
    choose_tracked(s, index);
    set_situation(s, s->before.ways);
    s->situation->outputs_taken = false;
    for (int32_t i = 0; i < s->after.tensor_count; i++)
        s->situation->outputs_taken |= s->origin[i] >= statement->input_count;
    MP_TRY(mp_book_sign(&s->book, statement, s->situation));
    MP_TRY(extend_ways(s));
    if (s->after.way_count > 0)
        note_cheapest(s);
    s->before = s->after;
    return MP_OK;
}

static mp_status start_search(search *s, mp_op_context *context, const mp_program *program)
{
    mp_arena *arena = context->arena;
    *s = (search){.program = program, .book = {.context = context, .work_left = WORK}};
    MP_ALLOC(arena, s->value_of, program->tensor_count, context->err);
    s->before.way_count = 1;
    s->situation =
        mp_arena_alloc(arena, 1, sizeof(mp_situation) + MP_MAX_OPERANDS * sizeof(int32_t));
    if (!s->situation)
        return mp_arena_fail(arena, context->err);
    for (int32_t i = 0; i < program->given_count; i++)
        MP_TRY(mp_book_number(&s->book, &program->given[i], &s->value_of[i]));
    return MP_OK;
}

mp_status mp_look_ahead(mp_op_context *context, const mp_program *program, mp_candidate *advice,
                        int64_t *cost)
{
    mp_arena_mark mark = mp_arena_here(context->arena);
    int32_t count = program->statement_count;
    search s;
    MP_TRY(start_search(&s, context, program));
    for (int32_t i = 0; i < count && s.before.way_count > 0; i++) {
        MP_TRY(mp_program_report(program, MP_PASS_LOOKING_AHEAD, i, context->err));
        MP_TRY(advance(&s, i));
    }
    *cost = INT64_MAX;
    if (s.before.way_count > 0) {
        *cost = s.before.ways->paid;
        for (const trail *step = s.before.ways->trail; step; step = step->earlier)
            advice[--count] = step->outcome->candidate;
    }
    mp_arena_rewind(context->arena, mark);
    return MP_OK;
}

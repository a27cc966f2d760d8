/* A best-first search, ordered by guessed cost, that asks the planner about the candidates which
 * could win. It covers small spaces whole; in large ones its budgets, which count work and never
 * time, end it after the neighbourhoods of the best. */
#include "ops/resolve.h"

#include "core/arithmetic.h"
#include "ops/candidates.h"
#include "ops/rating.h"
#include "ops/signature.h"

#include <string.h>

enum {
    LEAST_CANDIDATES = 2048,
    EXPANSIONS = 32,          /* neighbourhoods that fit in the budget of a large mesh */
    TENSOR_GUESSES = 1 << 18, /* candidates x tensors, which bounds calls with many tensors */
    PLANNER_WORK = 1 << 17,   /* as mp_plan_appraise counts: a few milliseconds */
    KNOWN_PLANS = 384,
    ASSURED_CELLS = 1 << 21,
    DECISION_SLOTS = 1024,
};

typedef struct entry {
    mp_candidate candidate;
    mp_rating guess;
} entry;

typedef struct search {
    mp_candidate_space space;
    mp_rater rater;
    mp_choice scratch;
    size_t candidate_bytes; /* that the mesh's axes use */

    entry *entries;
    int count, limit;
    int32_t *seen; /* open addressing: an entry's index + 1 */
    uint32_t seen_mask;
    int32_t *heap;
    int heap_count;

    mp_rating best;
    int best_entry; /* or -1 */
} search;

typedef struct mp_decisions {
    mp_digest call;
    mp_candidate candidate;
} decision;

static bool comes_first(const search *s, int a, int b)
{
    const mp_rating *first = &s->entries[a].guess, *second = &s->entries[b].guess;
    return mp_rating_below(first, second) || (a < b && !mp_rating_below(second, first));
}

static void push(search *s, int index)
{
    int at = s->heap_count++;
    for (; at > 0 && comes_first(s, index, s->heap[(at - 1) / 2]); at = (at - 1) / 2)
        s->heap[at] = s->heap[(at - 1) / 2];
    s->heap[at] = index;
}

static int pop(search *s)
{
    int top = s->heap[0], last = s->heap[--s->heap_count], at = 0;
    for (int child; (child = 2 * at + 1) < s->heap_count; at = child) {
        child += child + 1 < s->heap_count && comes_first(s, s->heap[child + 1], s->heap[child]);
        if (!comes_first(s, s->heap[child], last))
            break;
        s->heap[at] = s->heap[child];
    }
    s->heap[at] = last;
    return top;
}

static void visit(void *context, const mp_candidate *candidate)
{
    search *s = context;
    if (s->count == s->limit)
        return;
    uint32_t slot;
    memcpy(&slot, mp_digest_of(candidate, s->candidate_bytes).bytes, sizeof slot);
    for (; s->seen[slot & s->seen_mask]; slot++)
        if (memcmp(&s->entries[s->seen[slot & s->seen_mask] - 1], candidate, s->candidate_bytes) ==
            0)
            return;
    entry *added = &s->entries[s->count];
    s->seen[slot & s->seen_mask] = ++s->count;
    added->candidate = *candidate;
    added->guess = (mp_rating){.of[MP_RATE_FAULTS] = INT64_MAX};
    if (mp_candidate_choose(&s->space, candidate, &s->scratch))
        mp_rate_choice(&s->rater, &s->scratch, true, &added->guess);
    push(s, s->count - 1);
}

static bool could_win(const search *s, const entry *next)
{
    mp_rating hope = next->guess;
    if (hope.unsure)
        hope.of[MP_RATE_BYTES] /= 2;
    return hope.of[MP_RATE_FAULTS] == 0 && mp_rating_below(&hope, &s->best);
}

static mp_status try_entry(search *s, int index)
{
    mp_rating rating;
    mp_candidate_choose(&s->space, &s->entries[index].candidate, &s->scratch);
    MP_TRY(mp_rate_choice(&s->rater, &s->scratch, false, &rating));
    if (mp_rating_below(&rating, &s->best)) {
        s->best = rating;
        s->best_entry = index;
    }
    return MP_OK;
}

static mp_status start_search(search *s, mp_rule *rule)
{
    mp_arena *arena = rule->context->arena;
    int axes = rule->context->mesh.axis_count;
    int64_t limit = mp_max(LEAST_CANDIDATES, EXPANSIONS * axes * (axes + rule->factor_count));
    s->limit = (int)mp_min(limit, TENSOR_GUESSES / (rule->input_count + rule->output_count));
    s->count = s->heap_count = 0;
    s->candidate_bytes = (size_t)axes * sizeof(struct mp_axis_place);
    for (s->seen_mask = 1; s->seen_mask < 2U * (uint32_t)s->limit;)
        s->seen_mask = 2 * s->seen_mask + 1;
    MP_ALLOC(arena, s->entries, s->limit, rule->err);
    MP_ALLOC(arena, s->heap, s->limit, rule->err);
    MP_ALLOC(arena, s->seen, s->seen_mask + 1, rule->err);
    memset(s->seen, 0, (s->seen_mask + 1) * sizeof *s->seen);
    return mp_rater_init(&s->rater, rule, KNOWN_PLANS);
}

static bool found_free_choice(const search *s)
{
    return s->best.of[MP_RATE_FAULTS] == 0 && s->best.of[MP_RATE_BYTES] == 0;
}

/* Fills the entries, going on from the best guess so far. Nothing beats a choice that is free. */
static mp_status explore(search *s)
{
    mp_candidate whole = mp_candidate_whole();
    visit(s, &whole);
    mp_candidate_seeds(&s->space, visit, s);
    /* An illegal seed would come last, yet the best choice is often one step from it. */
    for (int i = 1, seeds = s->count; i < seeds; i++)
        mp_candidate_neighbours(&s->space, &s->entries[i].candidate, visit, s);
    while (s->heap_count > 0 && s->count < s->limit) {
        const entry *next = &s->entries[pop(s)];
        if (found_free_choice(s) && !mp_rating_below(&next->guess, &s->best))
            break;
        if (could_win(s, next) && next->guess.of[MP_RATE_BYTES] == 0 &&
            s->rater.work < PLANNER_WORK)
            MP_TRY(try_entry(s, (int)(next - s->entries)));
        mp_candidate_neighbours(&s->space, &next->candidate, visit, s);
    }
    return MP_OK;
}

/* Loose guesses come first and are dear to price, so they could use up the budget ahead of a plain
 * choice that beats them all. */
static mp_status price_best_tight_guess(search *s)
{
    int best = -1;
    for (int i = 0; i < s->count; i++)
        if (!s->entries[i].guess.loose && could_win(s, &s->entries[i]) &&
            (best < 0 || comes_first(s, i, best)))
            best = i;
    return best < 0 ? MP_OK : try_entry(s, best);
}

/* The best legal guess is priced whatever that takes, as its plans are needed anyway; unless they
 * have so many blocks that they may pass the planner's limits. */
static mp_status price_best_guesses(search *s)
{
    s->heap_count = 0;
    for (int i = 0; i < s->count; i++)
        if (could_win(s, &s->entries[i]))
            push(s, i);
    int64_t work_limit = s->rater.work + PLANNER_WORK;
    for (bool first = true; s->heap_count > 0 && s->rater.work < work_limit; first = false) {
        int index = pop(s);
        bool assured = first || s->best.of[MP_RATE_FAULTS];
        s->rater.cell_limit = assured ? ASSURED_CELLS : work_limit - s->rater.work;
        if (could_win(s, &s->entries[index]))
            MP_TRY(try_entry(s, index));
    }
    return MP_OK;
}

static mp_status run_search(search *s, mp_choice *as_read)
{
    s->best = (mp_rating){.of[MP_RATE_FAULTS] = 1};
    s->best_entry = -1;
    if (as_read->as_given) {
        mp_rating rating;
        MP_TRY(mp_rate_choice(&s->rater, as_read, false, &rating));
        s->best = rating.of[MP_RATE_FAULTS] ? s->best : rating;
        if (found_free_choice(s))
            return MP_OK;
    }
    s->rater.work = 0;
    s->rater.cell_limit = PLANNER_WORK;
    MP_TRY(explore(s));
    MP_TRY(price_best_tight_guess(s));
    MP_TRY(price_best_guesses(s));
    s->rater.cell_limit = INT64_MAX;
    return s->best.of[MP_RATE_FAULTS] ? try_entry(s, 0) : MP_OK;
}

static mp_status explain_failure(const search *s, mp_error *err)
{
    if (s->rater.refusal.status != MP_OK)
        return mp_fail(err, MP_EPRECOND, "%s", s->rater.refusal.message);
    return mp_fail(err, MP_EPRECOND,
                   "wanted: no layouts of the inputs leave these reductions pending; an output may "
                   "keep a pending reduction but not gain one");
}

/* Sets `*found` unless the inputs are best left as they lie. */
static mp_status find_cheapest(search *s, mp_rule *rule, mp_choice *as_read, mp_candidate *out,
                               bool *found)
{
    MP_TRY(start_search(s, rule));
    MP_TRY(run_search(s, as_read));
    if (s->best.of[MP_RATE_FAULTS])
        return explain_failure(s, rule->err);
    *found = s->best_entry >= 0;
    if (*found)
        *out = s->entries[s->best_entry].candidate;
    return MP_OK;
}

mp_status mp_resolve(mp_rule *rule, mp_choice *choice)
{
    const mp_op_context *context = rule->context;
    decision fresh = {0}, *remembered = NULL;
    search s;
    mp_candidate_space_init(&s.space, rule);
    if (context->decisions) {
        fresh.call = mp_sign_call(rule);
        remembered =
            &context->decisions[(fresh.call.bytes[0] | fresh.call.bytes[1] << 8) % DECISION_SLOTS];
    }
    bool found = remembered && mp_digest_equal(remembered->call, fresh.call);
    if (found) {
        fresh = *remembered;
    } else {
        mp_arena_mark mark = mp_arena_here(context->arena);
        mp_status status = find_cheapest(&s, rule, choice, &fresh.candidate, &found);
        mp_arena_rewind(context->arena, mark);
        MP_TRY(status);
    }
    if (found)
        mp_candidate_choose(&s.space, &fresh.candidate, choice);
    if (found && remembered)
        *remembered = fresh;
    return mp_choice_apply(rule, choice, rule->err);
}

mp_status mp_decisions_keep(mp_op_context *context)
{
    context->decisions = mp_arena_zeroed(context->arena, DECISION_SLOTS, sizeof(decision));
    return context->decisions ? MP_OK : mp_arena_fail(context->arena, context->err);
}

/* A best-first walk from the layouts that the request names. It ends when
 * neighbourhood after neighbourhood has held nothing better. */
#include "ops/survey.h"

#include "core/heap.h"
#include "core/lists.h"

enum {
    PROSPECTS_FOR_AN_AXIS = 256,
    TENSOR_GUESSES = 1 << 18, /* prospects x tensors, which bounds calls with many tensors */
    WORK_TO_VISIT = 1,
    PATIENCE = 64,  /* neighbourhoods with nothing better, before the walk ends */
    SURE_HASTE = 3, /* so many times fewer, where the best guess is a floor */
};

static bool guessed_cheaper(const void *context, const void *a, const void *b)
{
    const mp_prospect *prospects = context;
    int32_t first = *(const int32_t *)a, second = *(const int32_t *)b;
    int order = mp_rating_compare(&prospects[first].guess, &prospects[second].guess);
    return order ? order < 0 : first < second;
}

static mp_heap_order order_of(const mp_survey *survey)
{
    return (mp_heap_order){sizeof *survey->queue, guessed_cheaper, survey->prospects};
}

/* Past twice the best, the rest of a guess is not worth making; unless later calls may repay it. */
static int64_t hopeless(const mp_survey *survey)
{
    const mp_rating *best = &survey->prospects[survey->leader].guess;
    return mp_rating_legal(best) && !survey->rater->counts_debts
               ? mp_saturating_mul(mp_rating_cost(best), 2)
               : INT64_MAX;
}

static void visit(void *context, const mp_candidate *candidate)
{
    mp_survey *survey = context;
    size_t bytes = (size_t)survey->space.rule->context->mesh.axis_count * sizeof *candidate->axis;
    if (survey->count == survey->limit)
        return;
    survey->rater->work_left -= WORK_TO_VISIT;
    uint32_t slot;
    memcpy(&slot, mp_digest_of(candidate, bytes).bytes, sizeof slot);
    for (int32_t known; (known = survey->seen[slot & survey->seen_mask]); slot++)
        if (memcmp(&survey->prospects[known - 1].candidate, candidate, bytes) == 0)
            return;
    int32_t index = survey->count++;
    mp_prospect *added = &survey->prospects[index];
    mp_choice choice;
    survey->seen[slot & survey->seen_mask] = index + 1;
    added->candidate = *candidate;
    added->guess = (mp_rating){.of[MP_RATE_FAULTS] = INT64_MAX};
    if (mp_candidate_choose(&survey->space, candidate, &choice))
        added->guess = mp_rater_guess(survey->rater, &choice, hopeless(survey));
    if (guessed_cheaper(survey->prospects, &index, &survey->leader))
        survey->leader = index;
    mp_heap_push(order_of(survey), survey->queue, &survey->queued, &index);
}

const mp_prospect *mp_survey_next(mp_survey *survey)
{
    int32_t index;
    if (survey->queued == 0)
        return NULL;
    mp_heap_pop(order_of(survey), survey->queue, &survey->queued, &index);
    return &survey->prospects[index];
}

/* What a neighbourhood with nothing better takes of the walk's patience. Around a guess that may be
 * off, those that look no better often are. */
static int disappointment(const mp_rating *best)
{
    if (!mp_rating_legal(best))
        return 0;
    return best->least_bytes == best->of[MP_RATE_BYTES] ? SURE_HASTE : 1;
}

static void walk(mp_survey *survey)
{
    mp_candidate whole = mp_candidate_whole();
    visit(survey, &whole);
    mp_candidate_seeds(&survey->space, visit, survey);
    /* An illegal seed would come last, yet the best choice is often one step from it. */
    for (int i = 1, seeds = survey->count; i < seeds; i++)
        mp_candidate_neighbours(&survey->space, &survey->prospects[i].candidate, visit, survey);
    const mp_prospect *next;
    for (int patience = PATIENCE;
         patience > 0 && survey->count < survey->limit && (next = mp_survey_next(survey));) {
        int32_t leader = survey->leader;
        const mp_rating *best = &survey->prospects[leader].guess;
        if (mp_rating_free(best) && !mp_rating_free(&next->guess))
            break;
        mp_candidate_neighbours(&survey->space, &next->candidate, visit, survey);
        patience = survey->leader == leader ? patience - disappointment(best) : PATIENCE;
    }
}

mp_status mp_survey_run(mp_survey *survey, mp_rater *rater)
{
    const mp_rule *rule = rater->rule;
    mp_arena *arena = rule->context->arena;
    int64_t limit = (int64_t)PROSPECTS_FOR_AN_AXIS * rule->context->mesh.axis_count;
    limit = mp_min(limit, TENSOR_GUESSES / (rule->input_count + rule->output_count));
    *survey = (mp_survey){.rater = rater, .limit = (int32_t)limit, .seen_mask = 1};
    while (survey->seen_mask < 2 * limit)
        survey->seen_mask = 2 * survey->seen_mask + 1;
    mp_candidate_space_init(&survey->space, rule);
    MP_ALLOC(arena, survey->prospects, limit, rule->err);
    MP_ALLOC(arena, survey->queue, limit, rule->err);
    MP_ZEROED(arena, survey->seen, survey->seen_mask + 1, rule->err);
    walk(survey);
    survey->queued = 0;
    for (int32_t index = 0; index < survey->count; index++)
        if (mp_rating_legal(&survey->prospects[index].guess))
            mp_heap_push(order_of(survey), survey->queue, &survey->queued, &index);
    return MP_OK;
}

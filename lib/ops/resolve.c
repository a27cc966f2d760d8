/* Has the planner price a survey's prospects, the best guess first, while any could win and the
 * budget lasts. */
#include "ops/resolve.h"

#include "core/lists.h"
#include "ops/ledger.h"
#include "ops/signature.h"
#include "ops/survey.h"

/* Work is counted as mp_plan_terms does, and never timed. */
enum {
    WORK_FOR_A_CALL = 70000,
    /* Beyond the budget, for a choice that cannot be done without: its plans are needed anyway. It
     * falls short only where all ranks' tiles have millions of blocks. */
    LOAN = 3 << 21,
    DECISION_SLOTS = 1024,
};

typedef struct contest {
    mp_rater rater;
    mp_survey survey;
    mp_rating best;
    const mp_candidate *winner; /* NULL while the inputs are best left as they lie */
} contest;

typedef struct mp_decision {
    mp_digest call;
    mp_candidate candidate;
} decision;

static mp_status enter(contest *c, mp_choice *choice, const mp_candidate *candidate, int64_t loan)
{
    mp_rating rating;
    c->rater.work_left += loan;
    MP_TRY(mp_rater_price(&c->rater, choice, &c->best, &rating));
    c->rater.work_left -= loan;
    if (mp_rating_legal(&rating) && mp_rating_compare(&rating, &c->best) < 0) {
        c->best = rating;
        c->winner = candidate;
    }
    return MP_OK;
}

static mp_status enter_prospect(contest *c, const mp_prospect *prospect, int64_t loan)
{
    mp_choice choice;
    mp_candidate_choose(&c->survey.space, &prospect->candidate, &choice);
    return enter(c, &choice, &prospect->candidate, loan);
}

/* In the order of their guesses. Until one is priced, those without blocks may overdraw the budget
 * by as much again, and one that is begun is finished. */
static mp_status enter_prospects(contest *c, const mp_prospect *next)
{
    for (; next; next = mp_survey_next(&c->survey)) {
        bool needed = !mp_rating_legal(&c->best), overdraws = needed && !next->guess.blocks;
        if (c->rater.work_left <= (needed ? -WORK_FOR_A_CALL : 0))
            break;
        if ((c->rater.work_left > 0 || overdraws) && mp_rating_could_beat(&next->guess, &c->best))
            MP_TRY(enter_prospect(c, next, overdraws ? LOAN : 0));
    }
    return MP_OK;
}

static mp_status run_contest(contest *c, mp_choice *as_read)
{
    const mp_prospect *favourite = mp_survey_next(&c->survey);
    if (as_read->as_given) {
        mp_rating guess = mp_rater_guess(&c->rater, as_read, INT64_MAX);
        if (!favourite || mp_rating_compare(&guess, &favourite->guess) <= 0)
            MP_TRY(enter(c, as_read, NULL, LOAN));
    }
    MP_TRY(enter_prospects(c, favourite));
    /* Blocks that take long to plan are worth that if they may save a third. */
    if (favourite && favourite->guess.blocks &&
        (!mp_rating_legal(&c->best) ||
         mp_rating_cost(&favourite->guess) / 2 <= mp_rating_cost(&c->best) / 3))
        MP_TRY(enter_prospect(c, favourite, LOAN));
    if (mp_rating_legal(&c->best))
        return MP_OK;
    /* The first prospect has everything whole. If that fails too, the planner says why. */
    c->rater.work_left = INT64_MAX;
    return enter_prospect(c, &c->survey.prospects[0], 0);
}

static mp_status explain_failure(const contest *c, mp_error *err)
{
    const mp_error *refusal = &c->rater.refusal;
    if (refusal->status != MP_OK)
        return mp_fail(err, refusal->status, "%s", refusal->message);
    return mp_fail(err, MP_EPRECOND,
                   "wanted: no layouts of the inputs leave these reductions pending; an output may "
                   "keep a pending reduction but not gain one");
}

/* Turns the choice as it was read into the cheapest. If that is another, it goes into `*record`. */
static mp_status find_cheapest(mp_rule *rule, mp_choice *choice, mp_candidate *record)
{
    contest c;
    c.best = mp_rating_illegal;
    c.winner = NULL;
    mp_rater_init(&c.rater, rule);
    c.rater.work_left = WORK_FOR_A_CALL;
    MP_TRY(mp_survey_run(&c.survey, &c.rater));
    /* Many tensors or many axes make the survey long, and must not leave nothing for pricing. */
    c.rater.work_left = mp_max(c.rater.work_left, WORK_FOR_A_CALL / 2);
    MP_TRY(run_contest(&c, choice));
    if (!mp_rating_legal(&c.best))
        return explain_failure(&c, rule->err);
    if (c.winner) {
        mp_candidate_choose(&c.survey.space, c.winner, choice);
        *record = *c.winner;
    }
    return MP_OK;
}

/* For a request that remembers decisions. It keeps no plans, so nothing of a search outlives it. */
static mp_status recall_cheapest(mp_rule *rule, mp_choice *choice)
{
    const mp_op_context *context = rule->context;
    mp_digest call = mp_sign_call(rule);
    for (int i = 0; i < rule->input_count; i++)
        mp_sign_value(&call, rule->inputs[i].value);
    decision *known = &context->decisions[mp_digest_slot(call, DECISION_SLOTS)];
    if (mp_digest_equal(known->call, call)) {
        mp_candidate_space space;
        mp_candidate_space_init(&space, rule);
        mp_candidate_choose(&space, &known->candidate, choice);
        return MP_OK;
    }
    mp_arena_mark mark = mp_arena_here(context->arena);
    MP_TRY(find_cheapest(rule, choice, &known->candidate));
    mp_arena_rewind(context->arena, mark);
    if (!choice->as_given)
        known->call = call;
    return MP_OK;
}

static mp_status try_advice(mp_rule *rule, const mp_candidate *advised, mp_choice *choice,
                            bool *legal)
{
    mp_candidate_space space;
    mp_rater rater;
    mp_rating rating = mp_rating_illegal;
    mp_candidate_space_init(&space, rule);
    mp_rater_init(&rater, rule);
    rater.work_left = LOAN;
    if (mp_candidate_choose(&space, advised, choice))
        MP_TRY(mp_rater_price(&rater, choice, &mp_rating_illegal, &rating));
    *legal = mp_rating_legal(&rating);
    return MP_OK;
}

/* Whether the choice that was read needs no move at all. */
static bool is_final(const mp_rule *rule, const mp_choice *choice)
{
    for (int i = 0; i < rule->output_count; i++) {
        const mp_slot *slot = &rule->outputs[i];
        mp_layout made;
        if (mp_choice_output(rule, choice, i, &made, NULL) != MP_OK ||
            (slot->wanted &&
             mp_move_needed(&rule->context->mesh, (mp_move){slot, &made, slot->wanted})))
            return false;
    }
    return !choice->electorate;
}

mp_status mp_resolve(mp_rule *rule, const mp_candidate *advised, mp_choice *choice)
{
    bool settled = false;
    if (advised)
        MP_TRY(try_advice(rule, advised, choice, &settled));
    if (settled || (mp_choice_read(rule, choice, NULL) == MP_OK && is_final(rule, choice)))
        return MP_OK;
    MP_TRY(mp_ledger_open(rule->context));
    if (rule->context->decisions)
        MP_TRY(recall_cheapest(rule, choice));
    else
        MP_TRY(find_cheapest(rule, choice, &(mp_candidate){0}));
    return mp_choice_apply(rule, choice, rule->err);
}

mp_status mp_decisions_keep(mp_op_context *context)
{
    MP_ZEROED(context->arena, context->decisions, DECISION_SLOTS, context->err);
    return mp_ledger_open(context);
}

#include "ops/outcomes.h"

#include "ops/guess.h"
#include "ops/signature.h"
#include "ops/survey.h"

enum { MOST_OUTCOMES = 16, WORK_TO_NUMBER_A_VALUE = 8, WORK_TO_KEEP_A_VALUE = 200 };

mp_status mp_book_number(mp_outcome_book *book, const mp_value *value, int32_t *number)
{
    const mp_op_context *context = book->context;
    mp_digest digest = {{0}};
    mp_sign_value(&digest, value);
    book->work_left -= WORK_TO_NUMBER_A_VALUE;
    MP_TRY(mp_intern(context->arena, &book->value_digests, &digest, sizeof digest, number,
                     context->err));
    if (*number < book->values.count)
        return MP_OK;
    mp_value *kept;
    mp_slot slot = {.shape = value->shape, .dtype = value->dtype};
    mp_rating debt = mp_guess_debt(context, &slot, value->copies[0]);
    book->work_left -= WORK_TO_KEEP_A_VALUE;
    MP_ALLOC(context->arena, kept, 1, context->err);
    MP_PUSH(context->arena, book->values, context->err, kept);
    MP_PUSH(context->arena, book->debts, context->err, mp_rating_cost(&debt));
    *kept = *value;
    return mp_value_keep(context, kept);
}

static mp_status build_rule(const mp_outcome_book *book, const mp_statement *statement,
                            const mp_situation *situation, mp_rule *rule)
{
    mp_op_context *context = book->context;
    mp_value *values, **inputs;
    MP_ALLOC(context->arena, values, statement->input_count, context->err);
    MP_ALLOC(context->arena, inputs, statement->input_count, context->err);
    for (int32_t i = 0; i < statement->input_count; i++) {
        bool repeated = i > 0 && statement->tensors[i] == statement->tensors[i - 1];
        values[i] = *book->values.at[situation->inputs[i]];
        inputs[i] = repeated ? inputs[i - 1] : &values[i];
    }
    return mp_rule_build(context, statement->call, inputs, (size_t)statement->input_count, rule);
}

mp_status mp_book_sign(mp_outcome_book *book, const mp_statement *statement,
                       mp_situation *situation)
{
    mp_arena_mark mark = mp_arena_here(book->context->arena);
    mp_rule rule;
    MP_TRY(build_rule(book, statement, situation, &rule));
    situation->call = mp_sign_call(&rule);
    mp_sign_bytes(&situation->call, &statement->output_count, sizeof statement->output_count);
    mp_arena_rewind(book->context->arena, mark);
    return MP_OK;
}

static mp_status number_input(mp_outcome_book *book, const mp_rule *rule, const mp_choice *choice,
                              int input, int32_t *number)
{
    const mp_slot *slot = &rule->inputs[input];
    mp_value value = *slot->value;
    mp_layout needed;
    MP_TRY(mp_choice_input(rule, choice, input, &needed, rule->err));
    mp_layout_simplify(&needed, &rule->context->mesh, &slot->shape);
    for (int i = 0; i < value.copy_count; i++)
        if (!mp_move_needed(&rule->context->mesh, (mp_move){slot, value.copies[i], &needed}))
            return MP_OK;
    mp_value_add_copy(&value, &needed);
    return mp_book_number(book, &value, number);
}

static mp_status number_output(mp_outcome_book *book, const mp_rule *rule, const mp_choice *choice,
                               int output, int32_t *number)
{
    mp_layout made;
    mp_move move;
    MP_TRY(mp_output_move(rule, choice, output, &made, &move));
    mp_value value = mp_move_result(move);
    return mp_book_number(book, &value, number);
}

/* Fills in the rest of an outcome that has its candidate, unless that turns out illegal: a survey
 * leaves a guess unfinished once it is too dear. Its `values` are NULL then. */
static mp_status follow(mp_outcome_book *book, const mp_statement *statement,
                        const mp_situation *situation, const mp_candidate_space *space,
                        mp_rater *rater, mp_outcome *outcome)
{
    const mp_rule *rule = rater->rule;
    int32_t inputs = statement->input_count;
    mp_choice choice;
    mp_candidate_choose(space, &outcome->candidate, &choice);
    mp_rating guess = mp_rater_guess(rater, &choice, INT64_MAX);
    outcome->values = NULL;
    if (!mp_rating_legal(&guess))
        return MP_OK;
    outcome->cost = mp_rating_cost(&guess);
    outcome->fuss = (guess.of[MP_RATE_ROUNDS] << 20) + guess.of[MP_RATE_CHANGES];
    MP_ALLOC(rule->context->arena, outcome->values, inputs + statement->output_count, rule->err);
    for (int32_t i = 0; i < inputs; i++) {
        outcome->values[i] = situation->inputs[i];
        MP_TRY(number_input(book, rule, &choice, i, &outcome->values[i]));
    }
    for (int32_t i = 0; i < statement->output_count; i++)
        MP_TRY(number_output(book, rule, &choice, i, &outcome->values[inputs + i]));
    return MP_OK;
}

static mp_status find_outcomes(mp_outcome_book *book, const mp_statement *statement,
                               const mp_situation *situation, mp_outcomes *out)
{
    mp_arena *arena = book->context->arena;
    mp_rule rule;
    mp_rater rater;
    mp_survey survey;
    int32_t found = 0, most = book->work_left > 0 ? MOST_OUTCOMES : 1;
    MP_TRY(build_rule(book, statement, situation, &rule));
    MP_ALLOC(arena, out->at, most, rule.err);
    mp_rater_init(&rater, &rule);
    rater.work_left = book->work_left;
    rater.counts_debts = situation->outputs_taken;

    mp_arena_mark mark = mp_arena_here(arena);
    MP_TRY(mp_survey_run(&survey, &rater));
    for (const mp_prospect *next; found < most && (next = mp_survey_next(&survey));)
        out->at[found++].candidate = next->candidate;
    mp_arena_rewind(arena, mark);
    book->work_left = rater.work_left;
    rater.counts_debts = false;

    for (int32_t i = 0; i < found && (out->count == 0 || book->work_left > 0); i++) {
        MP_TRY(follow(book, statement, situation, &survey.space, &rater, &out->at[i]));
        if (out->at[i].values)
            out->at[out->count++] = out->at[i];
    }
    return MP_OK;
}

mp_status mp_book_outcomes(mp_outcome_book *book, const mp_statement *statement,
                           const mp_situation *situation, bool may_survey, mp_outcomes *out)
{
    const mp_op_context *context = book->context;
    size_t bytes = sizeof *situation + (size_t)statement->input_count * sizeof *situation->inputs;
    int32_t number = mp_interner_find(&book->situations, situation, bytes);
    *out = number < 0 ? (mp_outcomes){NULL, 0} : book->outcomes.at[number];
    if (number >= 0 || !may_survey)
        return MP_OK;
    MP_TRY(find_outcomes(book, statement, situation, out));
    MP_PUSH(context->arena, book->outcomes, context->err, *out);
    return mp_intern(context->arena, &book->situations, situation, bytes, &number, context->err);
}

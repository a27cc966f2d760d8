#include "ops/rater.h"

#include "ops/guess.h"
#include "ops/ledger.h"

enum { WORK_TO_RATE_A_MOVE = 14 };

void mp_rater_init(mp_rater *rater, mp_rule *rule)
{
    rater->rule = rule;
    rater->counts_debts = false;
    rater->slack = rater->work_left = INT64_MAX;
    rater->status = rater->refusal.status = MP_OK;
    mp_move_problem_init(rule->context, &rater->problem);
}

/* Of the figure that weighs most in a legal choice. */
static int64_t least_cost(const mp_rater *rater, const mp_rating *rating)
{
    return rater->rule->context->nodes ? rating->least_ns : rating->least_bytes;
}

/* The most that the move's plan may cost, in the planner's unit. */
static int64_t allowance(const mp_rater *rater, const mp_rating *guess)
{
    int64_t most = mp_saturating_add(rater->slack, least_cost(rater, guess));
    if (rater->rule->context->nodes || most == INT64_MAX)
        return most;
    bool known = mp_shape_volume(&rater->problem.shape) != MP_UNKNOWN;
    return known ? most / rater->problem.item_bytes : INT64_MAX;
}

/* Want of memory ends the search, since passing over a choice would make answers differ. */
static void plan_move(mp_rater *rater, mp_priced *entry, int64_t most)
{
    const mp_op_context *context = rater->rule->context;
    size_t failures = mp_arena_failures(context->arena);
    mp_error error;
    mp_status status =
        mp_ledger_plan(context, &rater->problem, entry, most, &rater->work_left, &error);
    if (mp_arena_failures(context->arena) > failures)
        rater->status = mp_arena_fail(context->arena, context->err);
    else if (status != MP_OK)
        rater->refusal = error;
}

/* Replaces the guess by the figures of the move's plan. */
static mp_rating price_move(mp_rater *rater, mp_move move, mp_rating rating)
{
    mp_priced *entry = mp_ledger_entry(rater->rule->context, &rater->problem);
    bool recalled = entry->planned;
    int64_t hoped = least_cost(rater, &rating);
    if (!recalled && rater->mode == MP_RECALLING)
        return rating;
    if (!recalled && rater->slack >= 0 && rater->status == MP_OK)
        plan_move(rater, entry, allowance(rater, &rating));
    if (!entry->planned)
        return mp_rating_illegal;
    rating.of[MP_RATE_TIME] = rating.least_ns = entry->cost.time_ns;
    rating.of[MP_RATE_BYTES] = rating.least_bytes =
        mp_move_bytes(&rater->problem.src.mesh, move, entry->cost.traffic);
    rating.of[MP_RATE_ROUNDS] = entry->cost.rounds;
    if (!recalled && rater->slack < INT64_MAX)
        rater->slack -= mp_max(least_cost(rater, &rating) - hoped, 0);
    return rating;
}

static mp_rating rate_move(mp_rater *rater, mp_move move)
{
    const mp_op_context *context = rater->rule->context;
    mp_rating rating = {.of[MP_RATE_FAULTS] = mp_move_gains(&context->mesh, move)};
    if (!mp_rating_legal(&rating) || !mp_move_needed(&context->mesh, move))
        return rating;
    rater->work_left -= WORK_TO_RATE_A_MOVE;
    mp_move_problem_set(move, &rater->problem);
    /* Pricing lets the planner itself refuse, and say why. */
    if (rater->mode == MP_GUESSING && !mp_guess_plannable(&rater->problem))
        return mp_rating_illegal;
    rating = mp_guess_move(context, move, &rater->problem);
    return rater->mode == MP_GUESSING ? rating : price_move(rater, move, rating);
}

/* Sets `move->from` to the copy of the input that is cheapest to move. */
static mp_rating rate_input(mp_rater *rater, mp_move *move)
{
    const mp_value *value = move->slot->value;
    int64_t slack = rater->slack;
    move->from = value->copies[0];
    mp_rating best = rate_move(rater, *move);
    for (int i = 1; i < value->copy_count; i++) {
        rater->slack = slack; /* only one of the copies moves */
        mp_rating rating = rate_move(rater, (mp_move){move->slot, value->copies[i], move->to});
        if (mp_rating_compare(&rating, &best) < 0) {
            best = rating;
            move->from = value->copies[i];
        }
        rater->slack = slack;
    }
    return best;
}

static bool is_lost(const mp_rater *rater, const mp_rating *total)
{
    return total->of[MP_RATE_FAULTS] >= MP_ILLEGAL || mp_rating_cost(total) > rater->hopeless;
}

static void rate_inputs(mp_rater *rater, const mp_choice *choice, mp_rating *total)
{
    const mp_rule *rule = rater->rule;
    mp_layout layouts[2];
    for (int i = 0; i < rule->input_count && !is_lost(rater, total); i++) {
        mp_layout *layout = &layouts[i % 2];
        mp_move move = {&rule->inputs[i], NULL, layout};
        if (mp_choice_input(rule, choice, i, layout, NULL) != MP_OK) {
            *total = mp_rating_illegal;
            return;
        }
        /* x * x moves x once. */
        if (i > 0 && move.slot[-1].value == move.slot->value &&
            mp_layout_equal(&layouts[0], &layouts[1]))
            continue;
        mp_rating rating = rate_input(rater, &move);
        mp_rating_add(total, &rating);
        if (rule->context->no_blocks && rating.of[MP_RATE_CHANGES] && mp_layout_blocked(layout))
            *total = mp_rating_illegal;
    }
}

static void rate_outputs(mp_rater *rater, const mp_choice *choice, mp_rating *total)
{
    const mp_rule *rule = rater->rule;
    for (int i = 0; i < rule->output_count && !is_lost(rater, total); i++) {
        const mp_slot *slot = &rule->outputs[i];
        mp_layout made;
        if (mp_choice_output(rule, choice, i, &made, NULL) != MP_OK) {
            *total = mp_rating_illegal;
        } else if (slot->wanted || rater->counts_debts) {
            mp_rating rating = slot->wanted ? rate_move(rater, (mp_move){slot, &made, slot->wanted})
                                            : mp_guess_debt(rule->context, slot, &made);
            mp_rating_add(total, &rating);
        }
    }
}

static mp_rating rate_choice(mp_rater *rater, mp_choice *choice)
{
    mp_rule *rule = rater->rule;
    if (mp_choice_apply(rule, choice, NULL) != MP_OK)
        return mp_rating_illegal;
    mp_rating total = {.of[MP_RATE_LOOSE_ENDS] = choice->needs_fixup};
    for (int axis = 0; axis < rule->context->mesh.axis_count; axis++)
        total.of[MP_RATE_LOOSE_ENDS] += choice->pending[axis] != MP_REDUCE_NONE;
    rate_outputs(rater, choice, &total);
    if (choice->electorate) {
        mp_election vote;
        mp_choice_election(rule, choice, &vote);
        mp_rating rating = rate_move(rater, (mp_move){&vote.slot, &vote.from, &vote.to});
        mp_rating_add(&total, &rating);
    }
    if (!choice->as_given)
        rate_inputs(rater, choice, &total);
    return total;
}

mp_rating mp_rater_guess(mp_rater *rater, mp_choice *choice, int64_t hopeless)
{
    rater->hopeless = hopeless;
    rater->mode = MP_GUESSING;
    return rate_choice(rater, choice);
}

mp_status mp_rater_price(mp_rater *rater, mp_choice *choice, const mp_rating *best, mp_rating *out)
{
    rater->hopeless = INT64_MAX;
    rater->mode = MP_RECALLING;
    mp_rating hope = rate_choice(rater, choice);
    *out = mp_rating_illegal;
    if (!mp_rating_could_beat(&hope, best))
        return MP_OK;
    rater->mode = MP_PLANNING;
    rater->slack =
        mp_rating_legal(best) ? least_cost(rater, best) - least_cost(rater, &hope) : INT64_MAX;
    *out = rate_choice(rater, choice);
    return rater->status;
}

mp_status mp_pick_source(mp_rule *rule, mp_move *move)
{
    mp_rater rater;
    mp_rater_init(&rater, rule);
    rater.mode = MP_PLANNING;
    rate_input(&rater, move);
    return rater.status;
}

#include "ops/rating.h"

#include "core/arithmetic.h"
#include "plan/appraise.h"

#include <string.h>

/* More than any count of reductions that a wanted layout lacks. */
enum { ILLEGAL = 1 << 24 };
enum { WORK_TO_BEGIN_A_PLAN = 32 };

typedef struct mp_known_cost {
    mp_digest problem;
    mp_cost cost; /* a traffic of -1 where there is no plan */
} known_cost;

bool mp_rating_below(const mp_rating *a, const mp_rating *b)
{
    for (int i = 0; i < MP_RATE_COUNT; i++)
        if (a->of[i] != b->of[i])
            return a->of[i] < b->of[i];
    return false;
}

mp_status mp_rater_init(mp_rater *rater, mp_rule *rule, int known_limit)
{
    rater->rule = rule;
    rater->known_count = 0;
    rater->known_limit = known_limit;
    rater->work = 0;
    rater->cell_limit = INT64_MAX;
    rater->refusal.status = MP_OK;
    mp_move_problem_init(rule->context, &rater->problem);
    MP_ALLOC(rule->context->arena, rater->known, known_limit, rule->err);
    return MP_OK;
}

static mp_status ask_planner(mp_rater *rater, bool even, mp_cost *out)
{
    const mp_op_context *context = rater->rule->context;
    uint8_t key[MP_PROBLEM_KEY_BYTES];
    mp_digest digest = mp_digest_of(key, mp_problem_key(&rater->problem, key));
    for (int i = 0; i < rater->known_count; i++) {
        if (mp_digest_equal(rater->known[i].problem, digest)) {
            *out = rater->known[i].cost;
            return MP_OK;
        }
    }
    *out = (mp_cost){.traffic = -1};
    if (mp_move_cells(&rater->problem, even) > rater->cell_limit)
        return MP_OK;
    /* Want of memory ends the search: passing over a choice would make answers differ. */
    mp_error refusal;
    rater->work += WORK_TO_BEGIN_A_PLAN;
    mp_status status =
        mp_plan_appraise(context->arena, &rater->problem, out, &rater->work, &refusal);
    if (status != MP_OK && status != MP_EPRECOND)
        return mp_fail(context->err, status, "%s", refusal.message);
    if (status == MP_EPRECOND)
        rater->refusal = refusal;
    if (rater->known_count < rater->known_limit)
        rater->known[rater->known_count++] = (known_cost){digest, *out};
    return MP_OK;
}

static mp_status rate_move(mp_rater *rater, mp_move move, bool guess, mp_rating *out)
{
    const mp_mesh *mesh = &rater->rule->context->mesh;
    *out = (mp_rating){.of[MP_RATE_FAULTS] = mp_move_gains(mesh, move)};
    if (out->of[MP_RATE_FAULTS] || !mp_move_needed(mesh, move))
        return MP_OK;
    mp_move_problem_set(move, &rater->problem);
    mp_guess guessed = mp_move_guess(rater->rule->context->arena, move, &rater->problem);
    mp_cost cost = {.traffic = guessed.traffic, .rounds = guessed.traffic > 0};
    if (!guess)
        MP_TRY(ask_planner(rater, guessed.even, &cost));
    if (cost.traffic < 0) {
        out->of[MP_RATE_FAULTS] = ILLEGAL;
        return MP_OK;
    }
    out->of[MP_RATE_TIME] = cost.time_ns;
    out->of[MP_RATE_BYTES] =
        mp_move_comparable(mesh, move, mp_saturating_mul(cost.traffic, move.slot->dtype->bytes));
    out->of[MP_RATE_ROUNDS] = cost.rounds;
    out->of[MP_RATE_IRREGULAR] = !guessed.even + mp_layout_blocked(move.to);
    out->of[MP_RATE_CHANGES] = guessed.changes;
    out->unsure = !guessed.sure;
    out->loose = out->unsure || mp_layout_blocked(move.from) || mp_layout_blocked(move.to) ||
                 memcmp(move.from->pending, move.to->pending, sizeof move.to->pending) != 0;
    return MP_OK;
}

mp_status mp_rate_input(mp_rater *rater, mp_move *move, bool guess, mp_rating *out)
{
    const mp_value *value = move->slot->value;
    move->from = value->copies[0];
    MP_TRY(rate_move(rater, *move, guess, out));
    for (int i = 1; i < value->copy_count; i++) {
        mp_rating rating;
        MP_TRY(rate_move(rater, (mp_move){move->slot, value->copies[i], move->to}, guess, &rating));
        if (mp_rating_below(&rating, out)) {
            *out = rating;
            move->from = value->copies[i];
        }
    }
    return MP_OK;
}

static void add_rating(mp_rating *total, const mp_rating *more)
{
    for (int i = 0; i < MP_RATE_COUNT; i++)
        total->of[i] = mp_saturating_add(total->of[i], more->of[i]);
    total->unsure |= more->unsure;
    total->loose |= more->loose;
}

static mp_status rate_inputs(mp_rater *rater, const mp_choice *choice, bool guess, mp_rating *total)
{
    const mp_rule *rule = rater->rule;
    mp_layout layouts[2];
    for (int i = 0; i < rule->input_count; i++) {
        mp_layout *layout = &layouts[i % 2];
        mp_move move = {&rule->inputs[i], NULL, layout};
        mp_rating rating;
        if (mp_choice_input(rule, choice, i, layout, NULL) != MP_OK) {
            total->of[MP_RATE_FAULTS] = ILLEGAL;
            return MP_OK;
        }
        /* x * x moves x once. */
        if (i > 0 && move.slot[-1].value == move.slot->value &&
            mp_layout_equal(&layouts[0], &layouts[1]))
            continue;
        MP_TRY(mp_rate_input(rater, &move, guess, &rating));
        add_rating(total, &rating);
        if (rule->context->no_blocks && rating.of[MP_RATE_CHANGES] && mp_layout_blocked(layout))
            total->of[MP_RATE_FAULTS] = ILLEGAL;
    }
    return MP_OK;
}

static mp_status rate_election(mp_rater *rater, const mp_choice *choice, bool guess,
                               mp_rating *total)
{
    mp_election vote;
    mp_rating rating;
    mp_choice_election(rater->rule, choice, &vote);
    MP_TRY(rate_move(rater, (mp_move){&vote.slot, &vote.from, &vote.to}, guess, &rating));
    add_rating(total, &rating);
    return MP_OK;
}

mp_status mp_rate_choice(mp_rater *rater, mp_choice *choice, bool guess, mp_rating *out)
{
    mp_rule *rule = rater->rule;
    *out = (mp_rating){.of[MP_RATE_FAULTS] = ILLEGAL};
    if (mp_choice_apply(rule, choice, NULL) != MP_OK)
        return MP_OK;
    mp_rating total = {.of[MP_RATE_LOOSE_ENDS] = choice->needs_fixup};
    for (int axis = 0; axis < rule->context->mesh.axis_count; axis++)
        total.of[MP_RATE_LOOSE_ENDS] += choice->pending[axis] != MP_REDUCE_NONE;
    for (int i = 0; i < rule->output_count; i++) {
        const mp_slot *slot = &rule->outputs[i];
        mp_layout made;
        mp_rating rating;
        if (mp_choice_output(rule, choice, i, &made, NULL) != MP_OK)
            return MP_OK;
        if (!slot->wanted)
            continue;
        MP_TRY(rate_move(rater, (mp_move){slot, &made, slot->wanted}, guess, &rating));
        add_rating(&total, &rating);
    }
    if (choice->electorate)
        MP_TRY(rate_election(rater, choice, guess, &total));
    if (!choice->as_given)
        MP_TRY(rate_inputs(rater, choice, guess, &total));
    *out = total;
    return MP_OK;
}

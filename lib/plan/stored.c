#include "plan/stored.h"

#include <string.h>

static size_t leg_bytes(const mp_leg *leg)
{
    return sizeof(mp_stored_leg) + (size_t)(leg->group.count + leg->after.count) * sizeof(mp_digit);
}

static void store_leg(const mp_leg *leg, char *at)
{
    mp_stored_leg *stored = (mp_stored_leg *)at;
    *stored =
        (mp_stored_leg){(uint8_t)leg->op, (uint8_t)leg->reduce,       leg->relay,
                        leg->spanning,    (uint16_t)leg->group.count, (uint16_t)leg->after.count};
    mp_digit *digit = (mp_digit *)(stored + 1);
    for (int i = 0; i < leg->group.count; i++)
        *digit++ = leg->group.at[i];
    for (int i = 0; i < leg->after.count; i++)
        *digit++ = leg->after.at[i];
}

mp_status mp_plan_store(mp_planner *planner, const mp_route *route, mp_plan **out, mp_error *err)
{
    size_t bytes = sizeof(mp_plan) + leg_bytes(&route->leg);
    for (const mp_route *r = route->earlier; r; r = r->earlier)
        bytes += leg_bytes(&r->leg);
    mp_plan *plan = mp_planner_alloc(planner, 1, bytes);
    if (!plan)
        return mp_arena_fail(planner->arena, err);
    memset(plan, 0, sizeof *plan); /* stored plans are compared byte for byte */
    if (!mp_route_cost(planner, route, &plan->cost))
        return mp_arena_fail(planner->arena, err);
    plan->bytes = (uint32_t)bytes;
    plan->leg_count = route->score.legs;
    char *at = (char *)plan + bytes;
    for (const mp_route *r = route; r; r = r->earlier)
        store_leg(&r->leg, at -= leg_bytes(&r->leg));

    /* The key brings in the source, the shape and the digests of the rank lists. */
    uint8_t key[MP_PROBLEM_KEY_BYTES];
    const char *legs = at + leg_bytes(&planner->start->leg);
    mp_digest of_legs = mp_digest_of(legs, (size_t)((char *)plan + bytes - legs));
    plan->fingerprint = mp_digest_of(key, mp_problem_key(planner->problem, key));
    for (size_t i = 0; i < sizeof of_legs.bytes; i++)
        plan->fingerprint.bytes[i] ^= of_legs.bytes[i];
    *out = plan;
    return MP_OK;
}

void mp_leg_reader_advance(mp_leg_reader *reader)
{
    const mp_stored_leg *stored = reader->next;
    const mp_digit *group = (const mp_digit *)(stored + 1), *after = group + stored->group_count;
    reader->leg = (mp_leg){
        .op = stored->op,
        .reduce = stored->reduce,
        .before = reader->leg.after,
        .after = {after, stored->after_count},
        .group = {group, stored->group_count},
        .relay = stored->relay,
        .spanning = stored->spanning,
    };
    reader->next = (const mp_stored_leg *)(after + stored->after_count);
}

void mp_leg_reader_init(mp_leg_reader *reader, const mp_plan *plan)
{
    reader->next = (const mp_stored_leg *)(plan + 1);
    reader->leg.after = (mp_digits){NULL, 0};
    mp_leg_reader_advance(reader);
}

size_t mp_plan_bytes(const mp_plan *plan)
{
    return plan->bytes;
}

mp_cost mp_plan_cost(const mp_plan *plan)
{
    return plan->cost;
}

mp_digest mp_plan_fingerprint(const mp_plan *plan)
{
    return plan->fingerprint;
}

/* What the library's suites share. */
#ifndef MESHPLAN_TESTS_LIB_ASSERTS_H
#define MESHPLAN_TESTS_LIB_ASSERTS_H

#include "meshplan/plan.h"
#include "support/failure.h"
#include "support/sample.h"

/* Each test runs in a process of its own. */
static mp_error err;

static inline mp_arena *test_arena(void)
{
    static mp_arena *arena;
    return arena ? arena : (arena = mp_arena_new(SIZE_MAX));
}

static inline mp_status plan_sample(mp_arena *arena, const sample *chosen, const mp_plan **plan)
{
    mp_problem problem = sample_problem(test_arena(), chosen);
    return mp_plan_build(arena, &problem, plan, &err);
}

#define ASSERT_OK(call) ck_assert_msg((call) == MP_OK, "%s: %s", #call, err.message)

#define ASSERT_REFUSED(call, wanted, text) ASSERT_FAILS(call, wanted, err, text)

#define FOR_EACH_ROW(row, table)                                                                   \
    for (__typeof__(*(table)) *(row) = (table); (row) < (table) + sizeof(table) / sizeof *(table); \
         (row)++)

#endif

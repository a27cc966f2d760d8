/* What every Check suite shares: its main function, seeded random numbers and memory. */
#ifndef MESHPLAN_TESTS_SUITE_H
#define MESHPLAN_TESTS_SUITE_H

#include "meshplan/arena.h"

#include <check.h>
#include <stdlib.h>

int suite_run(const char *name, const TTest *const *tests);

/* Ends a test file: SUITE("mesh", first_test, second_test). */
#define SUITE(name, ...)                                  \
    int main(void)                                        \
    {                                                     \
        const TTest *const tests[] = {__VA_ARGS__, NULL}; \
        return suite_run(name, tests);                    \
    }

/* A number in [0, bound). Each test starts from MESHPLAN_TEST_SEED, or else from 1. */
int64_t random_below(int64_t bound);

/* How many random cases to try: MESHPLAN_TEST_CASES, for a longer run, or else `usual`. */
long test_case_count(long usual);

/* Zeroed memory; never NULL. */
static inline void *test_alloc(mp_arena *arena, size_t count, size_t item_bytes)
{
    void *items = mp_arena_zeroed(arena, count, item_bytes);
    if (!items)
        abort();
    return items;
}

#endif

#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>

enum { TIMEOUT_SECONDS = 600 };

static long seed = 1;

static void restart_random_numbers(void)
{
    srand48(seed);
}

int64_t random_below(int64_t bound)
{
    return ((int64_t)lrand48() << 31 | lrand48()) % bound;
}

long test_case_count(long usual)
{
    const char *asked = getenv("MESHPLAN_TEST_CASES");
    return asked ? strtol(asked, NULL, 10) : usual;
}

int suite_run(const char *name, const TTest *const *tests)
{
    const char *chosen = getenv("MESHPLAN_TEST_SEED");
    if (chosen)
        seed = strtol(chosen, NULL, 10);
    printf("MESHPLAN_TEST_SEED=%ld\n", seed);

    Suite *suite = suite_create(name);
    for (; *tests; tests++) {
        TCase *single = tcase_create((*tests)->name);
        tcase_set_timeout(single, TIMEOUT_SECONDS);
        tcase_add_checked_fixture(single, restart_random_numbers, NULL);
        tcase_add_test(single, *tests);
        suite_add_tcase(suite, single);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

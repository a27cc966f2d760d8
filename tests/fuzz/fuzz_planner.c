/* The input makes the choices of a random sample, whose plan is then judged on real values. */
#include "fuzz/fuzz.h"
#include "support/judge.h"
#include "support/suite.h"

static const uint8_t *next, *end;

/* In place of the suites' own. Past the input's end, a fixed sequence lets every draw finish. */
int64_t random_below(int64_t bound)
{
    uint64_t choice = 0;
    for (int64_t rest = bound - 1; rest > 0; rest >>= 8)
        choice = choice << 8 | (next < end ? *next++ : (uint8_t)(lrand48() >> 8));
    return (int64_t)(choice % (uint64_t)bound);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    next = data;
    end = data + size;
    srand48(1);
    bool large = random_below(256) == 0;
    sample drawn = sample_draw((unsigned)random_below(SAMPLE_ANYTHING + 1), large ? 512 : 24);
    (large ? judge_without_values : judge)(&drawn, NULL);
    return 0;
}

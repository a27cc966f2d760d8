/* Timing for the benchmark's C drivers. */
#ifndef MESHPLAN_BENCH_STOPWATCH_H
#define MESHPLAN_BENCH_STOPWATCH_H

#include <time.h>

static inline double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The seconds that one `call(context)` takes: the least mean of three runs, each at least
 * `run_seconds` long, so that neither the clock nor an interruption counts. */
static inline double seconds_per_call(void (*call)(void *), void *context, double run_seconds)
{
    double best = 0;
    long calls = 1;
    for (int runs = 0; runs < 3;) {
        double start = now_seconds();
        for (long i = 0; i < calls; i++)
            call(context);
        double elapsed = now_seconds() - start;
        if (elapsed < run_seconds && runs == 0)
            calls *= 2;
        else if (runs++ == 0 || elapsed / (double)calls < best)
            best = elapsed / (double)calls;
    }
    return best;
}

#endif

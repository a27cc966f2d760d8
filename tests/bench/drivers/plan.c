/* bench_plan STAGE: the seconds that the library takes for each request, with no cache. */
#include "driver.h"

#include <string.h>

static const double run_seconds = 100e-6;

typedef struct job {
    rank_request request;
    mp_problem problem;
    const mp_plan *plan;
    mp_arena *arena;
    mp_error error;
} job;

static void parse(void *context)
{
    job *j = context;
    must(mp_problem_parse(&j->request.plan, &j->problem, &j->error), &j->error);
}

static void plan_alone(void *context)
{
    job *j = context;
    mp_arena_reset(j->arena);
    must(mp_plan_build(j->arena, &j->problem, &j->plan, &j->error), &j->error);
}

static void plan_and_view(void *context)
{
    job *j = context;
    mp_view view;
    plan_alone(j);
    must(mp_view_build(j->arena, &j->problem, j->plan, j->request.rank, &view, &j->error),
         &j->error);
}

static void parse_plan_and_view(void *context)
{
    parse(context);
    plan_and_view(context);
}

static void estimate(void *context)
{
    job *j = context;
    mp_cost cost;
    must(mp_plan_estimate(j->arena, &j->problem, &cost, &j->error), &j->error);
}

typedef struct stage {
    const char *name;
    void (*run)(void *);
} stage;

static void measure(const mp_json_place *line, void *timed)
{
    job j = {.request = read_rank_request(line), .arena = mp_arena_new(driver_arena_bytes)};
    parse(&j);
    printf("%g\n", seconds_per_call(((stage *)timed)->run, &j, run_seconds));
    mp_arena_free(j.arena);
}

int main(int argc, char **argv)
{
    stage stages[] = {
        {"alone", plan_alone},
        {"plan", plan_and_view},
        {"text", parse_plan_and_view},
        {"estimate", estimate},
    };
    for (size_t i = 0; argc == 2 && i < sizeof stages / sizeof *stages; i++) {
        if (strcmp(argv[1], stages[i].name) == 0) {
            for_each_line(measure, &stages[i]);
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "expected alone, plan, text or estimate");
}

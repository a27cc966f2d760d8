/* bench_infer: the seconds that the library takes for each operator call or list of calls, from the
 * request's text and with no cache. */
#include "json/infer.h"
#include "driver.h"

typedef struct job {
    mp_infer_request call;
    mp_propagate_request program;
    mp_arena *arena;
    mp_error error;
} job;

static void infer(void *context)
{
    job *j = context;
    mp_inference answer;
    mp_arena_reset(j->arena);
    must(mp_infer(j->arena, &j->call, 0, &answer, &j->error), &j->error);
}

static void propagate(void *context)
{
    job *j = context;
    mp_propagation answer;
    mp_arena_reset(j->arena);
    must(mp_propagate(j->arena, &j->program, NULL, &answer, &j->error), &j->error);
}

static void measure(const mp_json_place *line, void *arena)
{
    job j = {.arena = arena};
    bool is_program = mp_json_find(line->value, "calls");
    must(is_program ? mp_json_read_fields(line, mp_json_propagate_fields, &j.program)
                    : mp_json_read_fields(line, mp_json_infer_fields, &j.call),
         line->err);
    printf("%g\n", seconds_per_call(is_program ? propagate : infer, &j, 100e-6));
}

int main(void)
{
    mp_arena *arena = mp_arena_new(driver_arena_bytes);
    for_each_line(measure, arena);
    mp_arena_free(arena);
    return EXIT_SUCCESS;
}

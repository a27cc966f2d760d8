/* bench_transfer: for each transfer request, with nothing cached, the seconds and the memory from
 * the request's structs to one rank's view. */
#include "json/transfer.h"
#include "driver.h"

typedef struct job {
    mp_transfer_request request;
    int32_t rank;
    size_t arena_bytes;
} job;

static void answer(void *context)
{
    job *j = context;
    mp_arena *arena = mp_arena_new(4 * driver_arena_bytes);
    const mp_transfer_problem *problem;
    const mp_transfer_plan *plan;
    mp_transfer_view view;
    mp_error error;
    must(mp_transfer_parse(arena, &j->request, &problem, &error), &error);
    must(mp_transfer_build(arena, problem, NULL, &plan, &error), &error);
    must(mp_transfer_view_build(arena, problem, plan, j->rank, &view, &error), &error);
    j->arena_bytes = mp_arena_bytes(arena);
    mp_arena_free(arena);
}

static void measure(const mp_json_place *line, void *unused)
{
    (void)unused;
    static const mp_json_field fields[] = {
        {"", .fields = mp_json_transfer_fields, MP_JSON_AT(job, request)},
        {"rank", mp_json_read_rank, MP_JSON_AT(job, rank), .required = true},
        {0},
    };
    job j = {0};
    must(mp_json_read_fields(line, fields, &j), line->err);
    double seconds = seconds_per_call(answer, &j, 5e-3);
    printf("{\"seconds\":%g,\"bytes\":%zu}\n", seconds, j.arena_bytes);
}

int main(void)
{
    for_each_line(measure, NULL);
    return EXIT_SUCCESS;
}

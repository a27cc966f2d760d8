/* What the drivers that take JSON requests share. */
#ifndef MESHPLAN_BENCH_DRIVER_H
#define MESHPLAN_BENCH_DRIVER_H

#include "stopwatch.h"
#include "json/plan.h"

#include <err.h>
#include <stdlib.h>

static const size_t driver_arena_bytes = (size_t)1 << 30;

static inline void must(mp_status status, const mp_error *error)
{
    if (status != MP_OK)
        errx(EXIT_FAILURE, "%s", error->message);
}

/* Calls `measure` on each line of standard input. */
static inline void for_each_line(void (*measure)(const mp_json_place *, void *), void *context)
{
    mp_arena *arena = mp_arena_new(driver_arena_bytes);
    char *line = NULL;
    size_t room = 0;
    for (ssize_t bytes; (bytes = getline(&line, &room, stdin)) > 0; mp_arena_reset(arena)) {
        mp_json value;
        mp_error error;
        must(mp_json_parse(arena, line, (size_t)bytes, &value, &error), &error);
        measure(&(mp_json_place){.value = &value, .arena = arena, .err = &error}, context);
    }
    free(line);
    mp_arena_free(arena);
}

typedef struct rank_request {
    mp_plan_request plan;
    int32_t rank;
} rank_request;

static inline rank_request read_rank_request(const mp_json_place *line)
{
    static const mp_json_field fields[] = {
        {"", .fields = mp_json_plan_fields, MP_JSON_AT(rank_request, plan)},
        {"rank", mp_json_read_rank, MP_JSON_AT(rank_request, rank), .required = true},
        {0},
    };
    rank_request request = {0};
    must(mp_json_read_fields(line, fields, &request), line->err);
    return request;
}

#endif

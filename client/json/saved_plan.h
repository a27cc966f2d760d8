/* A request and all ranks' steps in one file, for the checker to replay. */
#ifndef MESHPLAN_JSON_SAVED_PLAN_H
#define MESHPLAN_JSON_SAVED_PLAN_H

#include "meshplan/view.h"
#include "json/reader.h"
#include "json/writer.h"

typedef struct mp_saved_plan {
    mp_plan_request request;
    mp_problem problem;
    mp_view view; /* its steps only: the stated cost and fingerprint are not trusted, nor read */
} mp_saved_plan;

mp_json_reader mp_json_read_step_op; /* mp_step_op */

void mp_json_put_saved_plan(mp_json_writer *w, const mp_json *request, const mp_view *view);

/* Checks the form alone. `out` borrows `file` and lives in `arena`. */
mp_status mp_json_read_saved_plan(mp_arena *arena, const mp_json *file, mp_saved_plan *out,
                                  mp_error *err);

#endif

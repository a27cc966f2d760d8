/* A file given to `meshplan check`: any steps at all reach the checker this way. */
#include "fuzz/fuzz.h"
#include "meshplan/check.h"
#include "json/saved_plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mp_arena *arena = fuzz_arena();
    mp_json file;
    mp_saved_plan saved;
    mp_cost cost;
    if (accepted(mp_json_parse(arena, (const char *)data, size, &file, &err)) &&
        accepted(mp_json_read_saved_plan(arena, &file, &saved, &err)) &&
        accepted(mp_view_check(arena, &saved.problem, &saved.view, &cost, &err)))
        REQUIRE(cost.traffic >= cost.rounds && (size_t)cost.rounds <= saved.view.step_count);
    return 0;
}

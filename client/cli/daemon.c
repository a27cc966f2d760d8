/* `meshplan stats`, `meshplan health` and `meshplan warm`: commands about a daemon. */
#include "command.h"
#include "json/input.h"

#include <inttypes.h>

static void describe_stats(const mp_query *query)
{
    enum { NAME_WIDTH = 32 };
    const mp_stats *stats = query->answer;
    printf("%-*s %s\n%-*s %d\n", NAME_WIDTH, "version", stats->version, NAME_WIDTH,
           "planner_version", stats->planner_version);
    for (size_t i = 0; i < stats->count; i++)
        printf("%-*s %" PRId64 "\n", NAME_WIDTH, stats->counters[i].name, stats->counters[i].value);
}

mp_status run_stats(invocation *call)
{
    return ask_and_print(call, MP_METHOD_STATS, describe_stats);
}

static void describe_health(const mp_query *query)
{
    const mp_stats *stats = query->answer;
    printf("serving: meshpland %s (planner %d)\n", stats->version, stats->planner_version);
}

mp_status run_health(invocation *call)
{
    return ask_and_print(call, MP_METHOD_STATS, describe_health);
}

static void describe_warmed(const mp_query *query)
{
    const mp_warmed *warmed = query->answer;
    printf("%" PRId64 " planned, %" PRId64 " fetched from the cluster, %" PRId64
           " cached already\n",
           warmed->planned, warmed->fetched, warmed->cached);
}

mp_status run_warm(invocation *call)
{
    mp_json requests;
    MP_TRY(mp_json_load_all(call->arena, call->operand_count ? call->operands[0] : "-", &requests,
                            call->err));
    requests.key = "warm";
    MP_TRY(mp_json_set(call->arena, &call->request, requests, call->err));
    return ask_and_print(call, MP_METHOD_WARM, describe_warmed);
}

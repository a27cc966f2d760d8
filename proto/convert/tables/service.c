#include "convert/rows.h"

// clang-format off
const mp_mapping mp_warm_request_mapping = MAPPING(mp_warm_request, warm_request,
    VERSION_ROW,
    {"plans", STRUCTS(mp_warm_request, plans, plan_count, mp_plan_request_mapping)},
    {"transfers", STRUCTS(mp_warm_request, transfers, transfer_count, mp_model_mapping)});

const mp_mapping mp_warmed_mapping = MAPPING(mp_warmed, warm_response,
    {"planned", VALUE(mp_warmed, planned)},
    {"fetched", VALUE(mp_warmed, fetched)},
    {"cached", VALUE(mp_warmed, cached)});

const mp_mapping mp_stats_request_mapping = {
    .descriptor = &meshplan__v1__stats_request__descriptor};

static const mp_mapping counter = MAPPING(mp_counter, counter,
    {"name", VALUE(mp_counter, name)},
    {"value", VALUE(mp_counter, value)});

const mp_mapping mp_stats_mapping = MAPPING(mp_stats, stats_response,
    {"version", VALUE(mp_stats, version)},
    {"planner_version", VALUE(mp_stats, planner_version)},
    {"counters", STRUCTS(mp_stats, counters, count, counter)});

#include "convert/rows.h"

// clang-format off
static const mp_mapping link = MAPPING(mp_link, link,
    {"bytes_per_us", VALUE(mp_link, bytes_per_us)},
    {"latency_ns", VALUE(mp_link, latency_ns)});

const mp_mapping mp_topology_mapping = MAPPING(mp_topology, topology,
    {"ranks_per_node", VALUE(mp_topology, ranks_per_node)},
    {"nodes", VALUE(mp_topology, nodes)},
    {"preset", OPTIONAL(mp_topology, preset)},
    {"intra", STRUCT(mp_topology, intra, link)},
    {"inter", STRUCT(mp_topology, inter, link)},
    {"base_latency_ns", VALUE(mp_topology, base_latency_ns)});

const mp_mapping mp_options_mapping = MAPPING(mp_plan_options, plan_options,
    {"steps", ENUM(mp_plan_options, steps, 1)},
    {"no_all_to_all", VALUE(mp_plan_options, no_all_to_all)},
    {"sorted_groups", VALUE(mp_plan_options, sorted_groups)},
    {"topology", STRUCT(mp_plan_options, topology, mp_topology_mapping)});

const mp_mapping mp_cost_mapping = MAPPING(mp_cost, cost,
    {"traffic", VALUE(mp_cost, traffic)},
    {"floor", VALUE(mp_cost, floor)},
    {"peak", VALUE(mp_cost, peak)},
    {"rounds", VALUE(mp_cost, rounds)},
    {"intra_node_bytes", VALUE(mp_cost, intra_node_bytes)},
    {"inter_node_bytes", VALUE(mp_cost, inter_node_bytes)},
    {"time_ns", VALUE(mp_cost, time_ns)});

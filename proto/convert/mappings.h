/* The mappings of every request and answer, and of the messages that several files share. */
#ifndef MESHPLAN_MAPPINGS_H
#define MESHPLAN_MAPPINGS_H

#include "convert/mapping.h"

extern const mp_mapping mp_topology_mapping, mp_options_mapping, mp_cost_mapping, mp_model_mapping;

extern const mp_mapping mp_plan_request_mapping, mp_view_mapping;
extern const mp_mapping mp_groups_request_mapping, mp_groups_mapping;
extern const mp_mapping mp_tile_request_mapping, mp_tile_mapping;
extern const mp_mapping mp_stats_request_mapping, mp_stats_mapping;
extern const mp_mapping mp_estimate_request_mapping, mp_estimates_mapping;
extern const mp_mapping mp_infer_request_mapping, mp_inference_mapping;
extern const mp_mapping mp_transfer_request_mapping, mp_transfer_view_mapping;
extern const mp_mapping mp_ranking_request_mapping, mp_ranking_mapping;
extern const mp_mapping mp_propagate_request_mapping, mp_propagation_mapping;
extern const mp_mapping mp_warm_request_mapping, mp_warmed_mapping;

#endif

/* The service's methods, and those of their requests and answers that the planner does not define.
 */
#ifndef MESHPLAN_METHOD_H
#define MESHPLAN_METHOD_H

#include "meshplan/estimate.h"
#include "meshplan/propagate.h"
#include "meshplan/transfer.h"

MP_BEGIN_DECLS

/* The numbers travel in frames, and never change. After each: its request, and its answer. */
typedef enum mp_method {
    MP_METHOD_PLAN,              /* mp_plan_request, mp_view */
    MP_METHOD_GROUPS,            /* mp_groups_request, mp_groups */
    MP_METHOD_TILE,              /* mp_tile_request, mp_tile */
    MP_METHOD_STATS,             /* none, mp_stats */
    MP_METHOD_ESTIMATE,          /* mp_estimate_request, mp_estimates */
    MP_METHOD_INFER,             /* mp_infer_request, mp_inference */
    MP_METHOD_TRANSFER,          /* mp_transfer_request, mp_transfer_view */
    MP_METHOD_ESTIMATE_TRANSFER, /* mp_ranking_request, mp_ranking */
    MP_METHOD_PROPAGATE,         /* mp_propagate_request, mp_propagation */
    MP_METHOD_WARM,              /* mp_warm_request, mp_warmed */
    MP_METHOD_COUNT,
} mp_method;

/* "Plan", as in the schema; "unknown" for a number that no method has. */
const char *mp_method_name(mp_method method);

typedef struct mp_groups_request {
    mp_mesh_spec mesh;
    const char *axes; /* "dp,tp"; the first is outermost */
} mp_groups_request;

typedef struct mp_tile_request {
    mp_mesh_spec mesh;
    const int64_t *shape;
    size_t ndim;
    const char *layout;
} mp_tile_request;

/* As mp_transfer_rank takes them. */
typedef struct mp_ranking_request {
    mp_transfer_request model;
    const mp_transfer_request *candidates;
    size_t candidate_count;
} mp_ranking_request;

typedef struct mp_ranking {
    size_t count;
    const mp_ranked_candidate *candidates; /* by estimated time, the refused last */
} mp_ranking;

/* Planned in order; the first that has no plan ends the work with its error. */
typedef struct mp_warm_request {
    const mp_plan_request *plans;
    const mp_transfer_request *transfers;
    size_t plan_count, transfer_count;
} mp_warm_request;

/* How many plans were made, were taken from the cluster's store, and were at hand already. */
typedef struct mp_warmed {
    int64_t planned, fetched, cached;
} mp_warmed;

typedef struct mp_counter {
    const char *name;
    int64_t value;
} mp_counter;

typedef struct mp_stats {
    const char *version;
    int32_t planner_version;
    size_t count;
    const mp_counter *counters;
} mp_stats;

MP_END_DECLS

#endif

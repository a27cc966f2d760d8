/* The service's methods, and those of their requests and answers that the planner does not define.
 */
#ifndef MESHPLAN_METHOD_H
#define MESHPLAN_METHOD_H

#include "meshplan/estimate.h"
#include "meshplan/view.h"

MP_BEGIN_DECLS

/* The numbers travel in frames. After each: its request, and its answer. */
typedef enum mp_method {
    MP_METHOD_PLAN,     /* mp_plan_request, mp_view */
    MP_METHOD_GROUPS,   /* mp_groups_request, mp_groups */
    MP_METHOD_TILE,     /* mp_tile_request, mp_tile */
    MP_METHOD_STATS,    /* none, mp_stats */
    MP_METHOD_ESTIMATE, /* mp_estimate_request, mp_estimates */
    MP_METHOD_COUNT,
} mp_method;

/* "Plan", as in the schema. */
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

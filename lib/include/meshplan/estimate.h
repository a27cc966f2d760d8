/* Costs without steps, for schedulers that compare many layouts. */
#ifndef MESHPLAN_ESTIMATE_H
#define MESHPLAN_ESTIMATE_H

#include "meshplan/plan.h"

MP_BEGIN_DECLS

enum { MP_MAX_ESTIMATES = 1 << 20 };

typedef struct mp_estimate_request {
    mp_plan_request common; /* its `from` and `to` are not read */
    const char *const *from, *const *to;
    size_t from_count, to_count;
    bool matrix; /* every source with every target, a row for each source; or else pair by pair */
} mp_estimate_request;

typedef struct mp_estimates {
    size_t count;
    const mp_cost *costs; /* a traffic of -1 where the pair has no plan */
    int32_t item_bytes;
} mp_estimates;

/* Each cost is that of the plan which mp_plan_build gives. `progress` may be NULL. */
mp_status mp_estimates_build(mp_arena *arena, const mp_estimate_request *request,
                             const mp_progress *progress, mp_estimates *out, mp_error *err);

MP_END_DECLS

#endif

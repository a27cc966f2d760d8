/* Lets programs link while parts of the planner are missing; the linker prefers the real ones. */
#include "meshplan/error.h"

#define PENDING(name, value)             \
    __attribute__((weak)) int name(void) \
    {                                    \
        return value;                    \
    }

PENDING(mp_estimates_build, MP_EUNIMPLEMENTED)
PENDING(mp_infer, MP_EUNIMPLEMENTED)
PENDING(mp_plan_build, MP_EUNIMPLEMENTED)
PENDING(mp_plan_load, MP_EUNIMPLEMENTED)
PENDING(mp_propagate, MP_EUNIMPLEMENTED)
PENDING(mp_transfer_build, MP_EUNIMPLEMENTED)
PENDING(mp_transfer_load, MP_EUNIMPLEMENTED)
PENDING(mp_transfer_parse, MP_EUNIMPLEMENTED)
PENDING(mp_transfer_rank, MP_EUNIMPLEMENTED)
PENDING(mp_transfer_view_build, MP_EUNIMPLEMENTED)
PENDING(mp_view_build, MP_EUNIMPLEMENTED)
PENDING(mp_infer_is_quick, 0)
PENDING(mp_plan_bytes, 0)
PENDING(mp_plan_is_quick, 0)
PENDING(mp_transfer_key, 0)
PENDING(mp_transfer_plan_bytes, 0)
PENDING(mp_view_weight, 0)

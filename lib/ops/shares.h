/* How much of one dimension the ranks hold. */
#ifndef MESHPLAN_OPS_SHARES_H
#define MESHPLAN_OPS_SHARES_H

#include "ops/context.h"

bool mp_shares_equal(const mp_mesh *mesh, const mp_sharding *sharding, int64_t extent);
/* Whether some ranks hold nothing while others hold something. */
bool mp_some_share_empty(const mp_mesh *mesh, const mp_sharding *sharding, int64_t extent);

/* The asking rank's share of `extent`. With none asking, MP_UNKNOWN unless all shares are equal. */
int64_t mp_local_extent(const mp_op_context *context, const mp_sharding *sharding, int64_t extent);

#endif

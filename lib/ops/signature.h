/* Digests of calls and answers, which depend on no axis name and no asking rank. */
#ifndef MESHPLAN_OPS_SIGNATURE_H
#define MESHPLAN_OPS_SIGNATURE_H

#include "ops/rule.h"

/* Each extends `*digest`. */
void mp_sign_digest(mp_digest *digest, mp_digest more);
void mp_sign_tensor(mp_digest *digest, const mp_shape *shape, const mp_layout *layout);

/* Of the planner's version, the mesh and the operator. */
mp_digest mp_sign_operator(const mp_rule *rule);

/* Of all that resolving the call depends on, beside the context. */
mp_digest mp_sign_call(const mp_rule *rule);

#endif

/* The bytes that the cluster store holds for a redistribution or a transfer. Other methods fail
 * with MP_EUNIMPLEMENTED. */
#ifndef MESHPLAN_TESTS_STORED_H
#define MESHPLAN_TESTS_STORED_H

#include "fuzz/every_method.h"

mp_status stored_plan_build(mp_arena *arena, const mp_query *query, mp_bytes *out, mp_error *err);

/* Loads the plan, which checks it, and spells it out for the query's rank. */
mp_status stored_plan_load(mp_arena *arena, const mp_query *query, mp_bytes plan, mp_error *err);

#endif

/* The plan checker. It reads steps alone and shares no code with the generators. */
#ifndef MESHPLAN_CHECK_H
#define MESHPLAN_CHECK_H

#include "meshplan/view.h"

MP_BEGIN_DECLS

/* Replays a view of all ranks, which may come from anywhere, and measures traffic, rounds and peak
 * into `measured` unless that is NULL. Fails with MP_EINVAL, naming the step and the fault, unless
 * the steps keep to the problem's options and leave every rank with exactly its target tile.
 * Time and memory follow the view's size and not the tensor's; nothing stays in `arena`. Fails with
 * MP_ELIMIT if blocks cut the buffers into more pieces than that allows. */
mp_status mp_view_check(mp_arena *arena, const mp_problem *problem, const mp_view *view,
                        mp_cost *measured, mp_error *err);

MP_END_DECLS

#endif

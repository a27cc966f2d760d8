/* Runs a plan on real values as workers would: each rank reads its own view alone, packs what that
 * says, and meets the others in messages whose sizes must match. */
#ifndef MESHPLAN_TESTS_SIMULATOR_H
#define MESHPLAN_TESTS_SIMULATOR_H

#include "meshplan/view.h"
#include "support/reference.h"

/* `views` holds each rank's own, for every rank of either mesh. Aborts with the sample unless all
 * target ranks end with their tiles. Returns the traffic, rounds, peak and bytes by link. */
mp_cost simulate(const sample *chosen, const reference *tensor, const mp_view *views, size_t count);

#endif

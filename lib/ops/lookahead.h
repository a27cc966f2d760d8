/* Chooses for all calls of a program together, by guessed costs. */
#ifndef MESHPLAN_OPS_LOOKAHEAD_H
#define MESHPLAN_OPS_LOOKAHEAD_H

#include "ops/candidates.h"
#include "ops/program.h"

/* Writes a candidate for each statement of a valid program, and what they likely cost together: in
 * bytes, or with a topology in nanoseconds. That is INT64_MAX if it found no way through. */
mp_status mp_look_ahead(mp_op_context *context, const mp_program *program, mp_candidate *advice,
                        int64_t *cost);

#endif

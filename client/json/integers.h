/* Lists of integers as people type and paste them, in flags and in JSON's strings. */
#ifndef MESHPLAN_JSON_INTEGERS_H
#define MESHPLAN_JSON_INTEGERS_H

#include "json/value.h"

/* "8,8", "8x8", "[8, 8]" or "torch.Size([8, 8])"; with `ranges`, "0-3,8" or "[[1, 0], [3, 2]]".
 * The list, of at most MP_MAX_RANKS, lives in `arena`. */
mp_status mp_json_parse_integers(mp_arena *arena, const char *text, bool ranges, mp_json *out,
                                 mp_error *err);

#endif

/* The tiles of an arrangement along one dimension, a row for each, in the order that its digits
 * count them. Cutting 12 by (3 blocks, 2 parts) gives the rows [0,2) [4,6) [8,10) and
 * [2,4) [6,8) [10,12). */
#ifndef MESHPLAN_PLAN_ROWS_H
#define MESHPLAN_PLAN_ROWS_H

#include "plan/planner.h"

typedef struct mp_rows {
    int32_t count;
    size_t width;    /* room for each row's spans */
    mp_span *spans;  /* an empty row's first is empty */
    int32_t *filled; /* by row: how many spans it has */
    int64_t *extent; /* by row: their total length */
} mp_rows;

/* No row has more spans than this. */
int64_t mp_rows_width(mp_digits on_dim, int64_t extent);
/* For an extent above 0. False when memory is out. */
bool mp_rows_build(mp_planner *planner, mp_digits on_dim, int64_t extent, mp_rows *out);

#endif

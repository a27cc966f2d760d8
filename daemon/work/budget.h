/* The memory that large requests and replies may hold on their way. Thread-safe.
 * Small ones are bounded by their number instead, so a spent budget never refuses them. */
#ifndef MESHPLAND_BUDGET_H
#define MESHPLAND_BUDGET_H

#include "meshplan/error.h"

#include <stdatomic.h>

enum { SMALL_MESSAGE_BYTES = 64 << 10 };

typedef struct budget {
    size_t limit_bytes;
    atomic_size_t used_bytes;
} budget;

/* `held_bytes` is what the same client has already: past a quarter of the budget it gets no more.
 */
mp_status budget_take(budget *buffers, size_t bytes, size_t held_bytes, mp_error *err);
void budget_give_back(budget *buffers, size_t bytes);

#endif

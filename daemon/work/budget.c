#include "work/budget.h"

mp_status budget_take(budget *buffers, size_t bytes, size_t held_bytes, mp_error *err)
{
    if (bytes <= SMALL_MESSAGE_BYTES)
        return MP_OK;
    size_t used = atomic_load(&buffers->used_bytes);
    while (held_bytes <= buffers->limit_bytes / 4 && bytes <= buffers->limit_bytes - used)
        if (atomic_compare_exchange_weak(&buffers->used_bytes, &used, used + bytes))
            return MP_OK;
    return mp_fail(err, MP_ELIMIT,
                   "no room for a message of %zu bytes: of the daemon's %zu (--buffer-bytes), %zu "
                   "are in use, %zu of them by this connection",
                   bytes, buffers->limit_bytes, used, held_bytes);
}

void budget_give_back(budget *buffers, size_t bytes)
{
    if (bytes > SMALL_MESSAGE_BYTES)
        atomic_fetch_sub(&buffers->used_bytes, bytes);
}

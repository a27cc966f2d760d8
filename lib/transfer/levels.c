#include "transfer/builder.h"

#include <stdlib.h>

/* Each further sender is a further message in every round, so none joins for a trifle of the floor,
 * nor when the others' links are mostly idle. */
enum { TRIFLES_IN_FLOOR = 1024, IDLE_SHARE = 64 };

int mp_compare_shares(const void *left, const void *right)
{
    const mp_share *a = left, *b = right;
    return a->bytes != b->bytes ? mp_compare(a->bytes, b->bytes) : mp_compare(a->worker, b->worker);
}

void mp_level(const mp_builder *b, int64_t *load, bool at_home, int64_t bytes, mp_share *shares,
              int32_t count)
{
    for (int32_t i = 0; i < count; i++)
        shares[i].bytes = load[shares[i].worker];
    qsort(shares, (size_t)count, sizeof *shares, mp_compare_shares);
    int64_t floor = at_home ? 0 : b->floor_bytes;
    int64_t trifle = 1 + mp_max(b->tables.pacing.grain_bytes - 1, floor / TRIFLES_IN_FLOOR);
    int64_t most = mp_min(count, mp_ceil_div(bytes, trifle)), water = bytes + shares[0].bytes;
    int32_t wet = 1;
    for (; wet < most && mp_max(shares[wet].bytes, floor / IDLE_SHARE) < water / wet; wet++)
        water += shares[wet].bytes;
    for (int32_t i = 0; i < count; i++) {
        shares[i].bytes = i < wet ? water / wet + (i < water % wet) - shares[i].bytes : 0;
        load[shares[i].worker] += shares[i].bytes;
    }
}

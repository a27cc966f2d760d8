#include "transfer/loads.h"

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

mp_status mp_spread_over_members(mp_builder *b, const int64_t *by_set, bool shared,
                                 int64_t **by_worker)
{
    MP_ZEROED(b->arena, *by_worker, b->tables.workers.count, b->err);
    for (int32_t set = 0; set < b->tables.sets.count; set++) {
        mp_set members = mp_builder_members(b, set);
        int64_t each = shared ? mp_ceil_div(by_set[set], members.count) : by_set[set];
        for (int32_t i = 0; i < members.count && each; i++)
            (*by_worker)[members.at[i]] += each;
    }
    return MP_OK;
}

int64_t mp_largest_load(const mp_builder *b, const int64_t *load)
{
    int64_t most = 0;
    for (int32_t worker = 0; worker < b->tables.workers.count; worker++)
        most = mp_max(most, load[worker]);
    return most;
}

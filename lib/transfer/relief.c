/* Relieves takers that have too much to relay. A holder with time to spare sends some data twice,
 * to each half of the audience, which saves one relay of it. */
#include "transfer/builder.h"

/* How much more the holders can send, in even shares, and stay within the floor. */
static int64_t spare_bytes(const mp_builder *b, mp_set holders, const int64_t *load)
{
    int64_t spare = INT64_MAX;
    for (int32_t i = 0; i < holders.count; i++)
        spare = mp_min(spare, b->floor_bytes - load[holders.at[i]]);
    return mp_saturating_mul(mp_max(0, spare), holders.count);
}

static mp_status relieve(mp_builder *b, mp_delivery d, int64_t *load, int64_t *excess)
{
    mp_set holders = mp_builder_members(b, d.senders), sites = b->audiences.at[d.audience].sites;
    int64_t bytes = mp_min(mp_min(d.bytes, *excess), spare_bytes(b, holders, load));
    MP_TRY(mp_builder_spend(b, holders.count));
    if (bytes < b->tables.pacing.grain_bytes)
        bytes = 0;
    MP_TRY(mp_deliver_part(b, d, d.first_byte + bytes, d.first_byte + d.bytes));
    if (!bytes)
        return MP_OK;
    *excess -= bytes;
    for (int32_t i = 0; i < holders.count; i++) {
        load[holders.at[i]] += bytes / holders.count;
        b->sent[holders.at[i]] += bytes / holders.count;
    }
    int32_t half = sites.count / 2;
    mp_set halves[] = {{sites.at, half}, {sites.at + half, sites.count - half}};
    for (int i = 0; i < 2; i++) {
        MP_TRY(mp_builder_audience(b, (mp_audience){.sites = halves[i]}, &d.audience));
        MP_TRY(mp_deliver_part(b, d, d.first_byte, d.first_byte + bytes));
    }
    return MP_OK;
}

mp_status mp_send_twice(mp_builder *b, int64_t *load, int64_t *excess)
{
    mp_deliveries listed = b->deliveries;
    b->deliveries = (mp_deliveries){0};
    MP_RESERVE(b->arena, b->deliveries, listed.count, b->err);
    for (int32_t i = 0; i < listed.count; i++) {
        mp_delivery d = listed.at[i];
        if (!mp_delivery_at_home(b, &d) && !mp_party_of(b, d.bundle) && excess[d.audience])
            MP_TRY(relieve(b, d, load, &excess[d.audience]));
        else
            MP_PUSH(b->arena, b->deliveries, b->err, d);
    }
    mp_weigh_audiences(b);
    return MP_OK;
}

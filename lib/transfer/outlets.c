/* Chooses the links by which data leaves its node. Takers on a holder's node get it anyway, so they
 * can be its outlets too.
 *
 * Say ranks 0 to 3 hold a quarter of a model each, and all 16 ranks of two nodes want it whole. On
 * their own the four would send a quarter each; with ranks 4 to 7 as outlets, all send an eighth.
 *
 * Every sending is a job that some workers can share. Each job in turn is levelled over its
 * workers, given the others, and some such sweeps come close to the best for all. */
#include "transfer/loads.h"

enum {
    LEAST_SWEEPS = 4,
    MOST_SWEEPS = 64,
    SHARES_FOR_SWEEPS = 1 << 16, /* with fewer, there is time for more sweeps */
    STEPS_PER_SHARE = 2 * LEAST_SWEEPS,
    /* An outlet costs a route of its own. So holders send trifles of the floor themselves, until
     * those add up to a larger part of it. */
    TRIFLE_SHARE = 2048,
    TRIFLES_SHARE = 256,
    NO_OUTLET = -1,
};

typedef struct job {
    int64_t bytes;
    int32_t audience;
    mp_range shares; /* an outlet's is tagged with the delivery that brings it the data */
} job;

typedef struct balance {
    mp_builder *b;
    MP_LIST(job) jobs; /* for each audience its relaying, and then each delivery abroad */
    MP_LIST(mp_share) shares;
} balance;

static mp_status start_job(balance *s, int32_t audience, int64_t bytes)
{
    MP_PUSH(s->b->arena, s->jobs, s->b->err, (job){bytes, audience, {s->shares.count, 0}});
    return MP_OK;
}

/* Adds to the last job. */
static mp_status add_workers(balance *s, mp_set workers, int32_t tag)
{
    for (int32_t i = 0; i < workers.count; i++)
        if (!mp_set_repeat(workers, i))
            MP_PUSH(s->b->arena, s->shares, s->b->err, (mp_share){0, workers.at[i], tag});
    mp_range *shares = &s->jobs.at[s->jobs.count - 1].shares;
    shares->count = s->shares.count - shares->first;
    return mp_builder_spend(s->b, STEPS_PER_SHARE * (int64_t)workers.count);
}

static mp_status list_relaying(balance *s)
{
    mp_builder *b = s->b;
    for (int32_t k = 0; k < b->audiences.count; k++) {
        mp_set sites = b->audiences.at[k].sites;
        if (sites.count == 1 || !b->audiences.at[k].bytes)
            continue;
        MP_TRY(start_job(s, k, b->audiences.at[k].bytes * (sites.count - 1)));
        for (int32_t i = 0; i < sites.count; i++)
            MP_TRY(add_workers(s, mp_builder_members(b, sites.at[i]), NO_OUTLET));
    }
    return MP_OK;
}

static mp_status list_leaving(balance *s)
{
    mp_builder *b = s->b;
    const mp_delivery *all = b->deliveries.at;
    int64_t *trifle_bytes; /* for each set's first holder */
    MP_ZEROED(b->arena, trifle_bytes, b->tables.workers.count, b->err);
    for (const mp_delivery *abroad = all; abroad < all + b->deliveries.count; abroad++) {
        if (mp_delivery_at_home(b, abroad))
            continue;
        MP_TRY(start_job(s, abroad->audience, abroad->bytes));
        mp_set holders = mp_builder_members(b, abroad->senders);
        MP_TRY(add_workers(s, holders, NO_OUTLET));
        if (abroad->bytes <= b->floor_bytes / TRIFLE_SHARE &&
            (trifle_bytes[holders.at[0]] += abroad->bytes) <= b->floor_bytes / TRIFLES_SHARE)
            continue;
        for (const mp_delivery *d = mp_first_delivery(b, abroad); d < abroad; d++)
            if (mp_delivery_to_neighbours(b, d))
                MP_TRY(add_workers(s, mp_delivery_site(b, d), (int32_t)(d - all)));
    }
    return MP_OK;
}

static void unload(const balance *s, const job *j)
{
    const mp_share *shares = s->shares.at + j->shares.first;
    for (int32_t i = 0; i < j->shares.count; i++)
        s->b->sent[shares[i].worker] -= shares[i].bytes;
}

static void level_jobs(const balance *s)
{
    int64_t sweeps = mp_min(MOST_SWEEPS, LEAST_SWEEPS + SHARES_FOR_SWEEPS / (1 + s->shares.count));
    for (int sweep = 0; sweep < sweeps; sweep++) {
        for (int32_t i = s->jobs.count - 1; i >= 0; i--) {
            const job *j = &s->jobs.at[i];
            unload(s, j);
            mp_level(s->b, s->b->sent, false, j->bytes, s->shares.at + j->shares.first,
                     j->shares.count);
        }
    }
}

/* Makes a delivery at home go on from one of its takers to the audience abroad. */
static mp_status extend_abroad(mp_builder *b, mp_delivery *home, int32_t outlet, int32_t abroad,
                               mp_indices *sites)
{
    mp_set others = b->audiences.at[abroad].sites;
    sites->count = 0;
    MP_PUSH(b->arena, *sites, b->err, b->audiences.at[home->audience].sites.at[0]);
    MP_APPEND(b->arena, *sites, others.at, others.count, b->err);
    mp_audience extended = {.sites = {sites->at, sites->count},
                            .at_home = true,
                            .outlet = mp_set_below(mp_delivery_site(b, home), outlet)};
    return mp_builder_audience(b, extended, &home->audience);
}

/* Outlets take their shares from the front of a bundle, and its holders send the rest abroad. */
static mp_status redeliver(const balance *s, const job *leaving)
{
    mp_builder *b = s->b;
    mp_deliveries listed = b->deliveries;
    mp_indices sites = {0};
    b->deliveries = (mp_deliveries){0};
    for (int32_t first = 0, last = 0; first < listed.count; first = ++last) {
        while (last + 1 < listed.count && listed.at[last + 1].bundle == listed.at[first].bundle)
            last++;
        const mp_delivery *abroad = &listed.at[last];
        mp_range range = mp_delivery_at_home(b, abroad) ? (mp_range){0} : leaving++->shares;
        int64_t gone = 0;
        for (int32_t i = first; i <= last; i++) {
            MP_TRY(mp_deliver_part(b, listed.at[i], 0, i == last && range.count ? 0 : gone));
            /* Those with a share come first. */
            for (int32_t k = 0; k < range.count && s->shares.at[range.first + k].bytes; k++) {
                mp_share share = s->shares.at[range.first + k];
                if (share.tag != i)
                    continue;
                mp_delivery onward = listed.at[i];
                MP_TRY(extend_abroad(b, &onward, share.worker, abroad->audience, &sites));
                MP_TRY(mp_deliver_part(b, onward, gone, gone + share.bytes));
                gone += share.bytes;
            }
            MP_TRY(mp_deliver_part(b, listed.at[i], gone, listed.at[i].bytes));
            MP_TRY(mp_builder_spend(b, 1 + range.count / STEPS_PER_SHARE));
        }
    }
    return MP_OK;
}

/* For each audience, how much of its relaying lies above the floor. */
static mp_status find_excess(const balance *s, int32_t relays, int64_t **excess)
{
    mp_builder *b = s->b;
    MP_ZEROED(b->arena, *excess, b->audiences.count, b->err);
    for (const job *j = s->jobs.at; j < s->jobs.at + relays; j++) {
        const mp_share *shares = s->shares.at + j->shares.first;
        for (int32_t i = 0; i < j->shares.count; i++)
            (*excess)[j->audience] +=
                mp_min(shares[i].bytes, mp_max(0, b->sent[shares[i].worker] - b->floor_bytes));
    }
    return MP_OK;
}

mp_status mp_choose_outlets(mp_builder *b)
{
    balance s = {.b = b};
    MP_ZEROED(b->arena, b->sent, b->tables.workers.count, b->err);
    MP_RESERVE(b->arena, s.jobs, 0, b->err);
    MP_RESERVE(b->arena, s.shares, 0, b->err);
    MP_TRY(list_relaying(&s));
    int32_t relays = s.jobs.count;
    MP_TRY(list_leaving(&s));
    level_jobs(&s);
    MP_TRY(mp_tighten_floor(b, b->sent));
    int64_t *excess;
    int64_t *load = mp_arena_copy(b->arena, b->sent, (size_t)b->tables.workers.count, sizeof *load);
    if (!load)
        return mp_arena_fail(b->arena, b->err);
    MP_TRY(find_excess(&s, relays, &excess));
    /* The relaying only kept its links free. It is settled route by route. */
    for (int32_t i = 0; i < relays; i++)
        unload(&s, &s.jobs.at[i]);
    MP_TRY(redeliver(&s, s.jobs.at + relays));
    return mp_send_twice(b, load, excess);
}

/* The loads of an exchange, without listing its transfers: a sender carries its share, less what
 * receivers hold already. */
#include "plan/meter.h"

/* What takes as long as one move of a search. */
enum {
    RANKS_PER_WORK = 2,
    SPANS_PER_WORK = 3,
    PAIRS_PER_WORK = 16,   /* of ranks on a node */
    OVERLAPS_PER_WORK = 4, /* between those */
    SETUP_WORK = 30,
};

/* A leg's figures, kept because several candidates and the final count ask for the same. */
struct mp_measured_leg {
    const struct mp_measured_leg *next;
    mp_leg leg;
    bool by_link;
    mp_exchange_load load;
};

/* The blocks of all ranks' tiles at the end that has more, and the spans that both ends' rows list.
 */
static void count_blocks(const mp_meter *m, int64_t *blocks, int64_t *spans)
{
    const mp_shape *shape = &m->planner->shape;
    *blocks = mp_max(mp_meter_ranks(m, MP_FROM), mp_meter_ranks(m, MP_TO));
    *spans = 0;
    for (int dim = 0; dim < shape->ndim; dim++) {
        int64_t widest = 0;
        for (int end = MP_FROM; end <= MP_TO; end++) {
            mp_digits on_dim = mp_digits_on_dim(m->dealing.side[end].digits, dim);
            int64_t width = mp_rows_width(on_dim, shape->extent[dim]);
            widest = mp_max(widest, width);
            *spans = mp_saturating_add(*spans, width * mp_digits_volume(on_dim));
        }
        *blocks = mp_saturating_mul(*blocks, widest);
    }
}

static bool deal_lines(mp_meter *m)
{
    const mp_tiling *tiling = &m->overlaps.end[MP_FROM];
    size_t senders = (size_t)m->dealing.senders, tiles = (size_t)tiling->count;
    m->share = mp_planner_alloc(m->planner, tiles, sizeof *m->share);
    int64_t *sent = m->sent = mp_planner_alloc(m->planner, tiles * senders, sizeof *sent);
    if (!sent)
        return false;
    for (size_t tile = 0; tile < tiles; tile++) {
        int64_t volume = tiling->volume[tile];
        mp_wide left = (mp_wide)volume * (uint32_t)m->dealing.copies;
        mp_wide share = m->share[tile] = tile && volume == tiling->volume[tile - 1]
                                             ? m->share[tile - 1]
                                             : mp_dealing_share(&m->dealing, volume);
        for (size_t sender = 0; sender < senders; sender++) {
            mp_wide dealt = left < share ? left : share;
            *sent++ = mp_saturate(dealt);
            left -= dealt;
        }
    }
    return true;
}

/* Takes what a receiver holds of `tile` off the loads of the senders that it was dealt to. */
static void excuse_senders(mp_meter *m, int32_t tile, const mp_overlap *held, int32_t copy)
{
    int64_t *sent = mp_meter_sent(m, tile);
    if (m->dealing.senders == 1) {
        *sent -= *sent < INT64_MAX ? held->volume : 0;
        return;
    }
    mp_wide next, share = m->share[tile];
    int64_t done = mp_overlap_before(&m->overlaps, held, m->dealing.copies, copy, 0, &next);
    while (done < held->volume) {
        uint32_t sender = (uint32_t)(next / share);
        int64_t through = mp_overlap_before(&m->overlaps, held, m->dealing.copies, copy,
                                            share * (sender + 1), &next);
        sent[sender] -= sent[sender] < INT64_MAX ? through - done : 0;
        done = through;
    }
}

static bool find_lacks(mp_meter *m)
{
    const mp_tiling *from = &m->overlaps.end[MP_FROM], *to = &m->overlaps.end[MP_TO];
    m->lacked = mp_planner_alloc(m->planner, (size_t)mp_meter_ranks(m, MP_TO), sizeof *m->lacked);
    for (int32_t receiver = 0; m->lacked && receiver < mp_meter_ranks(m, MP_TO); receiver++) {
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
        int32_t wanted = to->tile[receiver];
        m->lacked[receiver] = to->volume[wanted];
        if (holder < 0)
            continue;
        if (!mp_may_overlap(&m->overlaps, from->key[from->tile[holder]], wanted))
            continue;
        mp_tile_rows rows[2];
        mp_overlap held;
        mp_tile_rows_read(&m->overlaps, MP_FROM, from->tile[holder], &rows[MP_FROM]);
        mp_tile_rows_read(&m->overlaps, MP_TO, wanted, &rows[MP_TO]);
        if (mp_overlap_find(&m->overlaps, &rows[MP_FROM], &rows[MP_TO], &held)) {
            m->lacked[receiver] -= held.volume;
            excuse_senders(m, from->tile[holder], &held, to->replica[receiver]);
        }
    }
    return m->lacked;
}

static int64_t largest(const int64_t *loads, int64_t count)
{
    int64_t most = 0;
    for (int64_t i = 0; i < count; i++)
        most = mp_max(most, loads[i]);
    return most;
}

static bool measure(mp_meter *m, bool relay, bool by_link, mp_exchange_load *out)
{
    if (!mp_overlaps_init(&m->overlaps, m->planner, &m->dealing) || !deal_lines(m) ||
        !find_lacks(m))
        return false;
    int64_t senders = (int64_t)m->overlaps.end[MP_FROM].count * m->dealing.senders;
    *out = (mp_exchange_load){.neediest = largest(m->lacked, mp_meter_ranks(m, MP_TO))};
    out->busiest = mp_max(out->neediest, largest(m->sent, senders));
    return (!by_link || mp_meter_links(m, relay, out)) && !m->planner->out_of_memory;
}

static int64_t work_to_measure(const mp_meter *m, bool by_link, int64_t blocks)
{
    int64_t ranks = mp_max(mp_meter_ranks(m, MP_FROM), mp_meter_ranks(m, MP_TO));
    int64_t work = SETUP_WORK + ranks / RANKS_PER_WORK;
    if (by_link && m->planner->nodes->count > 1)
        work += ranks * m->planner->nodes->fullest / PAIRS_PER_WORK;
    work += m->dealing.senders > 1 ? ranks / RANKS_PER_WORK : 0;
    return blocks > ranks ? 3 * work : work;
}

bool mp_exchange_measure(mp_planner *planner, const mp_leg *leg, bool by_link,
                         mp_exchange_load *out)
{
    for (const struct mp_measured_leg *known = planner->measured_legs; known; known = known->next) {
        *out = known->load;
        if ((known->by_link || !by_link) && known->leg.relay == leg->relay &&
            mp_digits_equal(known->leg.before, leg->before) &&
            mp_digits_equal(known->leg.after, leg->after))
            return true;
    }
    mp_meter m;
    m.planner = planner;
    m.overlaps_inside = 0;
    mp_dealing_init(&m.dealing, planner->problem, leg);
    int64_t blocks, spans;
    count_blocks(&m, &blocks, &spans);
    if (blocks > MP_MAX_EXCHANGE_BLOCKS) {
        planner->too_many_blocks = true;
        return false;
    }
    int64_t work_before = planner->work;
    if (!mp_planner_spend(planner, work_to_measure(&m, by_link, blocks) + spans / SPANS_PER_WORK))
        return false;
    struct mp_measured_leg *known = mp_planner_alloc(planner, 1, sizeof *known);
    mp_arena_mark mark = mp_arena_here(planner->arena);
    if (!known || !measure(&m, leg->relay, by_link, out))
        return false;
    mp_arena_rewind(planner->arena, mark);
    planner->work += m.overlaps_inside / OVERLAPS_PER_WORK;
    planner->measuring_work += planner->work - work_before;
    *known = (struct mp_measured_leg){planner->measured_legs, *leg, by_link, *out};
    planner->measured_legs = known;
    return true;
}

/* The loads of an exchange, without listing its transfers: a sender carries its share, less what
 * receivers hold already. */
#include "plan/overlap.h"

/* What takes as long as one move of a search. */
enum {
    RANKS_PER_WORK = 2,
    SPANS_PER_WORK = 3,
    PAIRS_PER_WORK = 16,   /* of ranks on a node */
    OVERLAPS_PER_WORK = 4, /* between those */
    SETUP_WORK = 30,
};

typedef struct meter {
    mp_planner *planner;
    mp_dealing dealing;
    mp_overlaps overlaps;
    mp_wide *share;  /* by source tile */
    int64_t *sent;   /* by source tile and then sender; it saturates, and then stays */
    int64_t *lacked; /* by target position */
    int64_t overlaps_inside;
} meter;

/* A receiver on the node being looked at. */
typedef struct neighbour {
    uint64_t held; /* the key of its own source tile, which nobody sends it */
    int32_t tile, copy;
    int64_t lacked, received_inside;
} neighbour;

typedef struct link_loads {
    int64_t intra, inter; /* on the busiest link of each class */
} link_loads;

/* A leg's figures, kept because several candidates and the final count ask for the same. */
struct mp_measured_leg {
    const struct mp_measured_leg *next;
    mp_leg leg;
    bool by_link;
    mp_exchange_load load;
};

static int32_t rank_count(const meter *m, int end)
{
    return m->dealing.side[end].mesh->rank_count;
}

static int64_t *sent_by(const meter *m, int32_t tile)
{
    return m->sent + (size_t)tile * (size_t)m->dealing.senders;
}

/* The blocks of all ranks' tiles at the end that has more, and the spans that both ends' rows list.
 */
static void count_blocks(const meter *m, int64_t *blocks, int64_t *spans)
{
    const mp_shape *shape = &m->planner->shape;
    *blocks = mp_max(rank_count(m, MP_FROM), rank_count(m, MP_TO));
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

static bool deal_lines(meter *m)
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
static void excuse_senders(meter *m, int32_t tile, const mp_overlap *held, int32_t copy)
{
    int64_t *sent = sent_by(m, tile);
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

static bool find_lacks(meter *m)
{
    const mp_tiling *from = &m->overlaps.end[MP_FROM], *to = &m->overlaps.end[MP_TO];
    m->lacked = mp_planner_alloc(m->planner, (size_t)rank_count(m, MP_TO), sizeof *m->lacked);
    for (int32_t receiver = 0; m->lacked && receiver < rank_count(m, MP_TO); receiver++) {
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
        int32_t wanted = to->tile[receiver];
        m->lacked[receiver] = to->volume[wanted];
        if (holder < 0)
            continue;
        uint64_t key = from->key[from->tile[holder]];
        mp_overlap held;
        if (mp_may_overlap(&m->overlaps, key, wanted) &&
            mp_overlap_find(&m->overlaps, key, wanted, &held)) {
            m->lacked[receiver] -= held.volume;
            excuse_senders(m, from->tile[holder], &held, to->replica[receiver]);
        }
    }
    return m->lacked;
}

/* Lists those of the node's target positions that lack something; returns the end of the list. */
static neighbour *list_neighbours(const meter *m, int32_t node, neighbour *out)
{
    const mp_buckets *positions = &m->planner->nodes->of[MP_TO].positions;
    const mp_tiling *from = &m->overlaps.end[MP_FROM], *to = &m->overlaps.end[MP_TO];
    for (int32_t i = positions->starts[node]; i < positions->starts[node + 1]; i++) {
        int32_t position = positions->order[i];
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, position);
        *out = (neighbour){holder < 0 ? UINT64_MAX : from->key[from->tile[holder]],
                           to->tile[position], to->replica[position], m->lacked[position], 0};
        out += out->lacked > 0;
    }
    return out;
}

static int64_t dealt_part(const meter *m, const mp_overlap *overlap, int32_t copy, mp_stretch dealt)
{
    int32_t copies = m->dealing.copies;
    mp_wide next;
    if (m->dealing.senders == 1)
        return overlap->volume;
    int64_t earlier = mp_overlap_before(&m->overlaps, overlap, copies, copy, dealt.start, &next);
    if (earlier == overlap->volume || next >= dealt.stop)
        return 0;
    return mp_overlap_before(&m->overlaps, overlap, copies, copy, dealt.stop, &next) - earlier;
}

/* What a sender sends to its neighbours, which is added to what each of them receives inside. */
static int64_t send_inside(meter *m, int32_t tile, int32_t sender, neighbour *first, neighbour *end)
{
    uint64_t key = m->overlaps.end[MP_FROM].key[tile];
    mp_wide share = m->share[tile], start = share * (uint32_t)sender;
    mp_overlap overlap;
    int32_t found_for = -1; /* neighbours often want copies of one tile */
    bool overlaps = false;
    int64_t inside = 0;
    for (neighbour *receiver = first; receiver < end; receiver++) {
        if (!mp_may_overlap(&m->overlaps, key, receiver->tile) || receiver->held == key)
            continue;
        if (receiver->tile != found_for) {
            found_for = receiver->tile;
            overlaps = mp_overlap_find(&m->overlaps, key, found_for, &overlap);
            m->overlaps_inside++;
        }
        int64_t part =
            overlaps ? dealt_part(m, &overlap, receiver->copy, (mp_stretch){start, start + share})
                     : 0;
        receiver->received_inside += part;
        inside = mp_saturating_add(inside, part);
    }
    return inside;
}

static void note_load(link_loads *busiest, int64_t load, int64_t inside)
{
    busiest->intra = mp_max(busiest->intra, inside);
    busiest->inter = mp_max(busiest->inter, load - inside);
}

static void load_node(meter *m, const mp_buckets *senders, int32_t node, neighbour *first,
                      link_loads *busiest, mp_exchange_load *out)
{
    const mp_tiling *from = &m->overlaps.end[MP_FROM];
    neighbour *end = list_neighbours(m, node, first);
    for (int32_t i = senders->starts[node]; i < senders->starts[node + 1]; i++) {
        int32_t tile = from->tile[senders->order[i]], sender = from->replica[senders->order[i]];
        int64_t sent = sender < m->dealing.senders ? sent_by(m, tile)[sender] : 0;
        if (sent)
            note_load(busiest, sent, send_inside(m, tile, sender, first, end));
    }
    for (const neighbour *receiver = first; receiver < end; receiver++) {
        note_load(busiest, receiver->lacked, receiver->received_inside);
        out->intra_node += (uint64_t)receiver->received_inside;
        out->inter_node += (uint64_t)(receiver->lacked - receiver->received_inside);
    }
}

static bool part_by_links(meter *m, bool relay, mp_exchange_load *out)
{
    const mp_nodes *nodes = m->planner->nodes;
    neighbour *room = mp_planner_alloc(m->planner, (size_t)nodes->fullest, sizeof *room);
    if (!room)
        return false;
    link_loads busiest = {0, 0};
    if (nodes->count == 1) {
        busiest.intra = out->busiest;
        for (int32_t position = 0; position < rank_count(m, MP_TO); position++)
            out->intra_node += (uint64_t)m->lacked[position];
    }
    m->overlaps_inside = 0;
    for (int32_t node = 0; nodes->count > 1 && node < nodes->count; node++)
        load_node(m, &nodes->of[relay ? MP_TO : MP_FROM].positions, node, room, &busiest, out);
    m->planner->work += m->overlaps_inside / OVERLAPS_PER_WORK;
    out->time_ns = mp_link_time(m->planner, MP_STEP_EXCHANGE, busiest.intra, busiest.inter);
    return true;
}

static int64_t largest(const int64_t *loads, int64_t count)
{
    int64_t most = 0;
    for (int64_t i = 0; i < count; i++)
        most = mp_max(most, loads[i]);
    return most;
}

static bool measure(meter *m, bool relay, bool by_link, mp_exchange_load *out)
{
    if (!mp_overlaps_init(&m->overlaps, m->planner, &m->dealing) || !deal_lines(m) ||
        !find_lacks(m))
        return false;
    int64_t senders = (int64_t)m->overlaps.end[MP_FROM].count * m->dealing.senders;
    *out = (mp_exchange_load){.neediest = largest(m->lacked, rank_count(m, MP_TO))};
    out->busiest = mp_max(out->neediest, largest(m->sent, senders));
    return (!by_link || part_by_links(m, relay, out)) && !m->planner->out_of_memory;
}

static int64_t work_to_measure(const meter *m, bool by_link, int64_t blocks)
{
    int64_t ranks = mp_max(rank_count(m, MP_FROM), rank_count(m, MP_TO));
    int64_t work = SETUP_WORK + ranks / RANKS_PER_WORK;
    if (by_link && m->planner->nodes->count > 1)
        work += ranks * m->planner->nodes->fullest / PAIRS_PER_WORK;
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
    meter m;
    m.planner = planner;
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
    planner->measuring_work += planner->work - work_before;
    *known = (struct mp_measured_leg){planner->measured_legs, *leg, by_link, *out};
    planner->measured_legs = known;
    return true;
}

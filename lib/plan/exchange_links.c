/* What an exchange puts on each class of link: every pair of ranks on a node is looked at. */
#include "plan/meter.h"

/* Most tiles meet none on their node, and are never taken apart. */
typedef struct lazy_rows {
    bool known;
    mp_tile_rows rows;
} lazy_rows;

/* A receiver on the node being looked at. */
typedef struct neighbour {
    uint64_t held; /* the key of its own source tile, which nobody sends it */
    int32_t tile, copy;
    int64_t lacked, received_inside;
    lazy_rows rows;
} neighbour;

typedef struct link_loads {
    int64_t intra, inter; /* on the busiest link of each class */
} link_loads;

/* Lists those of the node's target positions that lack something; returns the end of the list. */
static neighbour *list_neighbours(const mp_meter *m, int32_t node, neighbour *out)
{
    const mp_buckets *positions = &m->planner->nodes->of[MP_TO].positions;
    const mp_tiling *from = &m->overlaps.end[MP_FROM], *to = &m->overlaps.end[MP_TO];
    for (int32_t i = positions->starts[node]; i < positions->starts[node + 1]; i++) {
        int32_t position = positions->order[i];
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, position);
        if (!m->lacked[position])
            continue;
        out->held = holder < 0 ? UINT64_MAX : from->key[from->tile[holder]];
        out->tile = to->tile[position];
        out->copy = to->replica[position];
        out->lacked = m->lacked[position];
        out->received_inside = 0;
        out->rows.known = false;
        out++;
    }
    return out;
}

static int64_t dealt_part(const mp_meter *m, const mp_overlap *overlap, int32_t copy,
                          mp_stretch dealt)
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

static const mp_tile_rows *rows_of(const mp_meter *m, int end, int32_t tile, lazy_rows *lazy)
{
    if (!lazy->known)
        mp_tile_rows_read(&m->overlaps, end, tile, &lazy->rows);
    lazy->known = true;
    return &lazy->rows;
}

/* What a sender sends to its neighbours, which is added to what each of them receives inside. */
static int64_t send_inside(mp_meter *m, int32_t tile, int32_t sender, neighbour *first,
                           neighbour *end)
{
    uint64_t key = m->overlaps.end[MP_FROM].key[tile];
    mp_wide share = m->share[tile], start = share * (uint32_t)sender;
    lazy_rows rows;
    rows.known = false;
    mp_overlap overlap;
    int32_t found_for = -1; /* neighbours often want copies of one tile */
    bool overlaps = false;
    int64_t inside = 0;
    for (neighbour *receiver = first; receiver < end; receiver++) {
        if (!mp_may_overlap(&m->overlaps, key, receiver->tile) || receiver->held == key)
            continue;
        if (receiver->tile != found_for) {
            found_for = receiver->tile;
            overlaps = mp_overlap_find(&m->overlaps, rows_of(m, MP_FROM, tile, &rows),
                                       rows_of(m, MP_TO, found_for, &receiver->rows), &overlap);
            m->overlaps_inside++;
        }
        int64_t part =
            overlaps ? dealt_part(m, &overlap, receiver->copy, (mp_stretch){start, start + share})
                     : 0;
        m->overlaps_inside += m->dealing.senders > 1;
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

static void load_node(mp_meter *m, const mp_buckets *senders, int32_t node, neighbour *first,
                      link_loads *busiest, mp_exchange_load *out)
{
    const mp_tiling *from = &m->overlaps.end[MP_FROM];
    neighbour *end = list_neighbours(m, node, first);
    for (int32_t i = senders->starts[node]; i < senders->starts[node + 1]; i++) {
        int32_t tile = from->tile[senders->order[i]], sender = from->replica[senders->order[i]];
        int64_t sent = sender < m->dealing.senders ? mp_meter_sent(m, tile)[sender] : 0;
        if (sent)
            note_load(busiest, sent, send_inside(m, tile, sender, first, end));
    }
    for (const neighbour *receiver = first; receiver < end; receiver++) {
        note_load(busiest, receiver->lacked, receiver->received_inside);
        out->intra_node += (uint64_t)receiver->received_inside;
        out->inter_node += (uint64_t)(receiver->lacked - receiver->received_inside);
    }
}

bool mp_meter_links(mp_meter *m, bool relay, mp_exchange_load *out)
{
    const mp_nodes *nodes = m->planner->nodes;
    neighbour *room = mp_planner_alloc(m->planner, (size_t)nodes->fullest, sizeof *room);
    if (!room)
        return false;
    link_loads busiest = {0, 0};
    if (nodes->count == 1) {
        busiest.intra = out->busiest;
        for (int32_t position = 0; position < mp_meter_ranks(m, MP_TO); position++)
            out->intra_node += (uint64_t)m->lacked[position];
    }
    for (int32_t node = 0; nodes->count > 1 && node < nodes->count; node++)
        load_node(m, &nodes->of[relay ? MP_TO : MP_FROM].positions, node, room, &busiest, out);
    out->time_ns = mp_link_time(m->planner, MP_STEP_EXCHANGE, busiest.intra, busiest.inter);
    return true;
}

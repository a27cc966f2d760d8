/* The loads of an exchange, without listing its transfers: a sender carries its share, less what
 * receivers hold already. */
#include "plan/exchange.h"

/* The spans of every tile along one dimension. */
typedef struct span_table {
    mp_radix radix; /* a position's index under it is its row */
    size_t width;
    mp_span *spans;
    int32_t *count;
    int64_t *extent;
} span_table;

typedef struct rank_load {
    int64_t tile;      /* elements */
    mp_wide total;     /* sent or received */
    mp_wide same_node; /* the part of that */
    mp_seat seat;
} rank_load;

typedef struct meter {
    mp_planner *planner;
    mp_dealing dealing;
    int ndim;
    span_table table[2][MP_MAX_DIMS];
    int32_t *row[2]; /* position x dimension */
    rank_load *load[2];
    mp_segment *scratch[MP_MAX_DIMS];
    int32_t position[2]; /* the pair being measured */
} meter;

static int64_t most_spans(mp_digits on_dim, int64_t extent)
{
    return mp_min(extent, mp_digits_pieces(on_dim) / mp_digits_volume(on_dim));
}

static bool within_block_limit(const meter *m)
{
    const mp_side *side = m->dealing.side;
    int64_t cells = mp_max(side[MP_FROM].mesh->rank_count, side[MP_TO].mesh->rank_count);
    for (int dim = 0; dim < m->ndim; dim++) {
        int64_t extent = m->planner->shape.extent[dim];
        cells = mp_saturating_mul(
            cells, mp_max(most_spans(mp_digits_on_dim(side[MP_FROM].digits, dim), extent),
                          most_spans(mp_digits_on_dim(side[MP_TO].digits, dim), extent)));
    }
    m->planner->work += mp_min(cells, MP_MAX_EXCHANGE_BLOCKS) * 6;
    return cells <= MP_MAX_EXCHANGE_BLOCKS;
}

static bool tabulate_spans(mp_planner *planner, mp_digits on_dim, int64_t extent, span_table *table)
{
    mp_digits_radix(on_dim, &table->radix);
    size_t rows = (size_t)mp_digits_volume(on_dim);
    table->width = (size_t)most_spans(on_dim, extent);
    table->spans = mp_planner_alloc(planner, rows * table->width, sizeof *table->spans);
    table->count = mp_planner_alloc(planner, rows, sizeof *table->count);
    table->extent = mp_planner_alloc(planner, rows, sizeof *table->extent);
    if (!table->extent)
        return false;
    mp_chunking chunking;
    mp_digits_chunking(on_dim, 0, &chunking);
    for (size_t row = 0; row < rows; row++) {
        mp_span *spans = table->spans + row * table->width;
        table->count[row] = (int32_t)mp_chunking_spans(&chunking, extent, spans);
        table->extent[row] = 0;
        for (int32_t i = 0; i < table->count[row]; i++)
            table->extent[row] += spans[i].stop - spans[i].start;
        for (int i = chunking.count - 1; i >= 0; i--) { /* count on to the next row */
            if (chunking.cut[i].kept == MP_KEEP_ALL)
                continue;
            if (++chunking.cut[i].kept < chunking.cut[i].parts)
                break;
            chunking.cut[i].kept = 0;
        }
    }
    return true;
}

static bool tabulate_side(meter *m, int end)
{
    const mp_side *side = &m->dealing.side[end];
    size_t ranks = (size_t)side->mesh->rank_count, ndim = (size_t)m->ndim;
    for (int dim = 0; dim < m->ndim; dim++)
        if (!tabulate_spans(m->planner, mp_digits_on_dim(side->digits, dim),
                            m->planner->shape.extent[dim], &m->table[end][dim]))
            return false;
    m->row[end] = mp_planner_alloc(m->planner, ranks * ndim, sizeof *m->row[end]);
    m->load[end] = mp_planner_alloc(m->planner, ranks, sizeof *m->load[end]);
    if (!m->load[end])
        return false;
    for (int32_t position = 0; position < side->mesh->rank_count; position++) {
        rank_load load = {.tile = 1, .seat = mp_seat_of(side, position)};
        for (size_t dim = 0; dim < ndim; dim++) {
            int32_t row = mp_radix_index(&m->table[end][dim].radix, position);
            m->row[end][(size_t)position * ndim + dim] = row;
            load.tile *= m->table[end][dim].extent[row];
        }
        load.total = (mp_wide)load.tile;
        if (end == MP_FROM) {
            mp_wide share = mp_dealing_share(&m->dealing, load.tile);
            mp_wide line = load.total * (uint32_t)m->dealing.copies;
            mp_wide start = share * (uint32_t)load.seat.replica;
            load.total = start >= line ? 0 : line - start < share ? line - start : share;
        }
        m->load[end][position] = load;
    }
    return true;
}

static size_t intersect(const meter *m, int dim, mp_segment *out)
{
    const mp_span *span[2], *end[2];
    int32_t row[2];
    for (int k = 0; k < 2; k++) {
        const span_table *table = &m->table[k][dim];
        row[k] = m->row[k][(ptrdiff_t)m->position[k] * m->ndim + dim];
        span[k] = table->spans + (size_t)row[k] * table->width;
        end[k] = span[k] + table->count[row[k]];
    }
    size_t count = 0;
    for (int64_t passed = 0; span[MP_FROM] < end[MP_FROM] && span[MP_TO] < end[MP_TO];) {
        int64_t start = mp_max(span[MP_FROM]->start, span[MP_TO]->start);
        int64_t stop = mp_min(span[MP_FROM]->stop, span[MP_TO]->stop);
        if (start < stop)
            out[count++] = (mp_segment){
                .length = stop - start,
                .offset = {passed + start - span[MP_FROM]->start},
                .source_extent = m->table[MP_FROM][dim].extent[row[MP_FROM]],
            };
        if (span[MP_FROM]->stop == stop) {
            passed += stop - span[MP_FROM]->start;
            span[MP_FROM]++;
        } else {
            span[MP_TO]++;
        }
    }
    return count;
}

static void visit_shared_cells(meter *m, int32_t sender, int32_t receiver, mp_cell_visitor *visit)
{
    if (m->load[MP_FROM][sender].seat.lane != m->load[MP_TO][receiver].seat.lane)
        return;
    mp_segments segments[MP_MAX_DIMS];
    m->position[MP_FROM] = sender;
    m->position[MP_TO] = receiver;
    for (int dim = 0; dim < m->ndim; dim++) {
        segments[dim] = (mp_segments){m->scratch[dim], intersect(m, dim, m->scratch[dim])};
        if (segments[dim].count == 0)
            return;
    }
    mp_visit_cells(segments, m->ndim, visit, m);
}

static void excuse_held_cell(void *context, const mp_cell *cell)
{
    meter *m = context;
    rank_load *receiver = &m->load[MP_TO][m->position[MP_TO]];
    mp_stretch stretch = mp_cell_stretch(&m->dealing, cell, receiver->seat.replica);
    mp_wide share = mp_dealing_share(&m->dealing, cell->source_volume);
    mp_seat sender = m->load[MP_FROM][m->position[MP_FROM]].seat;
    receiver->total -= (mp_wide)cell->volume;
    for (sender.replica = (int32_t)(stretch.start / share);
         share * (uint32_t)sender.replica < stretch.stop; sender.replica++) {
        mp_span part = mp_stretch_part(stretch, share, sender.replica);
        m->load[MP_FROM][mp_seat_position(&m->dealing.side[MP_FROM], sender)].total -=
            (mp_wide)(part.stop - part.start);
    }
}

static void count_same_node_cell(void *context, const mp_cell *cell)
{
    meter *m = context;
    rank_load *sender = &m->load[MP_FROM][m->position[MP_FROM]];
    rank_load *receiver = &m->load[MP_TO][m->position[MP_TO]];
    mp_span part =
        mp_stretch_part(mp_cell_stretch(&m->dealing, cell, receiver->seat.replica),
                        mp_dealing_share(&m->dealing, cell->source_volume), sender->seat.replica);
    sender->same_node += (mp_wide)(part.stop - part.start);
    receiver->same_node += (mp_wide)(part.stop - part.start);
}

static bool holds_tile_of(const meter *m, int32_t holder, int32_t sender)
{
    const rank_load *load = m->load[MP_FROM];
    return holder >= 0 && load[holder].seat.tile == load[sender].seat.tile &&
           load[holder].seat.lane == load[sender].seat.lane;
}

static bool count_same_node(meter *m)
{
    const mp_topology *topology = &m->planner->problem->options.topology;
    const mp_mesh *from = m->dealing.side[MP_FROM].mesh, *to = m->dealing.side[MP_TO].mesh;
    const mp_ids *nodes = mp_nodes_by_position(m->planner, from);
    int32_t *next = mp_planner_alloc(m->planner, (size_t)from->rank_count, sizeof *next);
    if (!next)
        return false;
    for (int32_t position = 0; position < from->rank_count; position++) {
        int32_t first = mp_ids_find(nodes, mp_ids_values(nodes)[position]);
        next[position] = first == position ? -1 : next[first];
        if (first != position)
            next[first] = position;
    }
    for (int32_t receiver = 0; receiver < to->rank_count; receiver++) {
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
        int32_t sender = mp_ids_find(nodes, mp_topology_node(topology, mp_mesh_rank(to, receiver)));
        for (; sender >= 0; sender = next[sender])
            if (!holds_tile_of(m, holder, sender))
                visit_shared_cells(m, sender, receiver, count_same_node_cell);
    }
    m->planner->work += 4 * (int64_t)to->rank_count;
    return true;
}

static void sum_up(const meter *m, bool by_link, mp_exchange_load *out)
{
    int64_t busiest[2] = {0, 0}, intra = 0, inter = 0;
    *out = (mp_exchange_load){0};
    for (int end = MP_FROM; end <= MP_TO; end++) {
        const rank_load *load = m->load[end], *past = load + m->dealing.side[end].mesh->rank_count;
        for (; load < past; load++) {
            mp_wide same_node = m->planner->one_node ? load->total : load->same_node;
            busiest[end] = mp_max(busiest[end], mp_saturate(load->total));
            intra = mp_max(intra, mp_saturate(same_node));
            inter = mp_max(inter, mp_saturate(load->total - same_node));
            out->intra_node += end == MP_TO ? same_node : 0;
            out->inter_node += end == MP_TO ? load->total - same_node : 0;
        }
    }
    out->neediest = busiest[MP_TO];
    out->busiest = mp_max(busiest[MP_FROM], busiest[MP_TO]);
    if (by_link)
        out->time_ns =
            mp_link_time(&m->planner->problem->options.topology, m->planner->problem->item_bytes,
                         MP_STEP_EXCHANGE, intra, inter, 1, 1);
}

static bool measure(meter *m, bool by_link, mp_exchange_load *out)
{
    if (!tabulate_side(m, MP_FROM) || !tabulate_side(m, MP_TO))
        return false;
    for (int dim = 0; dim < m->ndim; dim++) {
        size_t most = m->table[MP_FROM][dim].width + m->table[MP_TO][dim].width;
        if (!(m->scratch[dim] = mp_planner_alloc(m->planner, most, sizeof *m->scratch[dim])))
            return false;
    }
    for (int32_t receiver = 0; receiver < m->dealing.side[MP_TO].mesh->rank_count; receiver++) {
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
        if (holder >= 0)
            visit_shared_cells(m, holder, receiver, excuse_held_cell);
    }
    if (by_link && !m->planner->one_node && !count_same_node(m))
        return false;
    sum_up(m, by_link, out);
    return true;
}

bool mp_exchange_measure(mp_planner *planner, const mp_leg *leg, bool by_link,
                         mp_exchange_load *out)
{
    meter m;
    m.planner = planner;
    m.ndim = planner->shape.ndim;
    mp_dealing_init(&m.dealing, planner->problem, leg);
    if (!within_block_limit(&m)) {
        planner->too_many_blocks = true;
        return false;
    }
    mp_arena_mark mark = mp_arena_here(planner->arena);
    bool measured = measure(&m, by_link, out);
    mp_arena_rewind(planner->arena, mark);
    return measured;
}

/* The loads of an exchange, without listing its transfers: a sender carries its share, less what
 * receivers hold already. */
#include "plan/exchange.h"

#include <string.h>

/* The spans of every tile along one dimension. */
typedef struct span_table {
    const int32_t *row; /* by position */
    size_t width;
    mp_span *spans, *hull;
    int32_t *count;
    int64_t *extent;
} span_table;

/* One end of the exchange. The arrays go by position. */
typedef struct end_table {
    span_table dim[MP_MAX_DIMS];
    const int32_t *tile, *replica, *lane;
    int64_t *load;      /* sent or received; it saturates, and then stays */
    int64_t *same_node; /* the part of that inside the node, or NULL */
} end_table;

typedef struct meter {
    mp_planner *planner;
    mp_dealing dealing;
    int ndim;
    bool blocked;
    end_table end[2];
    mp_segment *scratch[MP_MAX_DIMS];
    int32_t position[2]; /* the pair being measured */
} meter;

/* A leg's figures, kept because several candidates and the final count ask for the same. */
struct mp_measured_leg {
    const struct mp_measured_leg *next;
    mp_leg leg;
    mp_exchange_load load;
};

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
    m->planner->work += mp_min(cells, MP_MAX_EXCHANGE_BLOCKS) * 3;
    return cells <= MP_MAX_EXCHANGE_BLOCKS;
}

static bool tabulate_spans(mp_planner *planner, const mp_side *side, int dim, span_table *table)
{
    mp_digits on_dim = mp_digits_on_dim(side->digits, dim);
    int64_t extent = planner->shape.extent[dim];
    mp_radix radix;
    mp_digits_radix(on_dim, &radix);
    table->row = mp_planner_indices(planner, &radix, side->mesh);
    size_t rows = (size_t)mp_digits_volume(on_dim);
    table->width = (size_t)most_spans(on_dim, extent);
    table->spans = mp_planner_alloc(planner, rows * table->width, sizeof *table->spans);
    table->hull = mp_planner_alloc(planner, rows, sizeof *table->hull);
    table->count = mp_planner_alloc(planner, rows, sizeof *table->count);
    table->extent = mp_planner_alloc(planner, rows, sizeof *table->extent);
    if (!table->extent)
        return false;
    mp_chunking chunking;
    mp_digits_chunking(on_dim, 0, &chunking);
    for (size_t row = 0; row < rows; row++) {
        mp_span *spans = table->spans + row * table->width;
        table->count[row] = (int32_t)mp_chunking_spans(&chunking, extent, spans);
        table->hull[row] = table->count[row]
                               ? (mp_span){spans[0].start, spans[table->count[row] - 1].stop}
                               : (mp_span){0, 0};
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

static bool tabulate_end(meter *m, int end)
{
    const mp_side *side = &m->dealing.side[end];
    end_table *table = &m->end[end];
    int32_t ranks = side->mesh->rank_count;
    mp_radix tiles;
    mp_digits_radix(side->digits, &tiles);
    table->tile = mp_planner_indices(m->planner, &tiles, side->mesh);
    table->replica = mp_planner_indices(m->planner, &side->replicas, side->mesh);
    table->lane = mp_planner_indices(m->planner, &side->lanes, side->mesh);
    table->same_node = NULL;
    int64_t *load = table->load = mp_planner_alloc(m->planner, (size_t)ranks, sizeof *load);
    if (!load)
        return false;
    for (int32_t position = 0; position < ranks; position++)
        load[position] = 1;
    for (int dim = 0; dim < m->ndim; dim++) {
        span_table *spans = &table->dim[dim];
        if (!tabulate_spans(m->planner, side, dim, spans))
            return false;
        for (int32_t position = 0; position < ranks; position++)
            load[position] *= spans->extent[spans->row[position]];
    }
    for (int32_t position = 0; end == MP_FROM && position < ranks; position++) {
        mp_wide share = mp_dealing_share(&m->dealing, load[position]);
        mp_wide line = (mp_wide)load[position] * (uint32_t)m->dealing.copies;
        mp_wide start = share * (uint32_t)table->replica[position];
        load[position] =
            start >= line ? 0 : mp_saturate(line - start < share ? line - start : share);
    }
    return true;
}

static size_t intersect(const meter *m, int dim, mp_segment *out)
{
    const mp_span *span[2], *end[2];
    int32_t row[2];
    for (int k = 0; k < 2; k++) {
        const span_table *table = &m->end[k].dim[dim];
        row[k] = table->row[m->position[k]];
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
                .source_extent = m->end[MP_FROM].dim[dim].extent[row[MP_FROM]],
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

/* Where the two tiles' hulls overlap. Without blocks that is their one shared cell. */
static bool intersect_hulls(const meter *m, int32_t sender, int32_t receiver, mp_cell *cell)
{
    cell->volume = cell->source_volume = 1;
    cell->offset = 0;
    for (int dim = 0; dim < m->ndim; dim++) {
        const span_table *from = &m->end[MP_FROM].dim[dim], *to = &m->end[MP_TO].dim[dim];
        mp_span held = from->hull[from->row[sender]], wanted = to->hull[to->row[receiver]];
        int64_t start = mp_max(held.start, wanted.start), stop = mp_min(held.stop, wanted.stop);
        if (start >= stop)
            return false;
        cell->offset =
            cell->offset * (held.stop - held.start) + cell->volume * (start - held.start);
        cell->volume *= stop - start;
        cell->source_volume *= held.stop - held.start;
    }
    return true;
}

static void visit_shared_cells(meter *m, int32_t sender, int32_t receiver, mp_cell_visitor *visit)
{
    mp_cell only;
    if (m->end[MP_FROM].lane[sender] != m->end[MP_TO].lane[receiver] ||
        !intersect_hulls(m, sender, receiver, &only))
        return;
    m->position[MP_FROM] = sender;
    m->position[MP_TO] = receiver;
    if (!m->blocked) {
        visit(m, &only);
        return;
    }
    mp_segments segments[MP_MAX_DIMS];
    for (int dim = 0; dim < m->ndim; dim++)
        segments[dim] = (mp_segments){m->scratch[dim], intersect(m, dim, m->scratch[dim])};
    mp_visit_cells(segments, m->ndim, visit, m);
}

static mp_stretch stretch_for_receiver(const meter *m, const mp_cell *cell)
{
    return mp_cell_stretch(&m->dealing, cell, m->end[MP_TO].replica[m->position[MP_TO]]);
}

static void excuse_held_cell(void *context, const mp_cell *cell)
{
    meter *m = context;
    const mp_side *from = &m->dealing.side[MP_FROM];
    mp_stretch stretch = stretch_for_receiver(m, cell);
    mp_wide share = mp_dealing_share(&m->dealing, cell->source_volume);
    int32_t holder = m->position[MP_FROM];
    int32_t first = holder - mp_radix_offset(&from->replicas, m->end[MP_FROM].replica[holder]);
    m->end[MP_TO].load[m->position[MP_TO]] -= cell->volume;
    for (int32_t sender = (int32_t)(stretch.start / share); share * (uint32_t)sender < stretch.stop;
         sender++) {
        mp_span part = mp_stretch_part(stretch, share, sender);
        int64_t *load = &m->end[MP_FROM].load[first + mp_radix_offset(&from->replicas, sender)];
        *load -= *load < INT64_MAX ? part.stop - part.start : 0;
    }
}

static void count_same_node_cell(void *context, const mp_cell *cell)
{
    meter *m = context;
    mp_span part = mp_stretch_part(stretch_for_receiver(m, cell),
                                   mp_dealing_share(&m->dealing, cell->source_volume),
                                   m->end[MP_FROM].replica[m->position[MP_FROM]]);
    for (int end = MP_FROM; end <= MP_TO; end++) {
        int64_t *sum = &m->end[end].same_node[m->position[end]];
        *sum = mp_saturating_add(*sum, part.stop - part.start);
    }
}

static bool holds_tile_of(const meter *m, int32_t holder, int32_t sender)
{
    const end_table *from = &m->end[MP_FROM];
    return holder >= 0 && from->tile[holder] == from->tile[sender] &&
           from->lane[holder] == from->lane[sender];
}

static bool count_same_node(meter *m, bool relay)
{
    const mp_node_map *senders = &m->planner->nodes[relay ? MP_TO : MP_FROM];
    const mp_node_map *receivers = &m->planner->nodes[MP_TO];
    int32_t from = m->dealing.side[MP_FROM].mesh->rank_count,
            to = m->dealing.side[MP_TO].mesh->rank_count;
    size_t ranks = (size_t)from + (size_t)to;
    int64_t *sums = mp_planner_alloc(m->planner, ranks, sizeof *sums);
    if (!sums)
        return false;
    m->end[MP_FROM].same_node = memset(sums, 0, ranks * sizeof *sums);
    m->end[MP_TO].same_node = sums + from;
    /* Node by node, so that its senders stay in the cache however the ranks are listed. */
    for (int32_t leader = 0; leader < to; leader++) {
        if (receivers->first[leader] != leader)
            continue;
        int32_t first_sender = mp_ids_find(senders->node, mp_ids_values(receivers->node)[leader]);
        for (int32_t receiver = leader; receiver >= 0; receiver = receivers->next[receiver]) {
            int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
            for (int32_t sender = first_sender; sender >= 0; sender = senders->next[sender])
                if (!holds_tile_of(m, holder, sender))
                    visit_shared_cells(m, sender, receiver, count_same_node_cell);
        }
    }
    m->planner->work += (int64_t)to * senders->fullest / 2;
    return true;
}

static void sum_up(const meter *m, bool by_link, mp_exchange_load *out)
{
    int64_t busiest[2] = {0, 0}, intra = 0, inter = 0;
    *out = (mp_exchange_load){0};
    for (int end = MP_FROM; end <= MP_TO; end++) {
        const end_table *table = &m->end[end];
        for (int32_t position = 0; position < m->dealing.side[end].mesh->rank_count; position++) {
            int64_t load = table->load[position];
            int64_t same_node = table->same_node ? table->same_node[position] : load;
            busiest[end] = mp_max(busiest[end], load);
            intra = mp_max(intra, same_node);
            inter = mp_max(inter, load - same_node);
            out->intra_node += end == MP_TO ? (uint64_t)same_node : 0;
            out->inter_node += end == MP_TO ? (uint64_t)(load - same_node) : 0;
        }
    }
    out->neediest = busiest[MP_TO];
    out->busiest = mp_max(busiest[MP_FROM], busiest[MP_TO]);
    if (by_link)
        out->time_ns = mp_link_time(m->planner, MP_STEP_EXCHANGE, intra, inter);
}

static bool measure(meter *m, bool relay, bool by_link, mp_exchange_load *out)
{
    if (!tabulate_end(m, MP_FROM) || !tabulate_end(m, MP_TO))
        return false;
    for (int dim = 0; dim < m->ndim; dim++) {
        size_t most = m->end[MP_FROM].dim[dim].width + m->end[MP_TO].dim[dim].width;
        if (!(m->scratch[dim] = mp_planner_alloc(m->planner, most, sizeof *m->scratch[dim])))
            return false;
    }
    for (int32_t receiver = 0; receiver < m->dealing.side[MP_TO].mesh->rank_count; receiver++) {
        int32_t holder = mp_position_across(&m->dealing, MP_FROM, receiver);
        if (holder >= 0)
            visit_shared_cells(m, holder, receiver, excuse_held_cell);
    }
    if (by_link && !m->planner->one_node && !count_same_node(m, relay))
        return false;
    sum_up(m, by_link, out);
    return true;
}

bool mp_exchange_measure(mp_planner *planner, const mp_leg *leg, bool by_link,
                         mp_exchange_load *out)
{
    for (const struct mp_measured_leg *known = planner->measured_legs; known; known = known->next) {
        *out = known->load;
        if (known->leg.relay == leg->relay && mp_digits_equal(known->leg.before, leg->before) &&
            mp_digits_equal(known->leg.after, leg->after))
            return true;
    }
    meter m;
    m.planner = planner;
    m.blocked = mp_digits_any_blocked(leg->before) || mp_digits_any_blocked(leg->after);
    m.ndim = planner->shape.ndim;
    mp_dealing_init(&m.dealing, planner->problem, leg);
    if (!within_block_limit(&m)) {
        planner->too_many_blocks = true;
        return false;
    }
    struct mp_measured_leg *known = mp_planner_alloc(planner, 1, sizeof *known);
    mp_arena_mark mark = mp_arena_here(planner->arena);
    if (!known || !measure(&m, leg->relay, by_link, out))
        return false;
    mp_arena_rewind(planner->arena, mark);
    if (by_link == planner->timed) {
        *known = (struct mp_measured_leg){planner->measured_legs, *leg, *out};
        planner->measured_legs = known;
    }
    return true;
}

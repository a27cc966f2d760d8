/* The exact bytes that a plan puts on each class of link, with every piece sent straight to the
 * member that needs it, and an all-reduce as a reduce-scatter and an all-gather. */
#include "plan/exchange.h"

typedef struct tally {
    mp_wide intra, inter; /* elements */
} tally;

/* In a collective, member a sends member b gives(a) * takes(b) elements. */
typedef struct dealings {
    mp_wide gives, takes;
} dealings;

/* Multiplies each position's entry by its local extent. */
static bool scale_by_extents(mp_planner *planner, mp_digits on_dim, int64_t extent,
                             int64_t *product)
{
    mp_radix tiles;
    mp_digits_radix(on_dim, &tiles);
    const int32_t *tile = mp_planner_indices(planner, &tiles, planner->mesh);
    int64_t *local = mp_planner_alloc(planner, (size_t)mp_radix_volume(&tiles), sizeof *local);
    if (!local)
        return false;
    mp_digits_tile_extents(on_dim, extent, local);
    for (int32_t position = 0; position < planner->mesh->rank_count; position++)
        product[position] *= local[tile[position]];
    return true;
}

/* Each position's extents on the dimensions that the leg splits, as it leaves them, and on the
 * others, as it finds them. */
static bool measure_buffers(mp_planner *planner, const mp_leg *leg, uint32_t split, int64_t *gives,
                            int64_t *takes)
{
    mp_digits cut[MP_MAX_DIMS];
    int64_t common[2] = {1, 1}; /* to every rank: the even dimensions */
    uint32_t uneven = 0;
    for (int dim = 0; dim < planner->shape.ndim; dim++) {
        cut[dim] = mp_digits_on_dim(split >> dim & 1 ? leg->after : leg->before, dim);
        if (planner->shape.extent[dim] % mp_digits_pieces(cut[dim]))
            uneven |= 1U << dim;
        else
            common[split >> dim & 1] *= planner->shape.extent[dim] / mp_digits_volume(cut[dim]);
    }
    for (int32_t position = 0; position < planner->mesh->rank_count; position++) {
        gives[position] = common[0];
        takes[position] = common[1];
    }
    for (int dim = 0; dim < planner->shape.ndim; dim++)
        if (uneven >> dim & 1 && !scale_by_extents(planner, cut[dim], planner->shape.extent[dim],
                                                   split >> dim & 1 ? takes : gives))
            return false;
    return true;
}

/* Adds a member to those met so far, and returns what it trades with them, both ways. */
static mp_wide meet(dealings *met, uint64_t gives, uint64_t takes)
{
    mp_wide traded = met->takes * gives + met->gives * takes;
    met->gives += gives;
    met->takes += takes;
    return traded;
}

static void tally_collective(mp_planner *planner, const mp_leg *leg, const int32_t *node_of,
                             tally *sum)
{
    size_t ranks = (size_t)planner->mesh->rank_count;
    uint32_t split, concatenated;
    mp_leg_dims(leg, &split, &concatenated);
    int32_t *position = mp_planner_alloc(planner, ranks, sizeof *position);
    int64_t *gives = mp_planner_alloc(planner, 2 * ranks, sizeof *gives);
    dealings *on_node = mp_planner_alloc(planner, ranks, sizeof *on_node);
    /* These send each member an equal part of the whole buffer, an all-reduce twice. */
    uint32_t parts = leg->op == MP_STEP_ALL_REDUCE || split & concatenated
                         ? (uint32_t)mp_digits_volume(leg->group)
                         : 1;
    uint32_t passes = leg->op == MP_STEP_ALL_REDUCE ? 2 : 1;
    if (!on_node || !measure_buffers(planner, leg, parts > 1 ? 0 : split, gives, gives + ranks))
        return;
    mp_radix members, all;
    mp_digits_radix(leg->group, &members);
    mp_radix_complement(&members, planner->mesh->rank_count, &all);
    mp_radix_append(&all, &members);
    mp_radix_expand(&all, 0, position);

    mp_wide total = 0, intra = 0;
    uint32_t size = (uint32_t)mp_radix_volume(&members);
    for (const int32_t *group = position; group < position + ranks; group += size) {
        dealings in_group = {0, 0};
        for (uint32_t member = 0; member < size; member++)
            on_node[node_of[group[member]]] = in_group;
        for (uint32_t member = 0; member < size; member++) {
            uint64_t given = (uint64_t)gives[group[member]],
                     taken = (uint64_t)gives[ranks + (size_t)group[member]];
            total += meet(&in_group, given, taken);
            intra += meet(&on_node[node_of[group[member]]], given, taken);
        }
    }
    sum->intra += intra * passes / parts;
    sum->inter += (total - intra) * passes / parts;
}

static void tally_permute(mp_planner *planner, const mp_route *route, const int32_t *node_of,
                          tally *sum)
{
    mp_dealing dealing;
    mp_dealing_init(&dealing, planner->problem, &route->leg);
    size_t ranks = (size_t)planner->mesh->rank_count;
    int32_t *position = mp_planner_alloc(planner, 2 * ranks, sizeof *position);
    if (!position)
        return;
    for (int end = MP_FROM; end <= MP_TO; end++) {
        mp_radix order;
        mp_permute_order(&dealing.side[end], &order);
        mp_radix_expand(&order, 0, position + (size_t)end * ranks);
    }
    for (const int32_t *from = position, *to = position + ranks; from < position + ranks;
         from++, to++)
        if (*from != *to)
            *(node_of[*from] == node_of[*to] ? &sum->intra : &sum->inter) += (mp_wide)route->tile;
}

void mp_count_link_bytes(mp_planner *planner, const mp_route *route, mp_cost *out)
{
    const int32_t *node_of = planner->nodes[MP_FROM].first;
    tally sum = {0, 0};
    for (; route->earlier; route = route->earlier) {
        mp_step_op op = route->leg.op;
        mp_exchange_load load;
        if (op == MP_STEP_EXCHANGE && mp_exchange_measure(planner, &route->leg, true, &load))
            sum = (tally){sum.intra + load.intra_node, sum.inter + load.inter_node};
        mp_arena_mark mark = mp_arena_here(planner->arena);
        if (op == MP_STEP_PERMUTE)
            tally_permute(planner, route, node_of, &sum);
        else if (op != MP_STEP_EXCHANGE && op != MP_STEP_SLICE)
            tally_collective(planner, &route->leg, node_of, &sum);
        mp_arena_rewind(planner->arena, mark);
    }
    out->intra_node_bytes = mp_saturate(sum.intra * (uint32_t)planner->problem->item_bytes);
    out->inter_node_bytes = mp_saturate(sum.inter * (uint32_t)planner->problem->item_bytes);
}

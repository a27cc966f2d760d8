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

const mp_ids *mp_nodes_by_position(mp_planner *planner, const mp_mesh *mesh)
{
    int32_t *nodes = mp_planner_alloc(planner, (size_t)mesh->rank_count, sizeof *nodes);
    if (!nodes)
        return NULL;
    for (int32_t position = 0; position < mesh->rank_count; position++)
        nodes[position] =
            mp_topology_node(&planner->problem->options.topology, mp_mesh_rank(mesh, position));
    const mp_ids *ids = NULL;
    planner->out_of_memory =
        mp_ids_build(planner->arena, "", nodes, (size_t)mesh->rank_count, &ids, NULL) != MP_OK;
    return ids;
}

/* Over an even route, or in an all-reduce, these are to be divided by the group's size. */
static dealings dealings_at(const mp_planner *planner, const mp_route *route, int32_t position)
{
    const mp_leg *leg = &route->leg;
    uint32_t members = (uint32_t)mp_digits_volume(leg->group), split, concatenated;
    uint32_t scale = leg->op == MP_STEP_ALL_REDUCE   ? 2
                     : leg->op == MP_STEP_ALL_GATHER ? members
                                                     : 1;
    if (!route->uneven_dims && !route->earlier->uneven_dims)
        return (dealings){(mp_wide)route->earlier->tile * scale, 1};
    int64_t in[MP_MAX_DIMS], out[MP_MAX_DIMS];
    mp_leg_dims(leg, &split, &concatenated);
    mp_digits_local_shape(leg->before, &planner->shape, position, in);
    mp_digits_local_shape(leg->after, &planner->shape, position, out);
    dealings own = {leg->op == MP_STEP_ALL_REDUCE ? 2 : members, 1};
    for (int dim = 0; dim < planner->shape.ndim; dim++) {
        if (split >> dim & 1)
            own.takes *= (uint64_t)out[dim];
        else
            own.gives *= (uint64_t)in[dim];
    }
    return own;
}

/* Adds a member to those met so far, and returns what it trades with them, both ways. */
static mp_wide meet(dealings *met, dealings member)
{
    mp_wide traded = member.gives * met->takes + met->gives * member.takes;
    met->gives += member.gives;
    met->takes += member.takes;
    return traded;
}

static void tally_collective(mp_planner *planner, const mp_route *route, const int32_t *node_of,
                             tally *sum)
{
    size_t ranks = (size_t)planner->mesh->rank_count;
    int32_t *position = mp_planner_alloc(planner, ranks, sizeof *position);
    dealings *on_node = mp_planner_alloc(planner, ranks, sizeof *on_node);
    if (!on_node)
        return;
    mp_radix members, all;
    mp_digits_radix(route->leg.group, &members);
    mp_radix_complement(&members, planner->mesh->rank_count, &all);
    for (int i = 0; i < members.count; i++)
        mp_radix_push(&all, members.size[i], members.stride[i]);
    mp_radix_expand(&all, 0, position);

    mp_wide total = 0, intra = 0;
    uint32_t size = (uint32_t)mp_radix_volume(&members);
    for (const int32_t *group = position; group < position + ranks; group += size) {
        dealings in_group = {0, 0};
        for (uint32_t member = 0; member < size; member++)
            on_node[node_of[group[member]]] = in_group;
        for (uint32_t member = 0; member < size; member++) {
            dealings own = dealings_at(planner, route, group[member]);
            total += meet(&in_group, own);
            intra += meet(&on_node[node_of[group[member]]], own);
        }
    }
    sum->intra += intra / size;
    sum->inter += (total - intra) / size;
}

static void tally_permute(const mp_planner *planner, const mp_route *route, const int32_t *node_of,
                          tally *sum)
{
    mp_dealing dealing;
    mp_dealing_init(&dealing, planner->problem, &route->leg);
    for (int32_t from = 0; from < planner->mesh->rank_count; from++) {
        int32_t to = mp_permute_partner(&dealing, MP_TO, from);
        if (to != from)
            *(node_of[from] == node_of[to] ? &sum->intra : &sum->inter) += (mp_wide)route->tile;
    }
}

void mp_count_link_bytes(mp_planner *planner, const mp_route *route, mp_cost *out)
{
    mp_arena_mark start = mp_arena_here(planner->arena);
    const mp_ids *nodes = mp_nodes_by_position(planner, planner->mesh);
    int32_t *node_of =
        mp_planner_alloc(planner, (size_t)planner->mesh->rank_count, sizeof *node_of);
    if (!node_of)
        return;
    for (int32_t position = 0; position < planner->mesh->rank_count; position++)
        node_of[position] = mp_ids_find(nodes, mp_ids_values(nodes)[position]);

    tally sum = {0, 0};
    for (; route->earlier; route = route->earlier) {
        mp_arena_mark mark = mp_arena_here(planner->arena);
        mp_exchange_load load;
        if (route->leg.op == MP_STEP_PERMUTE)
            tally_permute(planner, route, node_of, &sum);
        else if (route->leg.op != MP_STEP_EXCHANGE && route->leg.op != MP_STEP_SLICE)
            tally_collective(planner, route, node_of, &sum);
        else if (route->leg.op == MP_STEP_EXCHANGE &&
                 mp_exchange_measure(planner, &route->leg, true, &load))
            sum = (tally){sum.intra + load.intra_node, sum.inter + load.inter_node};
        mp_arena_rewind(planner->arena, mark);
    }
    out->intra_node_bytes = mp_saturate(sum.intra * (uint32_t)planner->problem->item_bytes);
    out->inter_node_bytes = mp_saturate(sum.inter * (uint32_t)planner->problem->item_bytes);
    mp_arena_rewind(planner->arena, start);
}

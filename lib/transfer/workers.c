/* Lists the ranks that take part, in order of node and rank. */
#include "transfer/builder.h"

#include <stdlib.h>

static int compare_workers(const void *left, const void *right)
{
    const mp_worker *a = left, *b = right;
    return a->node != b->node ? mp_compare(a->node, b->node) : mp_compare(a->rank, b->rank);
}

static mp_worker worker_of(const mp_builder *b, int32_t rank)
{
    return (mp_worker){mp_topology_node(&b->problem->topology, rank), rank};
}

int32_t mp_find_worker(const mp_builder *b, int32_t rank)
{
    const mp_worker *workers = b->tables.workers.at, sought = worker_of(b, rank);
    const mp_worker *found =
        bsearch(&sought, workers, (size_t)b->tables.workers.count, sizeof sought, compare_workers);
    return (int32_t)(found - workers);
}

static mp_status gather_workers(mp_builder *b)
{
    const mp_transfer_problem *problem = b->problem;
    for (int32_t m = 0; m < problem->meshes.count; m++) {
        const mp_mesh *mesh = problem->meshes.at[m];
        MP_TRY(mp_builder_spend(b, MP_STEPS_PER_WORKER * mesh->rank_count));
        for (int32_t position = 0; position < mesh->rank_count; position++)
            MP_PUSH(b->arena, b->tables.workers, b->err,
                    worker_of(b, mp_mesh_rank(mesh, position)));
    }
    for (int32_t f = 0; f < problem->forms.count; f++) {
        const mp_form *form = &problem->forms.at[f];
        for (const mp_side *side = form->side; side < form->side + MP_SIDES; side++)
            for (int32_t i = 0; i < side->piece_count; i++)
                MP_PUSH(b->arena, b->tables.workers, b->err,
                        worker_of(b, (int32_t)mp_side_piece(side, form->ndim, i)[0]));
    }
    return MP_OK;
}

mp_status mp_list_workers(mp_builder *b)
{
    MP_RESERVE(b->arena, b->tables.workers, 0, b->err);
    MP_TRY(gather_workers(b));
    mp_worker *workers = b->tables.workers.at;
    int32_t count = 0;
    qsort(workers, (size_t)b->tables.workers.count, sizeof *workers, compare_workers);
    for (int32_t i = 0; i < b->tables.workers.count; i++)
        if (!count || workers[i].rank != workers[count - 1].rank)
            workers[count++] = workers[i];
    b->tables.workers.count = count;

    MP_ALLOC(b->arena, b->node_of, count, b->err);
    for (int32_t first = 0, end = 0; first < count;) {
        while (end < count && workers[end].node == workers[first].node)
            end++;
        for (mp_range node = {first, end - first}; first < end; first++)
            b->node_of[first] = node;
    }
    return MP_OK;
}

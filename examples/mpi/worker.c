/* A training worker in miniature. Eight of these ask meshpland for the plans of a Llama's layout
 * changes, run them with MPI, and compare every element with the unsharded tensor.
 *
 *     meshpland &
 *     mpirun -n 8 mpi_worker
 *
 * A real worker needs only the two calls in redistribute(). */
#include "worker.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct change {
    const char *title, *mesh, *from, *to;
    size_t ndim;
    int64_t shape[4];
} change;

/* From tests/cases/llm.jsonl, with meshes cut to 8 ranks and tiles to a few MiB. */
static const change changes[] = {
    {"FSDP gathers a weight", "dp=8", "dp,None", "None,None", 2, {3584, 1024}},
    {"FSDP scatters a gradient", "dp=8", "None,None;dp:sum", "dp,None", 2, {3584, 1024}},
    {"Tensor parallelism sums a layer's output",
     "dp=2,tp=4",
     "dp,None,None;tp:sum",
     "dp,None,None",
     3,
     {4, 1024, 1024}},
    {"Ulysses trades sequence for heads",
     "dp=2,cp=4",
     "dp,cp,None,None",
     "dp,None,cp,None",
     4,
     {2, 2048, 32, 128}},
    {"Sequence parallelism hands over to attention",
     "dp=2,cp=2,tp=2",
     "dp,(cp,tp),None,None",
     "dp,None,(tp,cp),None",
     4,
     {2, 1024, 64, 128}},
    {"A weight goes into checkpoint order",
     "dp=2,tp=4",
     "(tp,dp),None",
     "(dp,tp),None",
     2,
     {7168, 2048}},
    {"A weight's shards are transposed", "dp=2,tp=4", "dp,tp", "tp,dp", 2, {4096, 4096}},
    {"Muon collects whole layers",
     "dp=4,tp=2",
     "None,dp,tp",
     "(dp,tp),None,None",
     3,
     {32, 512, 896}},
};

void need(const worker *me, mp_status status)
{
    if (status == MP_OK)
        return;
    fprintf(stderr, "rank %d: %s: %s\n", me->rank, mp_status_name(status), me->err.message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void redistribute(worker *me, const mp_plan_request *request, const float *src, float *dst)
{
    const mp_view *view;
    need(me, mp_client_plan(me->client, request, me->rank, &view, &me->err));
    need(me, mp_mpi_run(me->executor, view, request->dtype, src, dst, &me->err));
    mp_answer_release(view);
}

static bool run_change(worker *me, const change *job)
{
    mp_plan_request request = {.mesh = {.axes = job->mesh},
                               .shape = job->shape,
                               .ndim = job->ndim,
                               .from = job->from,
                               .to = job->to,
                               .dtype = "f32"};
    mp_arena_reset(me->arena);
    tiles own = cut_tiles(me, &request);
    report_plan(me, job->title, &request);
    redistribute(me, &request, own.src, own.dst);
    return report_check(me, &own);
}

int main(int argc, char **argv)
{
    worker me = {.arena = mp_arena_new(SIZE_MAX)};
    int size, right = 0, total = sizeof changes / sizeof *changes;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != WORKERS)
        need(&me, mp_fail(&me.err, MP_EINVAL, "start %d of these, not %d", WORKERS, size));
    if (!me.arena)
        need(&me, mp_fail(&me.err, MP_ENOMEM, "out of memory"));
    need(&me, mp_client_new(NULL, &me.client, &me.err));
    need(&me, mp_mpi_new(MPI_COMM_WORLD, NULL, &me.executor, &me.err));
    const mp_stats *stats; /* asked for to connect, which no cold answer should be blamed for */
    need(&me, mp_client_stats(me.client, &stats, &me.err));
    mp_answer_release(stats);

    for (int i = 0; i < total; i++)
        right += run_change(&me, &changes[i]);
    report_summary(&me, right, total);

    mp_mpi_free(me.executor);
    mp_client_free(me.client);
    mp_arena_free(me.arena);
    MPI_Finalize();
    return right == total ? EXIT_SUCCESS : EXIT_FAILURE;
}

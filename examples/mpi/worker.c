/* A training worker in miniature. Eight of these ask meshpland for the plans of a Llama's layout
 * changes, run them with MPI, and compare every element with the unsharded tensor.
 *
 *     meshpland &
 *     mpirun -n 8 mpi_worker
 *
 * A real worker needs only the two calls in redistribute(). */
#include <meshplan/client.h>
#include <meshplan/mpi.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORKERS = 8, MOST_ROUNDS = 51 };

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

typedef struct worker {
    int rank;
    mp_client *client;
    mp_client *uncached; /* only to time the daemon's cache */
    mp_mpi *executor;
    mp_arena *arena;
    mp_error err;
} worker;

static void need(const worker *me, mp_status status)
{
    if (status == MP_OK)
        return;
    fprintf(stderr, "rank %d: %s: %s\n", me->rank, mp_status_name(status), me->err.message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static const mp_view *redistribute(worker *me, const mp_plan_request *request, const float *src,
                                   float *dst)
{
    const mp_view *view;
    need(me, mp_client_plan(me->client, request, me->rank, &view, &me->err));
    need(me, mp_mpi_run(me->executor, view, request->dtype, src, dst, &me->err));
    return view;
}

/* ---- The tensor ---- */

/* One term of an element: a whole number so small that a float adds eight of them exactly. */
static float term_value(int64_t index, int32_t term)
{
    uint64_t mixed = (uint64_t)(index * WORKERS + term + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (float)((mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 44);
}

/* Writes the tile's elements from dimension `dim` inwards, each the sum of its `terms`. */
static float *fill(const mp_shape *shape, const mp_tile *tile, int dim, int64_t index,
                   mp_span terms, float *out)
{
    if (dim == shape->ndim) {
        *out = 0;
        for (int64_t term = terms.start; term < terms.stop; term++)
            *out += term_value(index, (int32_t)term);
        return out + 1;
    }
    for (size_t s = 0; s < tile->span_count[dim]; s++)
        for (int64_t i = tile->spans[dim][s].start; i < tile->spans[dim][s].stop; i++)
            out = fill(shape, tile, dim + 1, index * shape->extent[dim] + i, terms, out);
    return out;
}

static float *new_floats(worker *me, int64_t count)
{
    float *values = mp_arena_zeroed(me->arena, (size_t)count, sizeof *values);
    if (!values)
        need(me, mp_arena_fail(me->arena, &me->err));
    return values;
}

/* The worker's tile, cut from the unsharded tensor. A source may hold one term of a pending sum. */
static float *cut_tile(worker *me, const mp_problem *problem, const mp_placement *side,
                       int64_t *count)
{
    const mp_mesh *mesh = &side->mesh;
    mp_span terms = {0, 1};
    int32_t coordinate[MP_MAX_AXES];
    mp_mesh_coordinates(mesh, me->rank, coordinate);
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        if (side->layout.pending[axis])
            terms = (mp_span){coordinate[axis], coordinate[axis] + 1};
        else if (problem->src.layout.pending[axis])
            terms = (mp_span){0, mesh->size[axis]};
    }
    mp_tile tile;
    need(me,
         mp_tile_build(me->arena, mesh, &side->layout, &problem->shape, me->rank, &tile, &me->err));
    *count = mp_shape_volume(&tile.shape);
    float *values = new_floats(me, *count);
    fill(&problem->shape, &tile, 0, 0, terms, values);
    return values;
}

/* ---- Timing ---- */

/* MPI's own barrier spins, and on few cores that would be timed too. */
static void sleep_until_all_arrive(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

static int ascending(const void *left, const void *right)
{
    const double *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* Seconds for one answer: the median of `rounds` runs of `calls`. */
static double time_answer(worker *me, mp_client *client, const mp_plan_request *request, int rounds,
                          int calls)
{
    double seconds[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        double start = MPI_Wtime();
        for (int call = 0; call < calls; call++) {
            const mp_view *view;
            need(me, mp_client_plan(client, request, me->rank, &view, &me->err));
            mp_answer_release(view);
        }
        seconds[round] = (MPI_Wtime() - start) / calls;
    }
    qsort(seconds, (size_t)rounds, sizeof *seconds, ascending);
    return seconds[rounds / 2];
}

/* ---- The report, by rank 0 ---- */

static void print_cuts(const char *verb, mp_cuts cuts)
{
    for (size_t i = 0; i < cuts.count; verb = " and") {
        int32_t dim = cuts.cut[i].dim, parts = 1;
        for (; i < cuts.count && cuts.cut[i].dim == dim; i++)
            parts *= cuts.cut[i].parts;
        printf("%s dim %d by %d", verb, dim, parts);
    }
}

static void print_step(const mp_step *step)
{
    printf("%s", mp_step_op_name(step->op));
    if (step->reduce)
        printf(" (%s)", mp_reduce_name(step->reduce));
    for (int32_t i = 0; i < step->groups.count * step->groups.size; i++)
        printf("%s%d",
               i == 0                  ? " in ["
               : i % step->groups.size ? " "
                                       : "] [",
               step->groups.ranks[i]);
    printf("%s", step->groups.count ? "]" : "");
    print_cuts(": split", step->split);
    print_cuts(step->split.count ? ", join" : ": join", step->concat);
    for (size_t i = 0; i < step->pair_count; i++)
        printf(" %d->%d", step->pairs[2 * i], step->pairs[2 * i + 1]);
    if (step->transfers.count)
        printf(": %zu boxes", step->transfers.count);
    printf("\n");
}

static void print_plan(worker *me, const change *job, const mp_plan_request *request)
{
    const mp_view *whole;
    need(me, mp_client_plan(me->client, request, MP_ALL_RANKS, &whole, &me->err));
    printf("\n%s\n  tensor    f32", job->title);
    for (size_t dim = 0; dim < job->ndim; dim++)
        printf("%s%" PRId64, dim ? " x " : " ", job->shape[dim]);
    printf(" on mesh %s\n  layout    %s  ->  %s\n", job->mesh, job->from, job->to);
    for (size_t i = 0; i < whole->step_count; i++) {
        printf("  %-10s", i ? "" : "plan");
        print_step(&whole->steps[i]);
    }
    double mib = (double)whole->item_bytes / (1 << 20);
    printf("  moved     %.2f MiB at the busiest rank: %.2f x the floor of %.2f MiB\n",
           (double)whole->cost.traffic * mib,
           (double)whole->cost.traffic / (double)whole->cost.floor,
           (double)whole->cost.floor * mib);
    mp_answer_release(whole);
}

static void ask_first(worker *me, const change *job, const mp_plan_request *request)
{
    double cold = time_answer(me, me->client, request, 1, 1);
    double daemon_cached = time_answer(me, me->uncached, request, MOST_ROUNDS, 1);
    double own_cached = time_answer(me, me->client, request, MOST_ROUNDS, 100);
    print_plan(me, job, request);
    mp_error reason;
    bool alone = mp_client_last_fallback(me->uncached, &reason) != MP_OK;
    printf("  answered  cold in %.0f us; cached in %.0f us %s, %.0f ns by the client\n", cold * 1e6,
           daemon_cached * 1e6, alone ? "in process" : "by the daemon", own_cached * 1e9);
}

/* Returns how many elements are wrong, over all workers. */
static int64_t run_change(worker *me, const change *job)
{
    mp_plan_request request = {.mesh = {.axes = job->mesh},
                               .shape = job->shape,
                               .ndim = job->ndim,
                               .from = job->from,
                               .to = job->to,
                               .dtype = "f32"};
    mp_problem problem;
    int64_t held, tally[2] = {0, 0}, *wanted_count = &tally[0], *wrong = &tally[1];
    mp_arena_reset(me->arena);
    need(me, mp_problem_parse(&request, &problem, &me->err));
    float *src = cut_tile(me, &problem, &problem.src, &held);
    float *wanted = cut_tile(me, &problem, &problem.dst, wanted_count);
    float *dst = new_floats(me, *wanted_count);

    sleep_until_all_arrive();
    if (me->rank == 0)
        ask_first(me, job, &request);
    sleep_until_all_arrive();

    mp_answer_release(redistribute(me, &request, src, dst));
    for (int64_t i = 0; i < *wanted_count; i++)
        *wrong += dst[i] != wanted[i];
    MPI_Allreduce(MPI_IN_PLACE, tally, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (me->rank == 0 && *wrong)
        printf("  WRONG     %" PRId64 " of %" PRId64 " elements differ\n", *wrong, *wanted_count);
    else if (me->rank == 0)
        printf("  checked   all %.1f million elements equal the unsharded tensor's\n",
               (double)*wanted_count / 1e6);
    fflush(stdout);
    return *wrong;
}

static void print_summary(const worker *me, int right, int total)
{
    mp_client_counters counters = mp_client_read_counters(me->client);
    int64_t answers[2] = {counters.daemon_answers, counters.in_process_answers};
    MPI_Allreduce(MPI_IN_PLACE, answers, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (me->rank == 0)
        printf("\n%d of %d layout changes came out exact on %d workers.\n"
               "The daemon gave them %" PRId64 " answers, and they planned %" PRId64
               " themselves.\n",
               right, total, WORKERS, answers[0], answers[1]);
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
    need(&me, mp_client_new(&(mp_client_options){.no_cache = true}, &me.uncached, &me.err));
    need(&me, mp_mpi_new(MPI_COMM_WORLD, NULL, &me.executor, &me.err));
    const mp_stats *stats; /* asked for to connect, which no cold answer should be blamed for */
    need(&me, mp_client_stats(me.client, &stats, &me.err));
    mp_answer_release(stats);

    for (int i = 0; i < total; i++)
        right += run_change(&me, &changes[i]) == 0;
    print_summary(&me, right, total);

    mp_mpi_free(me.executor);
    mp_client_free(me.uncached);
    mp_client_free(me.client);
    mp_arena_free(me.arena);
    MPI_Finalize();
    return right == total ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* What the example prints: each plan, how long its answer took, and whether the result is right. */
#include "draw/draw.h"
#include "worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_ROUNDS = 51 };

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

static void print_plan(worker *me, const mp_plan_request *request)
{
    const mp_view *whole;
    mp_mesh mesh;
    need(me, mp_client_plan(me->client, request, MP_ALL_RANKS, &whole, &me->err));
    need(me, mp_mesh_parse(request->mesh, "mesh", "ranks", &mesh, &me->err));
    printf("  tensor    %s", request->dtype);
    for (size_t dim = 0; dim < request->ndim; dim++)
        printf("%s%" PRId64, dim ? " x " : " ", request->shape[dim]);
    printf(" on mesh %s\n", request->mesh.axes);
    printf("  layout    %s  ->  %s\n", request->from, request->to);
    mp_draw_steps_text(whole, &mesh, "  ", stdout);
    double mib = (double)whole->item_bytes / (1 << 20);
    printf("  moved     %.2f MiB at the busiest rank: %.2f x the floor of %.2f MiB\n",
           (double)whole->cost.traffic * mib,
           (double)whole->cost.traffic / (double)whole->cost.floor,
           (double)whole->cost.floor * mib);
    mp_answer_release(whole);
}

/* A client of its own without a cache shows what the daemon's takes. */
static void print_answer_times(worker *me, const mp_plan_request *request, double cold)
{
    mp_client *forgetful;
    mp_error reason;
    need(me, mp_client_new(&(mp_client_options){.no_cache = true}, &forgetful, &me->err));
    double daemon_cached = time_answer(me, forgetful, request, MOST_ROUNDS, 1);
    double own_cached = time_answer(me, me->client, request, MOST_ROUNDS, 100);
    bool alone = mp_client_last_fallback(forgetful, &reason) != MP_OK;
    printf("  answered  cold in %.0f us; cached in %.0f us %s, %.0f ns by the client\n", cold * 1e6,
           daemon_cached * 1e6, alone ? "in process" : "by the daemon", own_cached * 1e9);
    mp_client_free(forgetful);
}

void report_plan(worker *me, const char *title, const mp_plan_request *request)
{
    sleep_until_all_arrive();
    if (me->rank == 0) {
        double cold = time_answer(me, me->client, request, 1, 1);
        printf("\n%s\n", title);
        print_plan(me, request);
        print_answer_times(me, request, cold);
    }
    sleep_until_all_arrive();
}

static int64_t sum_over_workers(int64_t own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return own;
}

bool report_check(const worker *me, const tiles *moved)
{
    int64_t own_wrong = 0;
    for (int64_t i = 0; i < moved->dst_count; i++)
        own_wrong += moved->dst[i] != moved->wanted[i];
    int64_t wrong = sum_over_workers(own_wrong), total = sum_over_workers(moved->dst_count);
    if (me->rank == 0 && wrong)
        printf("  WRONG     %" PRId64 " of %" PRId64 " elements differ\n", wrong, total);
    else if (me->rank == 0)
        printf("  checked   all %.1f million elements equal the unsharded tensor's\n",
               (double)total / 1e6);
    fflush(stdout);
    return !wrong;
}

void report_summary(const worker *me, int right, int total)
{
    mp_client_counters counters = mp_client_read_counters(me->client);
    int64_t by_daemon = sum_over_workers(counters.daemon_answers);
    int64_t in_process = sum_over_workers(counters.in_process_answers);
    if (me->rank == 0)
        printf("\n%d of %d layout changes came out exact on %d workers.\n"
               "The daemon gave them %" PRId64 " answers, and they planned %" PRId64
               " themselves.\n",
               right, total, WORKERS, by_daemon, in_process);
}

/* What the example's files share. */
#ifndef MESHPLAN_EXAMPLE_WORKER_H
#define MESHPLAN_EXAMPLE_WORKER_H

#include <meshplan/client.h>
#include <meshplan/mpi.h>

enum { WORKERS = 8 };

typedef struct worker {
    int rank;
    mp_client *client;
    mp_mpi *executor;
    mp_arena *arena;
    mp_error err;
} worker;

/* Aborts the job, with the worker's error, unless `status` is MP_OK. */
void need(const worker *me, mp_status status);

/* tiles.c: the worker's tiles, cut from the unsharded tensor. They live in its arena. */
typedef struct tiles {
    float *src, *dst;    /* the second is blank */
    const float *wanted; /* what `dst` should become */
    int64_t dst_count;
} tiles;

tiles cut_tiles(worker *me, const mp_plan_request *request);

/* report.c: every worker calls these, and rank 0 prints. */
void report_plan(worker *me, const char *title, const mp_plan_request *request);
/* Returns whether every element is right at every worker. */
bool report_check(const worker *me, const tiles *moved);
void report_summary(const worker *me, int right, int total);

#endif

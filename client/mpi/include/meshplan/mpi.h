/* Runs a rank's view of a plan with MPI's collectives, on dense row-major buffers. */
#ifndef MESHPLAN_MPI_H
#define MESHPLAN_MPI_H

#include "meshplan/view.h"

#include <mpi.h>

MP_BEGIN_DECLS

/* Keeps a communicator for each group that it has met, and its scratch buffers. One thread at a
 * time may use it. */
typedef struct mp_mpi mp_mpi;

/* All zero is the default. Every rank must give the same. */
typedef struct mp_mpi_options {
    /* About the most that one MPI call moves at one rank: up to 1 GiB, which is the default. A
     * larger step takes several calls, so no count passes MPI's 2^31. */
    int64_t call_bytes;
} mp_mpi_options;

/* Both are collective over `comm`, whose ranks are the ones that plans name. `options` may be
 * NULL, and so may the executor that is freed. */
mp_status mp_mpi_new(MPI_Comm comm, const mp_mpi_options *options, mp_mpi **out, mp_error *err);
void mp_mpi_free(mp_mpi *executor);

/* Every rank of the plan's meshes calls this with its own view, and plans run in one order on all
 * ranks. `src` holds the rank's source tile and is left as it is; `dst` takes its target tile. They
 * may not overlap, and each is NULL on a side whose mesh lacks the rank. `dtype` is the request's.
 *
 * Any type moves. Integers reduce by everything but avg; f16, bf16, f32 and f64 by sum, avg, prod,
 * max and min, which keep NaNs; c64 and c128 by sum, avg and prod; bool by everything but avg.
 *
 * Another reduction, or a view with unknown extents, fails with MP_EINVAL on all ranks before
 * anything is sent. MP_ENOMEM, here and from mp_mpi_new, also comes before anything is sent, so the
 * rank may call again while the others wait. After any other failure, abort the job. */
mp_status mp_mpi_run(mp_mpi *executor, const mp_view *view, const char *dtype, const void *src,
                     void *dst, mp_error *err);

/* How many communicators the executor has made for groups. */
size_t mp_mpi_group_count(const mp_mpi *executor);

MP_END_DECLS

#endif

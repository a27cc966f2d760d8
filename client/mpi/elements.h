/* How MPI moves and reduces each element type. */
#ifndef MESHPLAN_MPI_ELEMENTS_H
#define MESHPLAN_MPI_ELEMENTS_H

#include "meshplan/tensor.h"

#include <mpi.h>

typedef struct mp_mpi_reduction {
    MPI_Datatype type;
    MPI_Op op;
    MPI_User_function *own; /* in place of `op`, where MPI has none that is right */
    /* For avg: scales the terms before they are summed, so that no f16 sum overflows. */
    void (*divide)(void *values, int64_t count, int by);
} mp_mpi_reduction;

/* Fails with MP_EINVAL if the reduction makes no sense on the type. */
mp_status mp_mpi_reduction_find(const mp_dtype *dtype, mp_reduce reduce, mp_mpi_reduction *out,
                                mp_error *err);

#endif

/* Turns MPI's failures into ours. */
#ifndef MESHPLAN_MPI_CALL_H
#define MESHPLAN_MPI_CALL_H

#include "meshplan/error.h"

#include <mpi.h>

static inline mp_status mp_mpi_status(int code, const char *function, mp_error *err)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    if (code == MPI_SUCCESS)
        return MP_OK;
    MPI_Error_string(code, text, &length);
    return mp_fail(err, MP_EUNAVAILABLE, "%s: %s", function, text);
}

#define MP_MPI_CALL(err, function, ...) mp_mpi_status(function(__VA_ARGS__), #function, err)

#endif

/* One step of one rank: pack, call one collective, unpack. */
#ifndef MESHPLAN_MPI_STEP_H
#define MESHPLAN_MPI_STEP_H

#include "elements.h"
#include "meshplan/view.h"

enum { MP_MPI_TABLES = 5 };

/* Scratch memory that only grows. */
typedef struct mp_mpi_room {
    char *data;
    size_t bytes;
} mp_mpi_room;

/* Makes room for `bytes`, without keeping what was there. */
mp_status mp_mpi_room_reserve(mp_mpi_room *room, size_t bytes, mp_error *err);

typedef struct mp_mpi_step {
    const mp_view *view;
    const mp_step *step;
    MPI_Comm comm;     /* the group's; for a permute, that of all ranks */
    MPI_Datatype item; /* for moving */
    mp_mpi_reduction reduction;
    /* Calls to make, the same on every rank. Each moves its share of every box. */
    int64_t passes;
    const char *in;
    char *out;
    mp_mpi_room *staging; /* for sending, and for receiving */
    int *tables;          /* room for MP_MPI_TABLES numbers for each rank of the job */
} mp_mpi_step;

/* Whether the rank runs it on a communicator of its group's. */
bool mp_mpi_step_is_collective(const mp_step *step);
/* Whether the step gives the view's rank a new buffer. */
bool mp_mpi_step_writes(const mp_view *view, const mp_step *step);

int64_t mp_mpi_volume(const mp_view *view, const int64_t *shape);

/* Makes the staging rooms large enough, after which running the step allocates nothing. */
mp_status mp_mpi_step_reserve(const mp_mpi_step *run, mp_error *err);
mp_status mp_mpi_step_run(const mp_mpi_step *run, mp_error *err);

#endif

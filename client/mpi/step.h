/* One step of one rank: pack, call one collective, unpack. */
#ifndef MESHPLAN_MPI_STEP_H
#define MESHPLAN_MPI_STEP_H

#include "elements.h"
#include "meshplan/view.h"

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
    int *tables;          /* room for five numbers for each rank of the job */
} mp_mpi_step;

/* The rank that sends to `rank` in a permute (`end` 0) or that it sends to (1), or -1. */
int32_t mp_mpi_partner(const mp_step *step, int32_t rank, int end);

int64_t mp_mpi_volume(const mp_view *view, const int64_t *shape);

mp_status mp_mpi_step_run(const mp_mpi_step *run, mp_error *err);

#endif

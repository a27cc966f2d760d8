/* One communicator for each ordered group. None is ever dropped, so a group's members all find it
 * or all make it. */
#ifndef MESHPLAN_MPI_COMMUNICATORS_H
#define MESHPLAN_MPI_COMMUNICATORS_H

#include "meshplan/groups.h"

#include <mpi.h>

typedef struct mp_communicator mp_communicator;

typedef struct mp_communicators {
    MPI_Comm whole;
    mp_communicator *newest;
    size_t count;
} mp_communicators;

/* Allocates what it takes to keep the group's communicator, and sends nothing. */
mp_status mp_communicators_reserve(mp_communicators *known, const mp_groups *group, mp_error *err);
/* The communicator of a reserved group of the rank's, whose members alone take part in making it.
 */
mp_status mp_communicators_find(mp_communicators *known, const mp_groups *group, MPI_Comm *out,
                                mp_error *err);
void mp_communicators_fini(mp_communicators *known);

#endif

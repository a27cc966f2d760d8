#include "communicators.h"

#include "call.h"

#include <stdlib.h>
#include <string.h>

struct mp_communicator {
    mp_communicator *older;
    MPI_Comm comm;
    int size;
    int ranks[];
};

static mp_status create(MPI_Comm whole, mp_communicator *fresh, mp_error *err)
{
    MPI_Group all, members;
    MP_TRY(MP_MPI_CALL(err, MPI_Comm_group, whole, &all));
    mp_status status = MP_MPI_CALL(err, MPI_Group_incl, all, fresh->size, fresh->ranks, &members);
    MPI_Group_free(&all);
    MP_TRY(status);
    status = MP_MPI_CALL(err, MPI_Comm_create_group, whole, members, 0, &fresh->comm);
    MPI_Group_free(&members);
    return status;
}

static mp_communicator *entry_of(const mp_communicators *known, const mp_groups *group)
{
    mp_communicator *entry = known->newest;
    while (entry && (entry->size != group->size ||
                     memcmp(entry->ranks, group->ranks, (size_t)group->size * sizeof(int)) != 0))
        entry = entry->older;
    return entry;
}

mp_status mp_communicators_reserve(mp_communicators *known, const mp_groups *group, mp_error *err)
{
    size_t bytes = (size_t)group->size * sizeof *group->ranks;
    if (entry_of(known, group))
        return MP_OK;
    mp_communicator *fresh = malloc(sizeof *fresh + bytes);
    if (!fresh)
        return mp_fail(err, MP_ENOMEM, "out of memory");
    *fresh = (mp_communicator){known->newest, MPI_COMM_NULL, group->size};
    memcpy(fresh->ranks, group->ranks, bytes);
    known->newest = fresh;
    return MP_OK;
}

mp_status mp_communicators_find(mp_communicators *known, const mp_groups *group, MPI_Comm *out,
                                mp_error *err)
{
    mp_communicator *entry = entry_of(known, group);
    if (entry->comm == MPI_COMM_NULL) {
        MP_TRY(create(known->whole, entry, err));
        known->count++;
    }
    *out = entry->comm;
    return MP_OK;
}

void mp_communicators_fini(mp_communicators *known)
{
    while (known->newest) {
        mp_communicator *entry = known->newest;
        known->newest = entry->older;
        if (entry->comm != MPI_COMM_NULL)
            MPI_Comm_free(&entry->comm);
        free(entry);
    }
    MPI_Comm_free(&known->whole);
}

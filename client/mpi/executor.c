#include "meshplan/mpi.h"

#include "call.h"
#include "communicators.h"
#include "step.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CALL_BYTES = 1 << 30, TABLES = 5 };

struct mp_mpi {
    mp_communicators communicators;
    int rank, size;
    int64_t call_bytes;
    mp_mpi_room between[2]; /* steps write to these in turn */
    mp_mpi_room staging[2];
    int tables[];
};

mp_status mp_mpi_new(MPI_Comm comm, const mp_mpi_options *options, mp_mpi **out, mp_error *err)
{
    int rank, size;
    int64_t call_bytes = options && options->call_bytes ? options->call_bytes : MOST_CALL_BYTES;
    *out = NULL;
    if (call_bytes < 0 || call_bytes > MOST_CALL_BYTES)
        return mp_fail(err, MP_EINVAL, "call_bytes: %" PRId64 " is outside 0..%d", call_bytes,
                       MOST_CALL_BYTES);
    MP_TRY(MP_MPI_CALL(err, MPI_Comm_rank, comm, &rank));
    MP_TRY(MP_MPI_CALL(err, MPI_Comm_size, comm, &size));
    /* On a copy, no message of the caller's can match one of ours. */
    MP_TRY(MP_MPI_CALL(err, MPI_Comm_dup, comm, &comm));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    *out = malloc(sizeof **out + TABLES * (size_t)size * sizeof(int));
    if (!*out) {
        MPI_Comm_free(&comm);
        return mp_fail(err, MP_ENOMEM, "out of memory");
    }
    **out = (mp_mpi){{.whole = comm}, rank, size, .call_bytes = call_bytes};
    return MP_OK;
}

void mp_mpi_free(mp_mpi *executor)
{
    if (!executor)
        return;
    mp_communicators_fini(&executor->communicators);
    for (int i = 0; i < 2; i++) {
        free(executor->between[i].data);
        free(executor->staging[i].data);
    }
    free(executor);
}

size_t mp_mpi_group_count(const mp_mpi *executor)
{
    return executor->communicators.count;
}

static mp_status check_ranks(const mp_mpi *executor, const int32_t *ranks, size_t count,
                             mp_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (ranks[i] >= executor->size)
            return mp_fail(err, MP_EINVAL, "view: it names rank %d, but the communicator has %d",
                           ranks[i], executor->size);
    return MP_OK;
}

static mp_status check_view(const mp_mpi *executor, const mp_view *view, const mp_dtype *dtype,
                            mp_error *err)
{
    if (view->rank != executor->rank)
        return mp_fail(err, MP_EINVAL, "view: it is not that of rank %d, which runs it",
                       executor->rank);
    if (view->item_bytes != dtype->bytes)
        return mp_fail(err, MP_EINVAL, "dtype: %s has %d bytes, but the request's type has %d",
                       dtype->name, dtype->bytes, view->item_bytes);
    for (size_t dim = 0; dim < view->ndim; dim++)
        if (view->src_shape[dim] == MP_UNKNOWN || view->dst_shape[dim] == MP_UNKNOWN)
            return mp_fail(err, MP_EINVAL, "shape[%zu]: unknown; ask for the plan with its extent",
                           dim);
    for (const mp_step *step = view->steps; step && step < view->steps + view->step_count; step++) {
        mp_mpi_reduction reduction;
        if (step->reduce)
            MP_TRY(mp_mpi_reduction_find(dtype, step->reduce, &reduction, err));
        MP_TRY(check_ranks(executor, step->groups.ranks,
                           (size_t)step->groups.count * (size_t)step->groups.size, err));
        MP_TRY(check_ranks(executor, step->pairs, 2 * step->pair_count, err));
    }
    return MP_OK;
}

static bool replaces_buffer(const mp_view *view, const mp_step *step)
{
    return step->groups.count || mp_mpi_partner(step, view->rank, 0) >= 0;
}

static mp_status run_step(mp_mpi *executor, const mp_dtype *dtype, mp_mpi_step *run, mp_error *err)
{
    const mp_step *step = run->step;
    if (!step->groups.count && !step->pair_count)
        return MP_OK;
    run->comm = executor->communicators.whole;
    run->reduction = (mp_mpi_reduction){0};
    if (step->groups.count && step->op != MP_STEP_SLICE)
        MP_TRY(mp_communicators_find(&executor->communicators, &step->groups, &run->comm, err));
    if (step->reduce)
        MP_TRY(mp_mpi_reduction_find(dtype, step->reduce, &run->reduction, err));
    if (run->reduction.own)
        MP_TRY(MP_MPI_CALL(err, MPI_Op_create, run->reduction.own, true, &run->reduction.op));
    mp_status status = mp_mpi_step_run(run, err);
    if (run->reduction.own)
        MPI_Op_free(&run->reduction.op);
    return status;
}

/* The last step that gives the rank a new buffer writes straight to `dst`. */
static mp_status run_steps(mp_mpi *executor, const mp_dtype *dtype, mp_mpi_step *run, void *dst,
                           mp_error *err)
{
    const mp_view *view = run->view;
    size_t dst_bytes = dst ? (size_t)(mp_mpi_volume(view, view->dst_shape) * dtype->bytes) : 0;
    size_t writes_left = 0;
    for (size_t i = 0; i < view->step_count; i++)
        writes_left += replaces_buffer(view, &view->steps[i]);
    for (size_t i = 0; i < view->step_count; i++) {
        const mp_step *step = run->step = &view->steps[i];
        bool writes = replaces_buffer(view, step);
        run->out = writes ? dst : NULL;
        if (writes && (--writes_left || !dst_bytes)) {
            mp_mpi_room *room = &executor->between[writes_left % 2];
            MP_TRY(mp_mpi_room_reserve(
                room, (size_t)(mp_mpi_volume(view, step->out_shape) * dtype->bytes), err));
            run->out = room->data;
        }
        mp_status status = run_step(executor, dtype, run, err);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "steps[%zu] (%s): ", i, mp_step_op_name(step->op));
        run->in = writes ? run->out : run->in;
    }
    if (dst_bytes && run->in != dst)
        memcpy(dst, run->in, dst_bytes);
    return MP_OK;
}

mp_status mp_mpi_run(mp_mpi *executor, const mp_view *view, const char *dtype, const void *src,
                     void *dst, mp_error *err)
{
    const mp_dtype *type;
    MP_TRY(mp_dtype_parse("dtype", dtype, &type, err));
    MP_TRY(check_view(executor, view, type, err));
    if (view->ndim && ((!src && mp_mpi_volume(view, view->src_shape)) ||
                       (!dst && mp_mpi_volume(view, view->dst_shape))))
        return mp_fail(err, MP_EINVAL, "%s: NULL, but the rank's tile is not empty",
                       !src && mp_mpi_volume(view, view->src_shape) ? "src" : "dst");

    /* No rank packs more in a step than it keeps and sends, and every view has these figures. */
    int64_t per_call = (executor->call_bytes + type->bytes - 1) / type->bytes;
    mp_mpi_step run = {
        .view = view,
        .passes = 1 + (view->cost.peak + view->cost.traffic) / per_call,
        .in = src,
        .staging = executor->staging,
        .tables = executor->tables,
    };
    MP_TRY(MP_MPI_CALL(err, MPI_Type_contiguous, type->bytes, MPI_BYTE, &run.item));
    mp_status status = MP_MPI_CALL(err, MPI_Type_commit, &run.item);
    if (status == MP_OK)
        status = run_steps(executor, type, &run, dst, err);
    MPI_Type_free(&run.item);
    return status;
}

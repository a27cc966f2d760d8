#include "meshplan/mpi.h"

#include "call.h"
#include "communicators.h"
#include "step.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CALL_BYTES = 1 << 30 };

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
    mp_mpi *executor = malloc(sizeof *executor + MP_MPI_TABLES * (size_t)size * sizeof(int));
    if (!executor)
        return mp_fail(err, MP_ENOMEM, "out of memory");
    /* On a copy, no message of the caller's can match one of ours. */
    mp_status status = MP_MPI_CALL(err, MPI_Comm_dup, comm, &comm);
    if (status != MP_OK) {
        free(executor);
        return status;
    }
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    *executor = (mp_mpi){{.whole = comm}, rank, size, .call_bytes = call_bytes};
    *out = executor;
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
    for (size_t i = 0; i < view->step_count; i++) {
        const mp_step *step = &view->steps[i];
        MP_TRY(check_ranks(executor, step->groups.ranks,
                           (size_t)step->groups.count * (size_t)step->groups.size, err));
        MP_TRY(check_ranks(executor, step->pairs, 2 * step->pair_count, err));
    }
    return MP_OK;
}

/* A scalar has no shape to show that the rank's mesh lacks it. */
static mp_status check_buffer(const mp_view *view, const char *field, const void *buffer,
                              const int64_t *shape, mp_error *err)
{
    if (!buffer && view->ndim && mp_mpi_volume(view, shape))
        return mp_fail(err, MP_EINVAL, "%s: NULL, but the rank's tile is not empty", field);
    return MP_OK;
}

static size_t bytes_of(const mp_view *view, const int64_t *shape)
{
    return (size_t)(mp_mpi_volume(view, shape) * view->item_bytes);
}

/* One call of mp_mpi_run. */
typedef struct execution {
    mp_communicators *known;
    mp_mpi_room *between;
    const mp_dtype *dtype;
    char *dst;
    size_t dst_bytes;
    mp_mpi_step run;
} execution;

/* `room` is where the step writes: NULL for `dst`, or if it gives the rank no new buffer. */
typedef mp_status step_visitor(execution *self, mp_mpi_room *room, mp_error *err);

static mp_status visit_steps(execution *self, step_visitor *visit, mp_error *err)
{
    const mp_view *view = self->run.view;
    size_t writes_left = 0;
    for (size_t i = 0; i < view->step_count; i++)
        writes_left += mp_mpi_step_writes(view, &view->steps[i]);
    for (size_t i = 0; i < view->step_count; i++) {
        const mp_step *step = self->run.step = &view->steps[i];
        self->run.reduction = (mp_mpi_reduction){0};
        if (step->reduce)
            MP_TRY(mp_mpi_reduction_find(self->dtype, step->reduce, &self->run.reduction, err));
        /* The last step that writes goes straight to `dst`. */
        bool needs_room = mp_mpi_step_writes(view, step) && (--writes_left || !self->dst_bytes);
        mp_status status = visit(self, needs_room ? &self->between[writes_left % 2] : NULL, err);
        if (status != MP_OK)
            return mp_error_prefix(err, status, "steps[%zu] (%s): ", i, mp_step_op_name(step->op));
    }
    return MP_OK;
}

static mp_status reserve_step(execution *self, mp_mpi_room *room, mp_error *err)
{
    const mp_step *step = self->run.step;
    if (room)
        MP_TRY(mp_mpi_room_reserve(room, bytes_of(self->run.view, step->out_shape), err));
    if (mp_mpi_step_is_collective(step))
        MP_TRY(mp_communicators_reserve(self->known, &step->groups, err));
    return mp_mpi_step_reserve(&self->run, err);
}

static mp_status run_step(execution *self, mp_mpi_room *room, mp_error *err)
{
    mp_mpi_step *run = &self->run;
    if (!run->step->groups.count && !run->step->pair_count)
        return MP_OK;
    run->out = room ? room->data : self->dst;
    run->comm = self->known->whole;
    if (mp_mpi_step_is_collective(run->step))
        MP_TRY(mp_communicators_find(self->known, &run->step->groups, &run->comm, err));
    if (run->reduction.own)
        MP_TRY(MP_MPI_CALL(err, MPI_Op_create, run->reduction.own, true, &run->reduction.op));
    mp_status status = mp_mpi_step_run(run, err);
    if (run->reduction.own)
        MPI_Op_free(&run->reduction.op);
    if (mp_mpi_step_writes(run->view, run->step))
        run->in = run->out;
    return status;
}

mp_status mp_mpi_run(mp_mpi *executor, const mp_view *view, const char *dtype, const void *src,
                     void *dst, mp_error *err)
{
    const mp_dtype *type;
    MP_TRY(mp_dtype_parse("dtype", dtype, &type, err));
    MP_TRY(check_view(executor, view, type, err));
    MP_TRY(check_buffer(view, "src", src, view->src_shape, err));
    MP_TRY(check_buffer(view, "dst", dst, view->dst_shape, err));

    /* No rank packs more in a step than it keeps and sends, and every view has these figures. */
    int64_t per_call = (executor->call_bytes + type->bytes - 1) / type->bytes;
    execution self = {
        .known = &executor->communicators,
        .between = executor->between,
        .dtype = type,
        .dst = dst,
        .dst_bytes = dst ? bytes_of(view, view->dst_shape) : 0,
        .run.view = view,
        .run.passes = 1 + (view->cost.peak + view->cost.traffic) / per_call,
        .run.in = src,
        .run.staging = executor->staging,
        .run.tables = executor->tables,
    };
    MP_TRY(visit_steps(&self, reserve_step, err));
    MP_TRY(MP_MPI_CALL(err, MPI_Type_contiguous, type->bytes, MPI_BYTE, &self.run.item));
    mp_status status = MP_MPI_CALL(err, MPI_Type_commit, &self.run.item);
    if (status == MP_OK)
        status = visit_steps(&self, run_step, err);
    MPI_Type_free(&self.run.item);
    if (status == MP_OK && self.dst_bytes && self.run.in != dst)
        memcpy(dst, self.run.in, self.dst_bytes);
    return status;
}

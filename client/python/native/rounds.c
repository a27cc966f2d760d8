/* A transfer's view stays in C, where it is compact, and Python reads it a round at a time. */
#include "objects.h"

static const char capsule_name[] = "meshplan.rounds";

typedef struct rounds {
    const mp_transfer_view *view;
    PyObject *order; /* the view's `tensors`, for copies to take slices of */
    size_t tensor_count;
    uint8_t *ndim; /* of each of the request's tensors */
} rounds;

static void free_rounds(PyObject *capsule)
{
    rounds *held = PyCapsule_GetPointer(capsule, capsule_name);
    mp_answer_release(held->view);
    Py_XDECREF(held->order);
    free(held->ndim);
    free(held);
}

static bool fill(rounds *held, const mp_transfer_request *request, const mp_transfer_view *view)
{
    mp_answer_retain(view);
    *held = (rounds){view, native_int32s(view->tensors, view->tensor_count), request->tensor_count,
                     malloc(request->tensor_count + 1)};
    for (size_t i = 0; held->ndim && i < request->tensor_count; i++)
        held->ndim[i] = (uint8_t)request->tensors[i].shape.count;
    return held->order && held->ndim;
}

PyObject *native_rounds(const mp_transfer_request *request, const mp_transfer_view *view)
{
    PyObject *capsule = native_capsule(&(rounds){0}, sizeof(rounds), capsule_name, free_rounds);
    if (capsule && !fill(PyCapsule_GetPointer(capsule, capsule_name), request, view)) {
        Py_DECREF(capsule);
        return PyErr_NoMemory();
    }
    return native_call(NAME_Rounds, Py_BuildValue("Nn", capsule, (Py_ssize_t)view->round_count));
}

static PyObject *weights_of(const rounds *held, int32_t first, int32_t count)
{
    return PyTuple_GetSlice(held->order, first, (Py_ssize_t)first + count);
}

static PyObject *copy_of(const rounds *held, size_t copy)
{
    const mp_transfer_view *view = held->view;
    int32_t read = view->src_firsts[copy], written = view->dst_firsts[copy];
    size_t ndim = held->ndim[view->tensors[written]], at = copy * view->ndim;
    PyObject *weights = weights_of(held, written, view->counts[copy]);
    PyObject *src_weights =
        read == written ? Py_XNewRef(weights) : weights_of(held, read, view->counts[copy]);
    return native_record(NAME_WeightCopy, Py_BuildValue("NNNNNN", weights, src_weights,
                                                        PyBool_FromLong(view->relays[copy]),
                                                        native_int64s(view->src_offsets + at, ndim),
                                                        native_int64s(view->dst_offsets + at, ndim),
                                                        native_int64s(view->sizes + at, ndim)));
}

static PyObject *message_of(const rounds *held, size_t message)
{
    const mp_transfer_view *view = held->view;
    const int32_t *starts = view->message_starts + message;
    return native_record(NAME_Message,
                         Py_BuildValue("iiLN", view->from[message], view->to[message],
                                       (long long)view->message_bytes[message],
                                       NATIVE_TUPLE(i, starts[1] - starts[0],
                                                    copy_of(held, (size_t)starts[0] + i))));
}

PyObject *native_round(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    Py_ssize_t round;
    if (!PyArg_ParseTuple(args, "On", &capsule, &round))
        return NULL;
    const rounds *held = PyCapsule_GetPointer(capsule, capsule_name);
    if (!held)
        return NULL;
    if ((size_t)round >= held->view->round_count)
        return PyErr_Format(PyExc_IndexError, "no round %zd", round);
    const int32_t *starts = held->view->round_starts + round;
    return NATIVE_TUPLE(i, starts[1] - starts[0], message_of(held, (size_t)starts[0] + i));
}

/* A row for each tensor: whether a box touches its buffer, and then where the furthest end. */
typedef struct reach {
    int64_t *rows;
    size_t width;
} reach;

static void extend(reach buffers, const mp_transfer_view *view, size_t copy, int32_t first,
                   const int64_t *offsets)
{
    const int64_t *offset = offsets + copy * view->ndim, *size = view->sizes + copy * view->ndim;
    for (int32_t i = first; i < first + view->counts[copy]; i++) {
        int64_t *row = buffers.rows + (size_t)view->tensors[i] * buffers.width;
        *row++ = true;
        for (size_t dim = 0; dim < view->ndim; dim++)
            if (offset[dim] + size[dim] > row[dim])
                row[dim] = offset[dim] + size[dim];
    }
}

static PyObject *reach_of(const rounds *held, reach buffers)
{
    PyObject *extents = PyDict_New();
    for (size_t i = 0; extents && i < held->tensor_count; i++) {
        const int64_t *row = buffers.rows + i * buffers.width;
        if (row[0])
            native_dict_put(&extents, PyLong_FromSize_t(i), native_int64s(row + 1, held->ndim[i]));
    }
    return extents;
}

PyObject *native_reach(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const rounds *held = PyCapsule_GetPointer(capsule, capsule_name);
    if (!held)
        return NULL;
    const mp_transfer_view *view = held->view;
    size_t width = 1 + view->ndim, words = held->tensor_count * width;
    int64_t *rows = calloc(2 * words + 1, sizeof *rows);
    if (!rows)
        return PyErr_NoMemory();
    reach sources = {rows, width}, targets = {rows + words, width};
    for (size_t m = 0; m < view->message_count; m++)
        for (size_t c = (size_t)view->message_starts[m]; c < (size_t)view->message_starts[m + 1];
             c++) {
            if (view->from[m] == view->rank)
                extend(view->relays[c] ? targets : sources, view, c, view->src_firsts[c],
                       view->src_offsets);
            if (view->to[m] == view->rank)
                extend(targets, view, c, view->dst_firsts[c], view->dst_offsets);
        }
    PyObject *both = Py_BuildValue("NN", reach_of(held, sources), reach_of(held, targets));
    free(rows);
    return both;
}

/* The library's parsers of meshes, layouts and dtypes. */
#include "native.h"

#include "meshplan/layout.h"

static PyObject *describe_mesh(const mp_mesh *mesh)
{
    char text[MP_MESH_TEXT_BYTES];
    mp_mesh_format(mesh, text);
    PyObject *sizes = PyDict_New();
    for (int axis = 0; axis < mesh->axis_count; axis++)
        native_dict_put(&sizes, mesh->name[axis], PyLong_FromLong(mesh->size[axis]));
    return Py_BuildValue("sN", text, sizes);
}

PyObject *native_parse_mesh(PyObject *Py_UNUSED(module), PyObject *args)
{
    mp_mesh_spec spec = {0};
    const void *ranks;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "sz#", &spec.axes, &ranks, &bytes))
        return NULL;
    mp_arena *arena = mp_arena_new(SIZE_MAX);
    if (!arena)
        return PyErr_NoMemory();

    mp_mesh mesh;
    mp_error err;
    size_t count = (size_t)bytes / sizeof(int32_t);
    mp_status status =
        ranks ? mp_ids_build(arena, "ranks", ranks, count, &spec.ranks, &err) : MP_OK;
    if (status == MP_OK)
        status = mp_mesh_parse(spec, "mesh", "ranks", &mesh, &err);
    PyObject *result = status == MP_OK ? describe_mesh(&mesh) : native_raise(&err);
    mp_arena_free(arena);
    return result;
}

/* Like native_dict_put, for a new tuple. */
static void tuple_put(PyObject **tuple, int index, PyObject *item)
{
    if (!*tuple)
        Py_XDECREF(item);
    else if (!item || PyTuple_SetItem(*tuple, index, item) != 0)
        Py_CLEAR(*tuple);
}

static PyObject *factors_of(const mp_sharding *sharding, const mp_mesh *mesh)
{
    PyObject *factors = PyTuple_New(sharding->count);
    for (int i = 0; i < sharding->count; i++) {
        int32_t factor = sharding->factor[i];
        tuple_put(&factors, i,
                  factor < 0 ? PyLong_FromLong(-factor) : PyUnicode_FromString(mesh->name[factor]));
    }
    return factors;
}

static PyObject *describe_layout(const mp_layout *layout, const mp_mesh *mesh)
{
    char text[MP_LAYOUT_TEXT_BYTES];
    mp_layout_format(layout, mesh, text);
    PyObject *dims = PyTuple_New(layout->ndim), *pending = PyDict_New();
    for (int dim = 0; dim < layout->ndim; dim++)
        tuple_put(&dims, dim, factors_of(&layout->dim[dim], mesh));
    for (int axis = 0; axis < mesh->axis_count; axis++)
        if (layout->pending[axis] != MP_REDUCE_NONE)
            native_dict_put(&pending, mesh->name[axis],
                            PyUnicode_FromString(mp_reduce_name(layout->pending[axis])));
    return Py_BuildValue("sNN", text, dims, pending);
}

PyObject *native_parse_layout(PyObject *Py_UNUSED(module), PyObject *args)
{
    mp_mesh_spec spec = {0};
    const char *text;
    PyObject *given_ndim;
    if (!PyArg_ParseTuple(args, "ssO", &spec.axes, &text, &given_ndim))
        return NULL;
    long ndim = given_ndim == Py_None ? 0 : PyLong_AsLong(given_ndim);
    mp_error err;
    if (ndim < 0 || ndim > MP_MAX_DIMS) {
        mp_error_set(&err, MP_EINVAL, "ndim: %ld is outside 0..%d", ndim, MP_MAX_DIMS);
        return native_raise(&err);
    }
    mp_shape shape = {.ndim = (int)ndim};
    for (int dim = 0; dim < shape.ndim; dim++)
        shape.extent[dim] = MP_UNKNOWN;

    mp_mesh mesh;
    mp_layout layout;
    const mp_shape *known = given_ndim == Py_None ? NULL : &shape;
    if (mp_mesh_parse(spec, "mesh", "ranks", &mesh, &err) != MP_OK ||
        mp_layout_parse("layout", text, &mesh, known, &layout, &err) != MP_OK)
        return native_raise(&err);
    return describe_layout(&layout, &mesh);
}

PyObject *native_parse_dtype(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    const mp_dtype *dtype;
    mp_error err;
    if (mp_dtype_parse("dtype", text, &dtype, &err) != MP_OK)
        return native_raise(&err);
    return PyUnicode_FromString(dtype->name);
}

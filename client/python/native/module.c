#include "native.h"

#include "json/query.h"

PyObject *native_raise(const mp_error *err)
{
    if (PyErr_Occurred())
        return NULL;
    if (err->status == MP_ENOMEM)
        return PyErr_NoMemory();
    PyObject *errors = PyImport_ImportModule("meshplan._errors");
    if (!errors)
        return NULL;
    PyObject *error =
        PyObject_CallMethod(errors, "error_for", "ss", mp_status_name(err->status), err->message);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_DECREF(errors);
    return NULL;
}

PyObject *native_print(native_printer *print, void *context)
{
    char *text = NULL;
    size_t bytes = 0;
    mp_error err = {.status = MP_ENOMEM};
    mp_status status = MP_ENOMEM;

    PyThreadState *thread = PyEval_SaveThread();
    mp_arena *arena = mp_arena_new(MP_JSON_ARENA_BYTES);
    FILE *out = open_memstream(&text, &bytes);
    if (arena && out)
        status = print(arena, context, out, &err);
    if (out && (ferror(out) | fclose(out)) && status == MP_OK)
        status = err.status = MP_ENOMEM;
    mp_arena_free(arena);
    PyEval_RestoreThread(thread);

    PyObject *result = status == MP_OK && !PyErr_Occurred()
                           ? PyUnicode_FromStringAndSize(text, (Py_ssize_t)bytes)
                           : native_raise(&err);
    free(text);
    return result;
}

void native_dict_put(PyObject **dict, const char *key, PyObject *value)
{
    if (*dict && (!value || PyDict_SetItemString(*dict, key, value) != 0))
        Py_CLEAR(*dict);
    Py_XDECREF(value);
}

static PyMethodDef functions[] = {
    {"new_client", native_new_client, METH_VARARGS, NULL},
    {"counters", native_counters, METH_O, NULL},
    {"ask", native_ask, METH_VARARGS, NULL},
    {"parse_mesh", native_parse_mesh, METH_VARARGS, NULL},
    {"parse_layout", native_parse_layout, METH_VARARGS, NULL},
    {"parse_dtype", native_parse_dtype, METH_VARARGS, NULL},
    {"draw", native_draw, METH_VARARGS, NULL},
    {"check_document", native_check_document, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "meshplan._native",
    .m_doc = "The C client, and the library's parsers and pictures.",
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "__version__", MESHPLAN_VERSION) != 0)
        Py_CLEAR(module);
    return module;
}

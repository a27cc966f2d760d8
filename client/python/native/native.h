/* The extension's functions, and what they share. Types are in meshplan/_native.pyi. */
#ifndef MESHPLAN_PYTHON_NATIVE_H
#define MESHPLAN_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "meshplan/arena.h"

#include <stdio.h>

typedef PyObject *native_function(PyObject *module, PyObject *args);

native_function native_new_client, native_counters, native_ask;
native_function native_parse_mesh, native_parse_layout, native_parse_dtype;
native_function native_draw, native_check_document;

/* Raises the exception for `err`, unless one is being raised already, and returns NULL. */
PyObject *native_raise(const mp_error *err);

/* Runs without the GIL. */
typedef mp_status native_printer(mp_arena *arena, void *context, FILE *out, mp_error *err);
/* What `print` writes, as a str; or its error, raised. */
PyObject *native_print(native_printer *print, void *context);

/* Takes over `value`, which may be NULL after a failure. Then `*dict` is released and NULL too. */
void native_dict_put(PyObject **dict, const char *key, PyObject *value);

#endif

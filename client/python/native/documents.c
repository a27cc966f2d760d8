/* Text that is made without a client: pictures, and files in plain JSON. */
#include "native.h"

#include "draw/draw.h"
#include "json/plan.h"
#include "json/query.h"
#include "json/transfer.h"

typedef struct document {
    const char *text;
    Py_ssize_t bytes;
    const char *kind, *name;
    int svg;
} document;

static mp_status print_picture(mp_arena *arena, void *context, FILE *out, mp_error *err)
{
    const document *given = context;
    mp_json json;
    mp_query query;
    MP_TRY(mp_json_parse(arena, given->text, (size_t)given->bytes, &json, err));
    if (mp_json_read_query(arena, &json, MP_METHOD_TILE, &query) != MP_OK)
        return (*err = query.error).status;

    const mp_tile_request *request = query.request;
    mp_mesh mesh;
    mp_shape shape;
    mp_layout layout;
    MP_TRY(mp_mesh_parse(request->mesh, "mesh", "ranks", &mesh, err));
    MP_TRY(mp_shape_build("shape", request->shape, request->ndim, 1, &shape, err));
    MP_TRY(mp_layout_parse("layout", request->layout, &mesh, &shape, &layout, err));
    return (given->svg ? mp_draw_tiles_svg : mp_draw_tiles_text)(arena, &mesh, &layout, &shape, out,
                                                                 err);
}

PyObject *native_draw(PyObject *Py_UNUSED(module), PyObject *args)
{
    document given = {0};
    if (!PyArg_ParseTuple(args, "s#p", &given.text, &given.bytes, &given.svg))
        return NULL;
    return native_print(print_picture, &given);
}

static mp_status check_fields(mp_arena *arena, const char *kind, const mp_json *json, mp_error *err)
{
    if (strcmp(kind, "manifest") == 0) {
        mp_query query;
        if (mp_json_read_query(arena, json, MP_METHOD_TRANSFER, &query) != MP_OK)
            return (*err = query.error).status;
        return MP_OK;
    }
    mp_json member = *json;
    member.key = "topology";
    mp_json request = {.kind = MP_JSON_OBJECT, .count = 1, .items = &member};
    mp_json_place top = {.value = &request, .arena = arena, .err = err};
    return mp_json_read_fields(&top, mp_json_topology_fields, &(mp_topology){0});
}

static mp_status print_checked(mp_arena *arena, void *context, FILE *out, mp_error *err)
{
    const document *given = context;
    mp_json json;
    mp_status status = mp_json_parse(arena, given->text, (size_t)given->bytes, &json, err);
    if (status == MP_OK)
        status = check_fields(arena, given->kind, &json, err);
    if (status != MP_OK)
        return mp_error_prefix(err, status, "%s: ", given->name);

    mp_json_writer *writer = mp_json_writer_new(out);
    if (!writer)
        return mp_fail(err, MP_ENOMEM, "out of memory");
    mp_json_put_value(writer, NULL, &json);
    mp_json_end_line(writer);
    mp_json_writer_free(writer);
    return MP_OK;
}

PyObject *native_check_document(PyObject *Py_UNUSED(module), PyObject *args)
{
    document given = {0};
    if (!PyArg_ParseTuple(args, "ssy#", &given.kind, &given.name, &given.text, &given.bytes))
        return NULL;
    return native_print(print_checked, &given);
}

#include "meshplan/mesh.h"

#include "core/scanner.h"

#include <stdio.h>
#include <string.h>

static int find_exact(const mp_mesh *mesh, mp_word word)
{
    if (word.length == 0 || word.length > MP_MAX_AXIS_NAME)
        return -1;
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        const char *name = mesh->name[axis];
        size_t same = 0;
        while (same < word.length && name[same] && name[same] == word.text[same])
            same++;
        if (same == word.length && !name[same])
            return axis;
    }
    return -1;
}

int mp_mesh_find_axis(const mp_mesh *mesh, const char *name, size_t length)
{
    mp_word word = {name, length};
    int found = find_exact(mesh, word);
    if (found >= 0)
        return found;
    int matches = 0;
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        if (mp_word_is(word, mesh->name[axis])) {
            found = axis;
            matches++;
        }
    }
    return matches == 1 ? found : -1;
}

static mp_status check_name(mp_scanner *scanner, const mp_mesh *mesh, mp_word name)
{
    if (!name.length)
        return mp_scan_expected(scanner, "an axis, as in dp=2,tp=4,");
    if (name.length > MP_MAX_AXIS_NAME)
        return mp_fail(scanner->err, MP_ELIMIT,
                       "%s: axis name \"%.*s\" is above the limit of %d characters", scanner->field,
                       MP_WORD_ARGS(name), MP_MAX_AXIS_NAME);
    if (name.text[0] < 'A' || mp_word_is_none(name))
        return mp_fail(scanner->err, MP_EINVAL,
                       "%s: \"%.*s\" cannot name an axis; write NAME=SIZE, as in dp=2,tp=4",
                       scanner->field, MP_WORD_ARGS(name));
    if (find_exact(mesh, name) >= 0)
        return mp_fail(scanner->err, MP_EINVAL, "%s: axis \"%.*s\" is repeated", scanner->field,
                       MP_WORD_ARGS(name));
    if (mesh->axis_count == MP_MAX_AXES)
        return mp_fail(scanner->err, MP_ELIMIT, "%s: more than the limit of %d axes",
                       scanner->field, MP_MAX_AXES);
    return MP_OK;
}

static mp_status read_axis(mp_scanner *scanner, mp_mesh *mesh)
{
    mp_word name = mp_scan_word(scanner);
    MP_TRY(check_name(scanner, mesh, name));
    if (!mp_scan_take(scanner, ':'))
        MP_TRY(mp_scan_require(scanner, '='));
    mp_word number = mp_scan_word(scanner);
    int64_t size;
    if (!mp_word_number(number, &size) || size < 1)
        return mp_fail(scanner->err, MP_EINVAL,
                       "%s: axis \"%.*s\" has size \"%.*s\"; expected a whole number from 1 up",
                       scanner->field, MP_WORD_ARGS(name), MP_WORD_ARGS(number));
    if (size > MP_MAX_RANKS || size * mesh->rank_count > MP_MAX_RANKS)
        return mp_fail(scanner->err, MP_ELIMIT, "%s: more than the limit of %d ranks",
                       scanner->field, MP_MAX_RANKS);
    int axis = mesh->axis_count++;
    memset(mesh->name[axis], 0, sizeof mesh->name[axis]);
    memcpy(mesh->name[axis], name.text, name.length);
    mesh->size[axis] = (int32_t)size;
    mesh->rank_count *= (int32_t)size;
    return MP_OK;
}

static mp_status attach_ranks(mp_mesh *mesh, const mp_ids *ranks, const char *field, mp_error *err)
{
    int32_t count = mp_ids_count(ranks), repeat = mp_ids_first_repeat(ranks);
    const int32_t *values = mp_ids_values(ranks);
    if (count != mesh->rank_count)
        return mp_fail(err, MP_EINVAL, "%s: %d ranks are listed, but the mesh has %d", field, count,
                       mesh->rank_count);
    if (repeat >= 0)
        return mp_fail(err, MP_EINVAL, "%s[%d]: rank %d is repeated", field, repeat,
                       values[repeat]);
    if (!mp_ids_ascending(ranks) || values[count - 1] != count - 1)
        mesh->ranks = ranks;
    return MP_OK;
}

mp_status mp_mesh_parse(mp_mesh_spec spec, const char *axes_field, const char *ranks_field,
                        mp_mesh *out, mp_error *err)
{
    mp_scanner scanner = {spec.axes ? spec.axes : "", axes_field, err};
    if (!mp_scan_peek(&scanner))
        return mp_fail(err, MP_EINVAL, "%s: missing; expected axes such as dp=2,tp=4", axes_field);
    out->axis_count = 0;
    out->rank_count = 1;
    out->ranks = NULL;
    char closing = mp_scan_open(&scanner);
    do
        MP_TRY(read_axis(&scanner, out));
    while (mp_scan_take(&scanner, ',') && mp_scan_peek(&scanner) != closing);
    MP_TRY(mp_scan_require(&scanner, closing));
    MP_TRY(mp_scan_require(&scanner, '\0'));

    int32_t stride = 1;
    for (int axis = out->axis_count - 1; axis >= 0; axis--) {
        out->stride[axis] = stride;
        stride *= out->size[axis];
    }
    return spec.ranks ? attach_ranks(out, spec.ranks, ranks_field, err) : MP_OK;
}

void mp_mesh_format(const mp_mesh *mesh, char text[MP_MESH_TEXT_BYTES])
{
    size_t length = 0;
    text[0] = '\0';
    for (int axis = 0; axis < mesh->axis_count; axis++)
        length += (size_t)snprintf(text + length, MP_MESH_TEXT_BYTES - length, "%s%s=%d",
                                   axis ? "," : "", mesh->name[axis], mesh->size[axis]);
}

int32_t mp_mesh_rank(const mp_mesh *mesh, int32_t position)
{
    return mesh->ranks ? mp_ids_values(mesh->ranks)[position] : position;
}

int32_t mp_mesh_position(const mp_mesh *mesh, int32_t rank)
{
    if (mesh->ranks)
        return mp_ids_find(mesh->ranks, rank);
    return rank >= 0 && rank < mesh->rank_count ? rank : -1;
}

mp_status mp_mesh_locate(const mp_mesh *mesh, int32_t rank, int32_t *position, mp_error *err)
{
    *position = mp_mesh_position(mesh, rank);
    if (*position >= 0)
        return MP_OK;
    if (mesh->ranks)
        return mp_fail(err, MP_EINVAL, "rank: %d is not in the mesh's rank list", rank);
    return mp_fail(err, MP_EINVAL, "rank: %d is not in the mesh; expected 0..%d", rank,
                   mesh->rank_count - 1);
}

void mp_mesh_coordinates(const mp_mesh *mesh, int32_t position, int32_t coordinate[MP_MAX_AXES])
{
    for (int axis = mesh->axis_count - 1; axis >= 0; axis--) {
        coordinate[axis] = position % mesh->size[axis];
        position /= mesh->size[axis];
    }
}

bool mp_mesh_equal(const mp_mesh *a, const mp_mesh *b)
{
    if (a->axis_count != b->axis_count ||
        memcmp(a->size, b->size, (size_t)a->axis_count * sizeof *a->size) != 0)
        return false;
    if (!a->ranks || !b->ranks)
        return a->ranks == b->ranks;
    return mp_digest_equal(mp_ids_digest(a->ranks), mp_ids_digest(b->ranks));
}

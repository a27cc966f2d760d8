/* A device mesh. Positions count through it with the last axis fastest; a rank list renames them.
 */
#ifndef MESHPLAN_MESH_H
#define MESHPLAN_MESH_H

#include "meshplan/ids.h"

MP_BEGIN_DECLS

/* A mesh as a request gives it. */
typedef struct mp_mesh_spec {
    const char *axes;    /* "dp=2,tp=4" */
    const mp_ids *ranks; /* NULL for 0, 1, 2, ... */
} mp_mesh_spec;

typedef struct mp_mesh {
    int axis_count;
    int32_t rank_count;
    const mp_ids *ranks; /* borrowed; NULL exactly when every rank is its position */
    int32_t size[MP_MAX_AXES];
    int32_t stride[MP_MAX_AXES]; /* in positions */
    char name[MP_MAX_AXES][MP_MAX_AXIS_NAME + 1];
} mp_mesh;

/* Errors name `axes_field` or `ranks_field`. */
mp_status mp_mesh_parse(mp_mesh_spec spec, const char *axes_field, const char *ranks_field,
                        mp_mesh *out, mp_error *err);

enum { MP_MESH_TEXT_BYTES = MP_MAX_AXES * (MP_MAX_AXIS_NAME + 10) };
void mp_mesh_format(const mp_mesh *mesh, char text[MP_MESH_TEXT_BYTES]);

/* The axis of that name, or -1. Letter case counts only between axes that it alone tells apart. */
int mp_mesh_find_axis(const mp_mesh *mesh, const char *name, size_t length);

int32_t mp_mesh_rank(const mp_mesh *mesh, int32_t position);
/* -1 for a rank outside the mesh. */
int32_t mp_mesh_position(const mp_mesh *mesh, int32_t rank);
/* The same, failing with a message about the field "rank". */
mp_status mp_mesh_locate(const mp_mesh *mesh, int32_t rank, int32_t *position, mp_error *err);
void mp_mesh_coordinates(const mp_mesh *mesh, int32_t position, int32_t coordinate[MP_MAX_AXES]);

/* The same sizes and ranks, whatever the names. */
bool mp_mesh_equal(const mp_mesh *a, const mp_mesh *b);

MP_END_DECLS

#endif

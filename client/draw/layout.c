#include "draw/draw.h"

mp_status mp_draw_layout(mp_arena *arena, const mp_tile_request *request, bool svg, FILE *out,
                         mp_error *err)
{
    mp_mesh mesh;
    mp_shape shape, *known = request->shape ? &shape : NULL;
    mp_layout layout;
    MP_TRY(mp_mesh_parse(request->mesh, "mesh", "ranks", &mesh, err));
    if (known)
        MP_TRY(mp_shape_build("shape", request->shape, request->ndim, 1, known, err));
    MP_TRY(mp_layout_parse("layout", request->layout, &mesh, known, &layout, err));
    return (svg ? mp_draw_tiles_svg : mp_draw_tiles_text)(arena, &mesh, &layout, known, out, err);
}

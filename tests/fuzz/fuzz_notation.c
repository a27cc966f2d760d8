/* A mesh, a layout and a shape, a line each. What is accepted must read back as it is written. */
#include "fuzz/fuzz.h"
#include "meshplan/groups.h"
#include "meshplan/layout.h"

static void read_back(const mp_mesh *mesh, const mp_shape *shape, const mp_layout *layout)
{
    char text[MP_LAYOUT_TEXT_BYTES];
    mp_layout again;
    REQUIRE(mp_layout_format(layout, mesh, text) == strlen(text));
    REQUIRE(accepted(mp_layout_parse("layout", text, mesh, shape, &again, &err)));
    REQUIRE(mp_layout_equal(layout, &again));
}

static void read_layout(mp_arena *arena, const mp_mesh *mesh, const char *text,
                        const mp_shape *shape)
{
    mp_layout layout;
    mp_tile written, simplified;
    if (!accepted(mp_layout_parse("layout", text, mesh, shape, &layout, &err)))
        return;
    read_back(mesh, shape, &layout);
    int32_t rank = mesh->rank_count / 2;
    bool has_tile =
        shape && accepted(mp_tile_build(arena, mesh, &layout, shape, rank, &written, &err));
    mp_layout_simplify(&layout, mesh, shape);
    read_back(mesh, shape, &layout);
    if (has_tile &&
        within_limits(mp_tile_build(arena, mesh, &layout, shape, rank, &simplified, &err)))
        REQUIRE(!memcmp(written.shape.extent, simplified.shape.extent,
                        (size_t)shape->ndim * sizeof(int64_t)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mp_arena *arena = fuzz_arena();
    char *rest = memcpy(mp_arena_zeroed(arena, size + 1, 1), data, size);
    const char *axes = strsep(&rest, "\n"), *text = strsep(&rest, "\n");
    int64_t extents[MP_MAX_DIMS + 1];
    size_t ndim = 0;
    while (rest && ndim <= MP_MAX_DIMS)
        extents[ndim++] = strtoll(strsep(&rest, ","), NULL, 10);

    mp_mesh mesh, again;
    mp_shape shape;
    mp_groups groups;
    const mp_dtype *dtype;
    char spelled[MP_MESH_TEXT_BYTES];
    accepted(mp_dtype_parse("dtype", axes, &dtype, &err));
    if (!accepted(mp_mesh_parse((mp_mesh_spec){axes, NULL}, "mesh", "ranks", &mesh, &err)))
        return 0;
    mp_mesh_format(&mesh, spelled);
    REQUIRE(accepted(mp_mesh_parse((mp_mesh_spec){spelled, NULL}, "mesh", "ranks", &again, &err)));
    REQUIRE(mp_mesh_equal(&mesh, &again));
    if (mesh.rank_count <= 4096 && accepted(mp_groups_along(arena, &mesh, text, 0, &groups, &err)))
        REQUIRE(groups.ranks[groups.member] == 0);
    read_layout(arena, &mesh, text, NULL);
    if (accepted(mp_shape_build("shape", extents, ndim, 1, &shape, &err)))
        read_layout(arena, &mesh, text, &shape);
    return 0;
}

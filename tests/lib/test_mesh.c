/* Meshes, rank lists, groups and tiles. */
#include "asserts.h"
#include "meshplan/groups.h"
#include "support/reference.h"

#include <stdio.h>

static mp_status parse_mesh(const char *axes, const int32_t *ranks, size_t count, mp_mesh *mesh)
{
    mp_mesh_spec spec = {axes, NULL};
    if (ranks)
        MP_TRY(mp_ids_build(test_arena(), "ranks", ranks, count, &spec.ranks, &err));
    return mp_mesh_parse(spec, "mesh", "ranks", mesh, &err);
}

START_TEST(meshes_read_as_typed)
{
    static const char *const texts[] = {"dp=2,tp=4", " dp = 2 , tp = 4 ,\n", "(dp=2, tp=4)",
                                        "{'dp': 2, 'tp': 4}", "[dp:2,tp:04]"};
    FOR_EACH_ROW (text, texts) {
        mp_mesh mesh;
        char spelled[MP_MESH_TEXT_BYTES];
        ASSERT_OK(parse_mesh(*text, NULL, 0, &mesh));
        mp_mesh_format(&mesh, spelled);
        ck_assert_str_eq(spelled, "dp=2,tp=4");
        ck_assert_int_eq(mesh.rank_count, 8);
    }
}
END_TEST

START_TEST(bad_meshes_name_the_field_and_the_cause)
{
    static const struct {
        const char *axes, *message;
    } rows[] = {
        {NULL, "mesh: missing"},
        {" ", "mesh: missing"},
        {"dp", "mesh: expected '='"},
        {"=2", "mesh: expected an axis"},
        {"dp=0", "mesh: axis \"dp\" has size \"0\""},
        {"dp=-2", "mesh: axis \"dp\" has size \"-2\""},
        {"dp=2.5", "mesh: axis \"dp\" has size \"2.5\""},
        {"dp=2,dp=2", "mesh: axis \"dp\" is repeated"},
        {"2,4", "mesh: \"2\" cannot name an axis"},
        {"None=2", "mesh: \"None\" cannot name an axis"},
        {"dp=2 tp=2", "mesh: expected ',' or the end"},
        {"(dp=2", "mesh: expected ')'"},
    };
    mp_mesh mesh;
    FOR_EACH_ROW (row, rows)
        ASSERT_REFUSED(parse_mesh(row->axes, NULL, 0, &mesh), MP_EINVAL, row->message);
    ASSERT_REFUSED(parse_mesh("dp=2", (int32_t[]){0, 1, 2}, 3, &mesh), MP_EINVAL,
                   "ranks: 3 ranks are listed, but the mesh has 2");
    ASSERT_REFUSED(parse_mesh("dp=3", (int32_t[]){4, 1, 4}, 3, &mesh), MP_EINVAL,
                   "ranks[2]: rank 4 is repeated");
    ASSERT_REFUSED(parse_mesh("dp=2", (int32_t[]){0, -1}, 2, &mesh), MP_EINVAL,
                   "ranks[1]: -1 is negative");
    ASSERT_REFUSED(parse_mesh("dp=1", (int32_t[]){0}, 0, &mesh), MP_EINVAL,
                   "ranks: the list is empty");
}
END_TEST

START_TEST(meshes_have_limits)
{
    mp_mesh mesh;
    char axes[256] = "", *at = axes;
    for (int axis = 0; axis < MP_MAX_AXES; axis++)
        at += sprintf(at, "a%d=2,", axis);
    ASSERT_OK(parse_mesh(axes, NULL, 0, &mesh));
    stpcpy(at, "z=1");
    ASSERT_REFUSED(parse_mesh(axes, NULL, 0, &mesh), MP_ELIMIT, "limit of 16 axes");
    ASSERT_OK(parse_mesh("a=1024,b=1024", NULL, 0, &mesh));
    ASSERT_REFUSED(parse_mesh("a=17,b=61681", NULL, 0, &mesh), MP_ELIMIT, "limit of 1048576 ranks");
    ASSERT_REFUSED(parse_mesh("a=4,b=4611686018427387904", NULL, 0, &mesh), MP_ELIMIT, "ranks");
    ASSERT_OK(parse_mesh("a234567890123456789012345678901=2", NULL, 0, &mesh));
    ASSERT_REFUSED(parse_mesh("a2345678901234567890123456789012=2", NULL, 0, &mesh), MP_ELIMIT,
                   "limit of 31 characters");

    int32_t *ranks = test_alloc(test_arena(), MP_MAX_RANKS + 1, sizeof *ranks);
    for (int32_t i = 0; i <= MP_MAX_RANKS; i++)
        ranks[i] = INT32_MAX - 2047 * i;
    ASSERT_OK(parse_mesh("a=1048576", ranks, MP_MAX_RANKS, &mesh));
    ck_assert_int_eq(mp_mesh_position(&mesh, INT32_MAX), 0);
    ck_assert_int_eq(mp_mesh_position(&mesh, ranks[MP_MAX_RANKS - 1]), MP_MAX_RANKS - 1);
    ck_assert_int_eq(mp_mesh_position(&mesh, ranks[MP_MAX_RANKS]), -1);
    ASSERT_REFUSED(parse_mesh("a=1048576", ranks, MP_MAX_RANKS + 1, &mesh), MP_ELIMIT,
                   "ranks: 1048577 entries, above the limit");
}
END_TEST

START_TEST(meshes_are_equal_by_sizes_and_ranks)
{
    mp_mesh plain, other;
    ASSERT_OK(parse_mesh("a=2,b=2", NULL, 0, &plain));
    ASSERT_OK(parse_mesh("x=2,y=2", (int32_t[]){0, 1, 2, 3}, 4, &other));
    ck_assert(mp_mesh_equal(&plain, &other));
    ASSERT_OK(parse_mesh("a=2,b=2", (int32_t[]){1, 0, 3, 2}, 4, &other));
    ck_assert(!mp_mesh_equal(&plain, &other) && mp_mesh_equal(&other, &other));
    ASSERT_OK(parse_mesh("a=4", NULL, 0, &other));
    ck_assert(!mp_mesh_equal(&plain, &other));
}
END_TEST

static const char *groups_text(const mp_mesh *mesh, const char *axes, int32_t rank)
{
    static char text[256];
    char *at = text;
    mp_groups groups;
    ASSERT_OK(mp_groups_along(test_arena(), mesh, axes, rank, &groups, &err));
    for (int32_t i = 0; i < groups.count * groups.size; i++)
        at += sprintf(at, "%s%d", !i ? "" : i % groups.size ? "," : " ", groups.ranks[i]);
    ck_assert_int_eq(groups.member < 0 ? MP_ALL_RANKS : groups.ranks[groups.member], rank);
    return text;
}

START_TEST(groups_keep_the_order_of_their_axes)
{
    mp_mesh mesh;
    mp_groups groups;
    ASSERT_OK(parse_mesh("a=2,b=3,c=2,one=1", NULL, 0, &mesh));
    ck_assert_str_eq(groups_text(&mesh, "b", MP_ALL_RANKS), "0,2,4 1,3,5 6,8,10 7,9,11");
    ck_assert_str_eq(groups_text(&mesh, "a,c", MP_ALL_RANKS), "0,1,6,7 2,3,8,9 4,5,10,11");
    ck_assert_str_eq(groups_text(&mesh, "(c, a)", MP_ALL_RANKS), "0,6,1,7 2,8,3,9 4,10,5,11");
    ck_assert_str_eq(groups_text(&mesh, "['c', 'b', 'a']", 3), "0,6,2,8,4,10,1,7,3,9,5,11");
    ck_assert_str_eq(groups_text(&mesh, "c,one,a", 9), "2,8,3,9");
    ck_assert_str_eq(groups_text(&mesh, "one", 9), "9");
    ASSERT_REFUSED(mp_groups_along(test_arena(), &mesh, "a", 12, &groups, &err), MP_EINVAL,
                   "rank: 12 is not in the mesh");

    ASSERT_OK(parse_mesh("a=2,b=2", (int32_t[]){40, 7, 19, 8}, 4, &mesh));
    ck_assert_str_eq(groups_text(&mesh, "a", MP_ALL_RANKS), "40,19 7,8");
    ck_assert_str_eq(groups_text(&mesh, "b", 8), "19,8");
    static const struct {
        const char *axes;
        int32_t rank;
        const char *message;
    } rows[] = {
        {"a", 0, "rank: 0 is not in the mesh's rank list"},
        {"a", -2, "rank: -2 is not in the mesh"},
        {"z", 7, "axes: unknown axis \"z\""},
        {"a,a", 7, "axes: axis \"a\" is repeated"},
        {NULL, 7, "axes: expected an axis name"},
        {"(a", 7, "axes: expected ')'"},
        {"a b", 7, "axes: expected ',' or the end"},
    };
    FOR_EACH_ROW (row, rows)
        ASSERT_REFUSED(mp_groups_along(test_arena(), &mesh, row->axes, row->rank, &groups, &err),
                       MP_EINVAL, row->message);
}
END_TEST

static mp_status tile_of(sample chosen, int32_t rank, mp_tile *tile)
{
    mp_problem problem = sample_problem(test_arena(), &chosen);
    return mp_tile_build(test_arena(), &problem.src.mesh, &problem.src.layout, &problem.shape, rank,
                         tile, &err);
}

START_TEST(each_axis_chunks_in_turn)
{
    static const mp_span wanted[] = {{0, 2}, {2, 3}, {3, 4}, {4, 5}};
    for (int32_t rank = 0; rank < 4; rank++) {
        mp_tile tile;
        ASSERT_OK(tile_of(sample_of("a=2,b=2", "5", "(a,b)", "None"), rank, &tile));
        ck_assert_uint_eq(tile.span_count[0], 1);
        ck_assert_mem_eq(tile.spans[0], &wanted[rank], sizeof(mp_span));
    }
}
END_TEST

START_TEST(simplified_tiles_hold_the_indices_that_the_notation_says)
{
    for (long i = test_case_count(2000); i > 0; i--) {
        sample drawn = sample_draw(SAMPLE_BLOCKS | SAMPLE_UNEVEN, SAMPLE_MAX_RANKS);
        reference tensor = reference_of(test_arena(), &drawn);
        const mp_placement *src = &tensor.src;
        int32_t rank = (int32_t)random_below(src->mesh.rank_count), coordinate[MP_MAX_AXES];
        mp_tile tile;
        mp_mesh_coordinates(&src->mesh, rank, coordinate);
        EXPECT(&drawn, !tile_of(drawn, rank, &tile), "");
        for (int dim = 0; dim < drawn.shape.ndim; dim++) {
            int64_t extent = drawn.shape.extent[dim], seen = 0;
            int64_t *indices = test_alloc(test_arena(), (size_t)extent, sizeof *indices);
            const mp_sharding *sharding = &src->layout.dim[dim];
            int64_t count = reference_indices(sharding, &src->mesh, extent, coordinate, indices);
            for (size_t s = 0; s < tile.span_count[dim]; s++)
                for (int64_t at = tile.spans[dim][s].start; at < tile.spans[dim][s].stop; at++)
                    EXPECT(&drawn, seen < count && indices[seen++] == at, "rank %d", rank);
            EXPECT(&drawn,
                   seen == count && tile.shape.extent[dim] == count &&
                       mp_sharding_extent(sharding, &src->mesh, extent, coordinate) == count,
                   "rank %d", rank);
        }
        mp_arena_reset(test_arena());
    }
}
END_TEST

START_TEST(tiles_need_a_rank_a_shape_and_few_enough_blocks)
{
    mp_tile tile;
    ASSERT_REFUSED(tile_of(sample_of("a=2", "4", "a", "a"), 2, &tile), MP_EINVAL,
                   "rank: 2 is not in the mesh; expected 0..1");
    ASSERT_REFUSED(tile_of(sample_of("a=2", "4,-1", "a,None", "a,None"), 0, &tile), MP_EINVAL,
                   "shape[1]: a tile needs every extent");
    ASSERT_OK(tile_of(sample_of("a=2", "2097152", "(1048576,a)", "a"), 1, &tile));
    ck_assert_uint_eq(tile.span_count[0], MP_MAX_SPANS);
    ASSERT_REFUSED(tile_of(sample_of("a=2", "2097154", "(1048577,a)", "a"), 1, &tile), MP_ELIMIT,
                   "above the limit of 1048576");
}
END_TEST

SUITE("mesh", meshes_read_as_typed, bad_meshes_name_the_field_and_the_cause, meshes_have_limits,
      meshes_are_equal_by_sizes_and_ranks, groups_keep_the_order_of_their_axes,
      each_axis_chunks_in_turn, simplified_tiles_hold_the_indices_that_the_notation_says,
      tiles_need_a_rank_a_shape_and_few_enough_blocks)

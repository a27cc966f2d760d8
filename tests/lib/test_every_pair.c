/* Every pair of layouts on two small meshes, in every profile. */
#include "support/judge.h"
#include "support/suite.h"

static void judge_every_pair(mp_profile steps)
{
    static const struct {
        const char *mesh, *shape;
        size_t layouts;
    } grids[] = {
        {"a=2,b=2,c=2", "8", 16},  {"a=2,b=2,c=2", "8,8", 49},   {"a=2,b=2,c=2", "8,8,8", 106},
        {"a=2,b=3,c=2", "12", 16}, {"a=2,b=3,c=2", "12,12", 49}, {"a=2,b=3,c=2", "12,12,12", 106},
    };
    static char layouts[SAMPLE_MAX_LAYOUTS][SAMPLE_TEXT_BYTES];
    for (size_t g = 0; g < sizeof grids / sizeof *grids; g++) {
        size_t count = sample_all_layouts((int)g % 3 + 1, layouts);
        ck_assert_uint_eq(count, grids[g].layouts);
        for (size_t pair = 0; pair < count * count; pair++) {
            sample chosen = sample_of(grids[g].mesh, grids[g].shape, layouts[pair / count],
                                      layouts[pair % count]);
            chosen.options.steps = steps;
            EXPECT(&chosen, judge(&chosen, NULL), "");
        }
    }
}

START_TEST(any_steps)
{
    judge_every_pair(MP_PROFILE_ANY);
}
END_TEST

START_TEST(collective_steps)
{
    judge_every_pair(MP_PROFILE_COLLECTIVE);
}
END_TEST

START_TEST(classic_steps)
{
    judge_every_pair(MP_PROFILE_CLASSIC);
}
END_TEST

SUITE("every pair", any_steps, collective_steps, classic_steps)

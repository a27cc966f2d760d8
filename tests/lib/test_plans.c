/* Plans as values: the same every time, safe to store, and refused by the checker once spoiled. */
#include "asserts.h"
#include "meshplan/check.h"
#include "meshplan/estimate.h"
#include "support/judge.h"
#include "support/reference.h"

static mp_status build(mp_arena *arena, const sample *chosen, const mp_plan **plan)
{
    mp_problem problem = sample_problem(test_arena(), chosen);
    return mp_plan_build(arena, &problem, plan, &err);
}

START_TEST(known_moves_cost_what_they_should)
{
    static const struct {
        const char *mesh, *shape, *from, *to;
        int64_t traffic;
    } rows[] = {
        {"a=2,b=2", "4,2", "(a,b),None", "None,a", 3},
        {"a=2,b=2,c=2", "4,4", "a,(c,b)", "c,None", 8},
        {"dp=2,tp=2", "5", "(dp,tp)", "None", 4},
        {"data=8", "17,16", "None,None", "data,None", 0},
        {"x=4,y=2", "16,16,16", "y,None,x", "None,(x,y),None", 448},
        {"x=2,y=2", "4,4", "None,None;x:sum,y:sum", "x,None", 16},
        {"pp=1,dp=4,cp=1", "8,8", "(pp,dp),cp", "cp,(dp,pp)", 12},
        {"dp=2,tp=2", "0,4", "dp,tp", "tp,dp", 0},
        {"tp=2", "12,2", "(3,tp),None", "tp,None", 4},
        {"tp=4", "16", "(2,tp)", "None", 12},
    };
    FOR_EACH_ROW (row, rows) {
        sample chosen = sample_of(row->mesh, row->shape, row->from, row->to);
        mp_cost cost;
        EXPECT(&chosen, judge(&chosen, &cost) && cost.traffic == row->traffic, "");
    }
}
END_TEST

START_TEST(refusals_name_the_option_to_lift)
{
    const mp_plan *plan;
    sample blocks = sample_of("a=2", "12", "(3,a)", "a");
    sample elsewhere = sample_of("a=2", "4", "a", "a"),
           shuffled = sample_of("a=2", "4", "a", "None");
    blocks.options.steps = MP_PROFILE_CLASSIC;
    ASSERT_REFUSED(build(test_arena(), &blocks, &plan), MP_EPRECOND, "steps: \"classic\"");
    elsewhere.to.ranks = shuffled.from.ranks = (sample_ids){2, {3, 2}};
    elsewhere.options.steps = shuffled.options.steps = MP_PROFILE_COLLECTIVE;
    ASSERT_REFUSED(build(test_arena(), &elsewhere, &plan), MP_EPRECOND, "steps: \"collective\"");
    shuffled.options = (mp_plan_options){MP_PROFILE_CLASSIC, .sorted_groups = true};
    ASSERT_REFUSED(build(test_arena(), &shuffled, &plan), MP_EPRECOND, "sorted_groups:");
}
END_TEST

/* Memory that has been used holds anything, and none of it may reach a plan. */
START_TEST(plans_do_not_depend_on_what_memory_held)
{
    mp_arena *arenas[2] = {mp_arena_new(SIZE_MAX), mp_arena_new(SIZE_MAX)};
    for (long i = test_case_count(1000); i > 0; i--) {
        sample drawn = sample_draw(sample_some_features(), SAMPLE_MAX_RANKS);
        const mp_plan *plans[2] = {NULL, NULL};
        for (int k = 0; k < 2; k++) {
            mp_arena_reset(arenas[k]);
            memset(test_alloc(arenas[k], 1 << 16, 1), -k, 1 << 16);
            mp_arena_reset(arenas[k]);
            build(arenas[k], &drawn, &plans[k]);
        }
        EXPECT(&drawn,
               plans[0] ? plans[1] && !memcmp((const void *)plans[0], (const void *)plans[1],
                                              mp_plan_bytes(plans[0]))
                        : !plans[1],
               "");
    }
    mp_arena_free(arenas[0]);
    mp_arena_free(arenas[1]);
}
END_TEST

START_TEST(fingerprints_tell_plans_apart_but_not_names)
{
    sample plain = sample_of("a=2,b=2", "8,8", "a,b", "a,None"), listed = plain;
    listed.from.ranks = (sample_ids){4, {1, 0, 3, 2}};
    const sample others[] = {listed, sample_of("a=2,b=2", "8,8", "a,b", "None,b"),
                             sample_of("a=2,b=2", "8,16", "a,b", "a,None")};
    sample renamed = sample_of("dp=2,tp=2", "8,8", "dp,tp", "dp,None");
    mp_digest fingerprint = view_of(test_arena(), &plain, 0).fingerprint;
    ck_assert(mp_digest_equal(fingerprint, view_of(test_arena(), &renamed, 3).fingerprint));
    FOR_EACH_ROW (other, others)
        ck_assert(!mp_digest_equal(fingerprint, view_of(test_arena(), other, 0).fingerprint));
}
END_TEST

START_TEST(damaged_stored_plans_are_refused)
{
    for (long i = test_case_count(600) / 10; i > 0; i--) {
        sample drawn = sample_draw(sample_some_features(), 16);
        const mp_plan *plan, *loaded;
        mp_arena_reset(test_arena());
        if (build(test_arena(), &drawn, &plan) != MP_OK)
            continue;
        mp_problem problem = sample_problem(test_arena(), &drawn);
        size_t bytes = mp_plan_bytes(plan);
        uint8_t *copy = (uint8_t *)test_alloc(test_arena(), bytes + 2, 1) + 1; /* not aligned */
        memcpy(copy, (const void *)plan, bytes);
        EXPECT(&drawn, !mp_plan_load(test_arena(), &problem, copy, bytes, &loaded, &err), "");
        for (size_t at = 0; at < bytes; at++) {
            uint8_t flip = (uint8_t)(1 << random_below(8));
            copy[at] ^= flip;
            EXPECT(&drawn,
                   mp_plan_load(test_arena(), &problem, copy, bytes, &loaded, &err) == MP_EINVAL,
                   "byte %zu ^ %d", at, flip);
            copy[at] ^= flip;
            EXPECT(&drawn,
                   mp_plan_load(test_arena(), &problem, copy, at ? at : bytes + 1, &loaded, &err) ==
                       MP_EINVAL,
                   "%zu bytes", at);
        }
        problem.options.sorted_groups ^= true;
        EXPECT(&drawn,
               mp_plan_load(test_arena(), &problem, copy, bytes, &loaded, &err) == MP_EINVAL, "");
    }
}
END_TEST

static void swap(int32_t *a, int32_t *b)
{
    int32_t held = *a;
    *a = *b;
    *b = held;
}

/* Spoils the last step of an even plan, where no later step can make up for it. The view's lists
 * lie in our arena. */
static void spoil(mp_view *view, bool pending)
{
    mp_step *step = (mp_step *)&view->steps[view->step_count - 1];
    mp_box_copies *copies = &step->transfers;
    int32_t *ranks = (int32_t *)step->groups.ranks, size = step->groups.size;
    if (random_below(4) == 0) {
        view->step_count--;
    } else if (step->op == MP_STEP_EXCHANGE) {
        size_t i = (size_t)random_below((int64_t)(copies->count * view->ndim));
        const int64_t *lists[] = {copies->src_offsets, copies->dst_offsets, copies->sizes};
        ((int64_t *)lists[random_below(3)])[i] += random_below(2) ? 1 : -1;
    } else if (step->op == MP_STEP_PERMUTE) {
        step->pair_count--;
    } else if (pending) { /* order may not count: in a sum, or among empty pieces */
        step->groups.count--;
    } else {
        int32_t *group = ranks + random_below(step->groups.count) * size;
        swap(group, group + 1 + random_below(size - 1));
    }
}

START_TEST(the_checker_refuses_spoiled_plans)
{
    unsigned spoiled_ops = 0;
    for (long i = test_case_count(3000); i > 0; i--) {
        unsigned features = sample_some_features() & (SAMPLE_PENDING | SAMPLE_SHUFFLED);
        sample drawn = sample_draw(features | SAMPLE_PROFILES, 32);
        mp_arena_reset(test_arena());
        mp_problem problem = sample_problem(test_arena(), &drawn);
        mp_view view = view_of(test_arena(), &drawn, MP_ALL_RANKS);
        if (!view.step_count)
            continue;
        spoiled_ops |= 1U << view.steps[view.step_count - 1].op;
        spoil(&view, features & SAMPLE_PENDING);
        EXPECT(&drawn, mp_view_check(test_arena(), &problem, &view, NULL, &err) == MP_EINVAL, "");
    }
    ck_assert_uint_eq(spoiled_ops, (1U << MP_STEP_OP_COUNT) - 1);
}
END_TEST

static mp_status view_for(sample chosen, int32_t rank)
{
    mp_problem problem = sample_problem(test_arena(), &chosen);
    const mp_plan *plan;
    mp_view view;
    MP_TRY(mp_plan_build(test_arena(), &problem, &plan, &err));
    return mp_view_build(test_arena(), &problem, plan, rank, &view, &err);
}

START_TEST(plans_and_views_have_limits)
{
    ASSERT_REFUSED(view_for(sample_of("a=2", "4", "a", "None"), 2), MP_EINVAL, "rank: 2 is");
    ASSERT_REFUSED(view_for(sample_of("a=2", "4", "a", "None"), -2), MP_EINVAL, "rank: -2 is");

    sample edge = sample_onto(sample_of("a=2048", "2048,2048", "a,None", "None,b"), "b=1024");
    sample past = sample_onto(sample_of("a=2049", "2049,2048", "a,None", "None,b"), "b=1024");
    ASSERT_OK(view_for(edge, MP_ALL_RANKS));
    mp_arena_reset(test_arena());
    ASSERT_REFUSED(view_for(past, MP_ALL_RANKS), MP_ELIMIT, "ask for one rank's view");
    ASSERT_OK(view_for(past, 7));
    ASSERT_REFUSED(view_for(past, 2049), MP_EINVAL, "rank: 2049 is in neither");
    ASSERT_REFUSED(
        view_for(sample_of("a=1024,b=1024", "137438953471,1048576", "(a,3,b),None", "None,a"), 0),
        MP_ELIMIT, "use fewer blocks");

    /* On huge nodes, collectives serve where they can. */
    sample within = sample_of("a=128,b=256", "256,256", "a,b", "b,a"),
           across = sample_onto(within, "b=256,a=128");
    within.options.topology.ranks_per_node = across.options.topology.ranks_per_node = 4097;
    ASSERT_OK(view_for(within, 0));
    ASSERT_REFUSED(view_for(across, 0), MP_ELIMIT, "topology: ranks x ranks of a node");

    ASSERT_REFUSED(view_for(sample_of("a=2", "99999999", "(4194304,a)", "a"), 0), MP_ELIMIT,
                   "blocks");
    ASSERT_REFUSED(view_for(sample_of("a=2", "-1", "(2147483647,2147483647,3,a)", "a"), 0),
                   MP_ELIMIT, "limit");
    ASSERT_REFUSED(view_for(sample_of("a=1024", "-1,9007199254740992", "a,None", "None,a"), 0),
                   MP_ELIMIT, "shape: the least tensor");
}
END_TEST

START_TEST(the_largest_problems_are_planned_and_checked)
{
    sample largest[] = {
        sample_of("a=1024,b=1024", "536870912,1073741824", "a,b", "b,None"),
        sample_of("a=2,b=2", "576460752303423487", "a;b:sum", "(b,a)"),
        sample_of("a=2,b=2,c=2,d=2,e=2,f=2,g=2,h=2,i=2,j=2,k=2,l=2,m=2,n=2,o=2,p=2",
                  "2,2,2,2,2,2,2,2,2,2,2,2,2,2,2,2", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p",
                  "b,c,d,e,f,g,h,i,j,k,l,m,n,o,None,a"),
    };
    FOR_EACH_ROW (chosen, largest) {
        chosen->options.steps = MP_PROFILE_COLLECTIVE;
        EXPECT(chosen, judge_without_values(chosen, NULL), "");
    }
}
END_TEST

START_TEST(one_ranks_view_of_a_large_mesh_is_small)
{
    sample chosen = sample_of("dp=16384,tp=8", "131072,4096", "dp,tp", "dp,None");
    mp_problem problem = sample_problem(test_arena(), &chosen);
    mp_arena *small = mp_arena_new(1 << 16);
    const mp_plan *plan;
    mp_view view;
    ck_assert(mp_plan_is_quick(&problem));
    ASSERT_OK(mp_plan_build(small, &problem, &plan, &err));
    ASSERT_OK(mp_view_build(small, &problem, plan, 131071, &view, &err));
    ck_assert_int_lt(mp_view_weight(&problem, plan, 0), 100);
    ck_assert_int_ge(mp_view_weight(&problem, plan, MP_ALL_RANKS), 131072);
    mp_arena_free(small);
}
END_TEST

static bool give_up(void *context, int64_t done, int64_t total)
{
    return done < *(int64_t *)context && done < total;
}

START_TEST(estimates_are_the_plans_costs)
{
    enum { COUNT = 49 };
    static char layouts[SAMPLE_MAX_LAYOUTS][SAMPLE_TEXT_BYTES];
    const char *texts[COUNT];
    sample common = sample_of("a=2,b=3,c=2", "12,7", "", "");
    sample_all_layouts(2, layouts);
    for (size_t i = 0; i < COUNT; i++)
        texts[i] = layouts[i];
    mp_estimate_request request = {
        sample_request(test_arena(), &common), texts, texts + 1, COUNT, COUNT - 1, true};
    mp_estimates matrix;
    ASSERT_OK(mp_estimates_build(test_arena(), &request, NULL, &matrix, &err));
    ck_assert_uint_eq(matrix.count, COUNT * (COUNT - 1));
    for (size_t i = 0; i < matrix.count; i += 7) {
        sample pair = sample_of(common.from.mesh, "12,7", texts[i / 48], texts[1 + i % 48]);
        mp_cost cost;
        EXPECT(&pair, judge(&pair, &cost) && cost.traffic == matrix.costs[i].traffic, "");
    }
    mp_progress progress = {give_up, &(int64_t){100}};
    ASSERT_REFUSED(mp_estimates_build(test_arena(), &request, &progress, &matrix, &err),
                   MP_ECANCELLED, "cancelled");
}
END_TEST

START_TEST(estimates_mark_impossible_pairs_and_refuse_bad_ones)
{
    sample common = sample_of("a=2", "8", "", "");
    const char *from[] = {"a", "a", "a"}, *to[] = {"None", "None;a:sum", "b"};
    mp_estimate_request request = {sample_request(test_arena(), &common), from, to, 2, 2, false};
    mp_estimates pairs;
    ASSERT_OK(mp_estimates_build(test_arena(), &request, NULL, &pairs, &err));
    ck_assert(pairs.count == 2 && pairs.costs[0].traffic == 4 && pairs.costs[1].traffic == -1);
    request.to_count = 3;
    ASSERT_REFUSED(mp_estimates_build(test_arena(), &request, NULL, &pairs, &err), MP_EINVAL,
                   "to: 3 layouts, but from has 2");
    request.from_count = 3;
    ASSERT_REFUSED(mp_estimates_build(test_arena(), &request, NULL, &pairs, &err), MP_EINVAL,
                   "to[2]: to: unknown axis \"b\"");

    const char **same = test_alloc(test_arena(), 1025, sizeof *same);
    for (size_t i = 0; i < 1025; i++)
        same[i] = "a";
    request = (mp_estimate_request){request.common, same, same, 1024, 1024, true};
    ASSERT_OK(mp_estimates_build(test_arena(), &request, NULL, &pairs, &err));
    request.from_count++;
    ASSERT_REFUSED(mp_estimates_build(test_arena(), &request, NULL, &pairs, &err), MP_ELIMIT,
                   "limit of 1048576 pairs");
}
END_TEST

SUITE("plans", known_moves_cost_what_they_should, refusals_name_the_option_to_lift,
      plans_do_not_depend_on_what_memory_held, fingerprints_tell_plans_apart_but_not_names,
      damaged_stored_plans_are_refused, the_checker_refuses_spoiled_plans,
      plans_and_views_have_limits, the_largest_problems_are_planned_and_checked,
      one_ranks_view_of_a_large_mesh_is_small, estimates_are_the_plans_costs,
      estimates_mark_impossible_pairs_and_refuse_bad_ones)

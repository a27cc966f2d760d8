#include "transfer/model.h"

#include <string.h>

static model *trainer_and_engine(void)
{
    model *m = model_of_pools("tp=4", 4, "tp=4", 8, 4, 8);
    model_add_tensor(m, "w", NUMBERS(4096, 4096), "tp,None", "None,tp");
    return m;
}

START_TEST(candidates_are_ranked_by_the_cost_of_their_plans)
{
    model *m = trainer_and_engine();
    model *near = model_of_pools("tp=4", 4, "tp=4", 4, 4, 8);
    model *narrow = model_of_pools("tp=4", 4, "tp=1", 8, 1, 8);
    model *wrong = model_of_pools("tp=4", 4, "dp=4", 8, 4, 8);
    model_add_tensor(near, "w", NUMBERS(4096, 4096), "tp,None", "None,tp");
    mp_transfer_request candidates[] = {
        {.mesh_count = 1, .meshes = wrong->meshes + 1},
        {.mesh_count = 1, .meshes = narrow->meshes + 1},
        {.topology = {.ranks_per_node = 8, .preset = "h100-hdr"}},
        {0},
        near->request,
        {.max_round_bytes = 1 << 23, .max_round_ops = 64},
        {0},
    };
    const mp_ranked_candidate *ranking;
    ck_assert_int_eq(mp_transfer_rank(m->arena, &m->request, candidates, 7, NULL, &ranking, NULL),
                     MP_OK);
    for (int i = 0; i < 7; i++) {
        ck_assert_int_eq(ranking[i].candidate, ((int[]){4, 3, 6, 5, 2, 1, 0})[i]);
        ck_assert(!ranking[i].refusal == (i < 6));
    }
    ck_assert_ptr_nonnull(strstr(ranking[6].refusal, "tensors[0] \"w\": to: "));
    mp_transfer_cost planned[] = {model_view(near, 0).cost, model_view(m, 0).cost};
    for (int i = 0; i < 2; i++)
        ck_assert_mem_eq(&ranking[i].cost, &planned[i], sizeof *planned);
    model_free(m);
    model_free(near);
    model_free(narrow);
    model_free(wrong);
}
END_TEST

START_TEST(a_ranking_needs_a_candidate_with_a_plan)
{
    model *m = trainer_and_engine();
    mp_named_mesh misnamed = {0};
    mp_transfer_request candidates[] = {{.max_round_bytes = 1},
                                        {.mesh_count = 1, .meshes = &misnamed}};
    const mp_ranked_candidate *ranking;
    ck_assert_int_eq(
        mp_transfer_rank(m->arena, &m->request, candidates, 2, NULL, &ranking, &m->err), MP_EINVAL);
    ck_assert_ptr_nonnull(strstr(m->err.message, "candidates[0]: tensors[0] \"w\": max_round"));
    misnamed = (mp_named_mesh){"inference", m->meshes[1].spec};
    ck_assert_int_eq(
        mp_transfer_rank(m->arena, &m->request, candidates + 1, 1, NULL, &ranking, &m->err),
        MP_EINVAL);
    ck_assert_ptr_nonnull(strstr(m->err.message, "no tensor of the model lies on \"inference\""));
    ck_assert_int_eq(mp_transfer_rank(m->arena, &m->request, candidates, 0, NULL, &ranking, NULL),
                     MP_EINVAL);
    ck_assert_int_eq(mp_transfer_rank(m->arena, &m->request, candidates, MP_MAX_CANDIDATES + 1,
                                      NULL, &ranking, NULL),
                     MP_ELIMIT);
    model_free(m);
}
END_TEST

static bool count_down(void *context, int64_t done, int64_t total)
{
    ck_assert(done >= 0 && done <= total);
    return --*(int *)context > 0;
}

START_TEST(a_ranking_can_be_cancelled)
{
    model *m = trainer_and_engine();
    mp_transfer_request candidates[2] = {{0}};
    const mp_ranked_candidate *ranking;
    for (int patience = 1; patience <= 7; patience++) {
        int left = patience;
        mp_progress progress = {count_down, &left};
        ck_assert_int_eq(
            mp_transfer_rank(m->arena, &m->request, candidates, 2, &progress, &ranking, NULL),
            patience < 7 ? MP_ECANCELLED : MP_OK);
    }
    model_free(m);
}
END_TEST

SUITE("transfer rankings", candidates_are_ranked_by_the_cost_of_their_plans,
      a_ranking_needs_a_candidate_with_a_plan, a_ranking_can_be_cancelled)

/* A worker that asks for batches of mixed requests, and checks each answer against planning in its
 * own process.
 *
 *   daemon_load SOCKET auto|strict VARIETY COUNT
 *
 * It draws from VARIETY different requests, the same in every run, until it has made COUNT or its
 * standard input ends. Then it prints its counters as JSON. A wrong answer ends it with status 1.
 */
#include "meshplan/client.h"

#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { BATCH = 32, RANKS = 8 };

static const mp_mesh_spec mesh = {"a=2,b=2,c=2", NULL};
static const mp_named_mesh model_mesh = {"all", {"a=2,b=2,c=2", NULL}};
static const char *const layouts[] = {"a,b",     "b,a",     "(a,b),None", "None,a", "None,None",
                                      "(c,a),b", "c,(b,a)", "None,(a,c)", "a,None", "(a,b,c),None"};

typedef struct request {
    int64_t shape[2];
    mp_transfer_tensor tensor;
    union {
        mp_plan_request plan;
        mp_tile_request tile;
        mp_transfer_request transfer;
        mp_estimate_request estimate;
    };
} request;

/* Of every 64: a transfer, an estimate, an error, four tiles, and plans of which one is a search.
 */
static mp_query draw(request *out, long number)
{
    long kind = number % 64, size = number / 64;
    const char *const *from = &layouts[(kind + size) % COUNT(layouts)];
    const char *const *to = &layouts[(kind / 8 + size / 10) % COUNT(layouts)];
    *out = (request){.shape = {8 * (1 + size), 8 * (1 + kind)}};
    mp_query query = {
        .method = MP_METHOD_PLAN, .rank = (int32_t)(size % RANKS), .request = &out->plan};
    if (kind == 0) {
        query.method = MP_METHOD_TRANSFER;
        out->tensor = (mp_transfer_tensor){.shape = {2, out->shape},
                                           .from = {.mesh = model_mesh.name, .layout = *from},
                                           .to = {.layout = *to}};
        out->transfer = (mp_transfer_request){
            .mesh_count = 1, .meshes = &model_mesh, .tensor_count = 1, .tensors = &out->tensor};
    } else if (kind == 1) {
        query.method = MP_METHOD_ESTIMATE;
        out->estimate =
            (mp_estimate_request){.common = {.mesh = mesh, .shape = out->shape, .ndim = 2},
                                  .from = from,
                                  .to = to,
                                  .from_count = 1,
                                  .to_count = 1};
    } else if (kind < 6) {
        query.method = MP_METHOD_TILE;
        out->tile = (mp_tile_request){mesh, out->shape, 2, *from};
    } else {
        out->plan =
            (mp_plan_request){.mesh = mesh,
                              .shape = out->shape,
                              .ndim = 2,
                              .from = *from,
                              .to = kind == 6 ? "unknown,None" : *to,
                              .options.steps = kind == 7 ? MP_PROFILE_CLASSIC : MP_PROFILE_ANY};
    }
    return query;
}

static bool same_answer(const mp_query *got, const mp_query *wanted)
{
    const void *a = got->answer, *b = wanted->answer;
    if (!a || !b)
        return got->error.status == MP_EINVAL && !strcmp(got->error.message, wanted->error.message);
    if (got->method == MP_METHOD_TILE)
        return !memcmp(((const mp_tile *)a)->shape.extent, ((const mp_tile *)b)->shape.extent,
                       2 * sizeof(int64_t));
    if (got->method == MP_METHOD_ESTIMATE)
        return ((const mp_estimates *)a)->costs->traffic ==
               ((const mp_estimates *)b)->costs->traffic;
    if (got->method == MP_METHOD_TRANSFER) {
        const mp_transfer_view *x = a, *y = b;
        return mp_digest_equal(x->fingerprint, y->fingerprint) && x->copy_count == y->copy_count;
    }
    const mp_view *x = a, *y = b;
    return mp_digest_equal(x->fingerprint, y->fingerprint) && x->rank == y->rank &&
           !memcmp(x->dst_shape, y->dst_shape, 2 * sizeof(int64_t));
}

static void check_batch(mp_client *remote, mp_client *local, long variety)
{
    request requests[BATCH];
    mp_query got[BATCH], wanted[BATCH];
    for (int i = 0; i < BATCH; i++)
        got[i] = wanted[i] = draw(&requests[i], random() % variety);
    mp_client_batch(remote, got, BATCH);
    mp_client_batch(local, wanted, BATCH);
    for (int i = 0; i < BATCH; i++) {
        if (!same_answer(&got[i], &wanted[i]))
            errx(EXIT_FAILURE, "%s of [%lld,%lld] differs: %s", mp_method_name(got[i].method),
                 (long long)requests[i].shape[0], (long long)requests[i].shape[1],
                 got[i].answer ? "another answer" : got[i].error.message);
        mp_answer_release(got[i].answer);
        mp_answer_release(wanted[i].answer);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(EXIT_FAILURE, "expected SOCKET auto|strict VARIETY COUNT");
    mp_client_mode mode = strcmp(argv[2], "auto") ? MP_CLIENT_STRICT : MP_CLIENT_AUTO;
    mp_client *remote, *local;
    mp_error error;
    if (mp_client_new(&(mp_client_options){.mode = mode, .socket = argv[1], .no_cache = true},
                      &remote, &error) ||
        mp_client_new(&(mp_client_options){.mode = MP_CLIENT_IN_PROCESS}, &local, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    long variety = strtol(argv[3], NULL, 10), count = strtol(argv[4], NULL, 10);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (long made = 0; made < count && !poll(&input, 1, 0); made += BATCH) {
        check_batch(remote, local, variety);
        if (mode == MP_CLIENT_AUTO)
            usleep(1000); /* without a daemon it would otherwise spin */
    }
    mp_client_counters counters = mp_client_read_counters(remote);
#define PRINT_COUNTER(name) printf("\"" #name "\":%lld,", (long long)counters.name);
    printf("{");
    MP_CLIENT_COUNTER_MAP(PRINT_COUNTER)
    printf("\"variety\":%ld}\n", variety);
    mp_client_free(remote);
    mp_client_free(local);
    return EXIT_SUCCESS;
}

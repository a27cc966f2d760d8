/* bench_client SOCKET: the seconds that the C client takes for each request when the daemon has
 * the answer, and when the client has it. */
#include "meshplan/client.h"
#include "driver.h"

static const double run_seconds = 300e-6;

typedef struct job {
    mp_client *client;
    const rank_request *request;
} job;

static void ask(void *context)
{
    const job *j = context;
    const mp_view *view;
    mp_error error;
    must(mp_client_plan(j->client, &j->request->plan, j->request->rank, &view, &error), &error);
    mp_answer_release(view);
}

typedef struct clients {
    mp_client *forgetful, *caching;
} clients;

static void measure(const mp_json_place *line, void *context)
{
    const clients *c = context;
    const rank_request request = read_rank_request(line);
    job remote = {c->forgetful, &request}, local = {c->caching, &request};
    ask(&remote);
    ask(&local);
    printf("{\"daemon\":%g,\"client\":%g}\n", seconds_per_call(ask, &remote, run_seconds),
           seconds_per_call(ask, &local, run_seconds));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_FAILURE, "expected a socket");
    clients c;
    mp_error error;
    mp_client_options options = {.mode = MP_CLIENT_STRICT, .socket = argv[1]};
    must(mp_client_new(&options, &c.caching, &error), &error);
    options.no_cache = true;
    must(mp_client_new(&options, &c.forgetful, &error), &error);
    for_each_line(measure, &c);
    mp_client_free(c.forgetful);
    mp_client_free(c.caching);
    return EXIT_SUCCESS;
}

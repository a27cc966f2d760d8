/* A daemon's reply to the request that the first byte picks. Writing the answer out reads all of
 * it, so every length in it must be true. */
#include "fuzz/every_method.h"
#include "fuzz/fuzz.h"

static void reply(void *context, mp_rpc *rpcs, size_t count, int timeout_ms)
{
    const mp_bytes *body = context;
    (void)timeout_ms;
    for (mp_rpc *rpc = rpcs; rpc < rpcs + count; rpc++) {
        rpc->code = 0;
        rpc->reply = memcpy(malloc(body->size + 1), body->data, body->size);
        rpc->reply_bytes = body->size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    const char *line = every_method_at(data[0])->line;
    mp_bytes body = {data + 1, size - 1};
    mp_client_options options = {MP_CLIENT_STRICT, .transport = {reply, NULL, &body}};
    mp_client *client;
    REQUIRE(accepted(mp_client_new(&options, &client, &err)));
    ask_line(client, line, fuzz_sink());
    mp_client_free(client);
    return 0;
}

/* A user's program: prints rank 3's group for a gather, as the daemon at argv[1] plans it. */
#include <meshplan/client.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    const mp_client_options options = {.mode = MP_CLIENT_STRICT, .socket = argv[argc - 1]};
    const mp_plan_request request = {
        .mesh = {.axes = "dp=2,tp=2"}, .from = "dp,tp", .to = "dp,None"};
    mp_client *client;
    const mp_view *view;
    mp_error err;
    if (mp_client_new(&options, &client, &err) != MP_OK ||
        mp_client_plan(client, &request, 3, &view, &err) != MP_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    const mp_step *step = &view->steps[0];
    printf("%s %d %d\n", mp_step_op_name(step->op), step->groups.ranks[0], step->groups.ranks[1]);
    mp_answer_release(view);
    mp_client_free(client);
    return 0;
}

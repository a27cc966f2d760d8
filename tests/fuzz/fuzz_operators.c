/* A call of any operator in the table, with its own arguments' names and any values. Each move in
 * the answer must pass the checker. */
#include "fuzz/choices.h"
#include "fuzz/fuzz.h"
#include "meshplan/check.h"
#include "meshplan/infer.h"

enum { MOST = 4 };

static size_t choose_args(mp_arena *arena, const char *signature, mp_arg *args)
{
    static const char *const texts[] = {"ij,jk->ik",  "...i,i->...", "ii->i",    "ab->a",
                                        "(ab)c->abc", "max",         "constant", "reflect",
                                        "bf16",       "a",           "a=2",      ""};
    static const mp_arg_kind kinds[] = {MP_ARG_INT,  MP_ARG_INT,  MP_ARG_INT,  MP_ARG_INTS,
                                        MP_ARG_INTS, MP_ARG_BOOL, MP_ARG_TEXT, MP_ARG_REAL};
    char *rest = mp_arena_copy(arena, signature, strlen(signature) + 1, 1);
    size_t count = 0;
    while (rest && count < MP_MAX_ARGS) {
        char *name = strsep(&rest, " ");
        if (!*name || (strchr(name, '?') && random_below(2)))
            continue;
        name[strcspn(name, "?")] = '\0';
        int64_t *integers = mp_arena_alloc(arena, MOST, sizeof *integers);
        mp_arg *arg = &args[count++];
        *arg = (mp_arg){name, CHOOSE(kinds), .integers = integers};
        if (arg->kind == MP_ARG_INTS)
            arg->count = choose_numbers(12, MOST, integers);
        else if (arg->kind == MP_ARG_TEXT)
            arg->text = CHOOSE(texts);
        else
            arg->real = (double)(arg->integer = arg->kind == MP_ARG_BOOL ? 1 : choose_number(3));
    }
    return count;
}

static void check_moves(mp_arena *arena, const mp_infer_request *request,
                        const mp_op_tensor *tensors, size_t count)
{
    for (const mp_op_tensor *tensor = tensors; count > 0; tensor++, count--) {
        mp_plan_request move = {request->mesh,
                                .shape = tensor->shape.extent,
                                (size_t)tensor->shape.ndim,
                                tensor->from,
                                tensor->layout,
                                tensor->dtype,
                                request->options};
        mp_problem problem;
        if (tensor->plan && within_limits(mp_problem_parse(&move, &problem, &err)))
            within_limits(mp_view_check(arena, &problem, tensor->plan, NULL, &err));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const meshes[] = {"a=2,b=1,c=1", "a=2,b=2,c=1", "a=2,b=3,c=2",
                                         "a=4,b=2,c=1"};
    static const char *const dtypes[] = {NULL, NULL, "i64", "bool"};
    mp_arena *arena = fuzz_arena();
    mp_op_info op;
    choices_start(data, size);
    if (!mp_op_describe((size_t)random_below(256), &op))
        return 0;
    int64_t shapes[MOST][MOST];
    char layouts[MOST + 1][CHOSEN_LAYOUT_BYTES];
    mp_operand inputs[MOST];
    mp_arg args[MP_MAX_ARGS];
    const char *wanted = layouts[MOST];
    mp_infer_request request = {.call = {op.name, args, .wanted = &wanted}, .inputs = inputs};
    request.mesh.axes = CHOOSE(meshes);
    request.resolve = random_below(2);
    request.no_blocks = random_below(4) == 0;
    request.options.steps = (mp_profile)random_below(MP_PROFILE_CLASSIC + 1);
    request.call.arg_count = choose_args(arena, op.args, args);
    request.input_count = 1 + (size_t)random_below(MOST);
    for (size_t i = 0; i < request.input_count; i++) {
        if (i && random_below(2))
            inputs[i] = inputs[i - 1];
        else
            inputs[i] = (mp_operand){shapes[i], .ndim = choose_numbers(12, MOST, shapes[i])};
        inputs[i].layout = choose_layout(inputs[i].ndim, true, layouts[i]);
        inputs[i].dtype = CHOOSE(dtypes);
    }
    choose_layout((size_t)random_below(MOST + 1), true, layouts[MOST]);
    request.call.wanted_count = random_below(4) == 0;

    mp_inference answer;
    int32_t rank = (int32_t)random_below(3) - 1;
    if (accepted(mp_infer(arena, &request, rank, &answer, &err)) && rank == MP_ALL_RANKS) {
        check_moves(arena, &request, answer.inputs, answer.input_count);
        check_moves(arena, &request, answer.outputs, answer.output_count);
    }
    return 0;
}

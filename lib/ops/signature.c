#include "ops/signature.h"

#include "ops/table.h"

#include <string.h>

void mp_sign_digest(mp_digest *digest, mp_digest more)
{
    mp_digest both[] = {*digest, more};
    *digest = mp_digest_of(both, sizeof both);
}

void mp_sign_bytes(mp_digest *digest, const void *data, size_t bytes)
{
    mp_sign_digest(digest, mp_digest_of(data, bytes));
}

static void sign_text(mp_digest *digest, const char *text)
{
    mp_sign_bytes(digest, text, strlen(text));
}

void mp_sign_tensor(mp_digest *digest, const mp_shape *shape, const mp_layout *layout)
{
    struct {
        mp_digest earlier;
        uint8_t pending[MP_MAX_AXES];
        int64_t words[MP_MAX_DIMS * (MP_MAX_FACTORS + 2)];
    } record;
    int64_t *word = record.words;
    record.earlier = *digest;
    memcpy(record.pending, layout->pending, sizeof record.pending);
    for (int dim = 0; dim < shape->ndim; dim++) {
        *word++ = shape->extent[dim];
        *word++ = layout->dim[dim].count;
        for (int i = 0; i < layout->dim[dim].count; i++)
            *word++ = layout->dim[dim].factor[i];
    }
    *digest = mp_digest_of(&record, (size_t)((char *)word - (char *)&record));
}

void mp_sign_value(mp_digest *digest, const mp_value *value)
{
    sign_text(digest, value->dtype->name);
    for (int i = 0; i < value->copy_count; i++)
        mp_sign_tensor(digest, &value->shape, value->copies[i]);
}

mp_digest mp_sign_operator(const mp_rule *rule)
{
    const mp_mesh *mesh = &rule->context->mesh;
    int32_t numbers[MP_MAX_AXES + 1] = {MP_PLANNER_VERSION};
    memcpy(numbers + 1, mesh->size, (size_t)mesh->axis_count * sizeof *numbers);
    mp_digest digest = mp_digest_of(numbers, sizeof numbers);
    if (mesh->ranks)
        mp_sign_digest(&digest, mp_ids_digest(mesh->ranks));
    sign_text(&digest, rule->row->name);
    return digest;
}

mp_digest mp_sign_call(const mp_rule *rule)
{
    mp_digest digest = mp_sign_operator(rule);
    for (const mp_arg *arg = rule->args; arg < rule->args + rule->arg_count; arg++) {
        int64_t numbers[] = {arg->kind, arg->integer, 0};
        memcpy(&numbers[2], &arg->real, sizeof arg->real);
        sign_text(&digest, arg->name);
        mp_sign_bytes(&digest, numbers, sizeof numbers);
        if (arg->kind == MP_ARG_INTS)
            mp_sign_bytes(&digest, arg->integers, arg->count * sizeof *arg->integers);
        if (arg->kind == MP_ARG_TEXT)
            sign_text(&digest, arg->text);
    }
    for (int i = 1; i < rule->input_count; i++)
        sign_text(&digest, rule->inputs[i - 1].value == rule->inputs[i].value ? "same" : "");
    for (const mp_slot *slot = rule->outputs; slot < rule->outputs + rule->output_count; slot++) {
        sign_text(&digest, slot->dtype->name);
        if (slot->wanted)
            mp_sign_tensor(&digest, &slot->shape, slot->wanted);
    }
    return digest;
}

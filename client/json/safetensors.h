/* The names, shapes and types of a model's tensors, from its safetensors headers alone. */
#ifndef MESHPLAN_JSON_SAFETENSORS_H
#define MESHPLAN_JSON_SAFETENSORS_H

#include "json/value.h"

typedef struct mp_stored_tensor {
    const char *name, *dtype;
    const mp_json *shape;
} mp_stored_tensor;

/* Each path is a .safetensors file, a sharded model's index, or a directory that holds either.
 * The tensors come in order of name, layer 2 before layer 10, however the model is sharded. */
mp_status mp_safetensors_list(mp_arena *arena, const char *const *paths, size_t path_count,
                              mp_stored_tensor **out, size_t *count, mp_error *err);

#endif

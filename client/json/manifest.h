/* A transfer's manifest from a model's tensors and a few rules on their names. */
#ifndef MESHPLAN_JSON_MANIFEST_H
#define MESHPLAN_JSON_MANIFEST_H

#include "json/safetensors.h"
#include "json/writer.h"

/* `rules` is a manifest with "rules" in place of "tensors". The result has passed
 * mp_transfer_parse; it borrows both inputs and lives in `arena`. */
mp_status mp_manifest_build(mp_arena *arena, const mp_json *rules, const mp_stored_tensor *tensors,
                            size_t count, mp_json *out, mp_error *err);

/* Writes it with a line for each tensor. */
void mp_json_put_manifest(mp_json_writer *w, const mp_json *manifest);

#endif

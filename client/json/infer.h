/* Operator calls, lists of them, and their answers as JSON. */
#ifndef MESHPLAN_JSON_INFER_H
#define MESHPLAN_JSON_INFER_H

#include "meshplan/propagate.h"
#include "json/reader.h"
#include "json/writer.h"

extern const mp_json_field mp_json_infer_fields[];     /* mp_infer_request */
extern const mp_json_field mp_json_propagate_fields[]; /* mp_propagate_request */

/* These write members into an object that is open. */
void mp_json_put_inference_members(mp_json_writer *w, const mp_inference *inference, bool boxes);
void mp_json_put_propagation_members(mp_json_writer *w, const mp_propagation *propagation);

#endif

/* Whole-model transfers and their answers as JSON. A request in a file is a manifest. */
#ifndef MESHPLAN_JSON_TRANSFER_H
#define MESHPLAN_JSON_TRANSFER_H

#include "meshplan/transfer.h"
#include "json/reader.h"
#include "json/writer.h"

/* mp_transfer_request, whole or, for a candidate, in part. */
extern const mp_json_field mp_json_transfer_fields[];
/* mp_transfer_tensor, without its name and shape. */
extern const mp_json_field mp_json_placing_fields[];

/* These write members into an object that is open. `compact` writes each of the view's copies once,
 * and not once for each of its tensors. */
void mp_json_put_transfer_members(mp_json_writer *w, const mp_transfer_request *request,
                                  const mp_transfer_view *view, bool compact);
void mp_json_put_ranking(mp_json_writer *w, const mp_ranked_candidate *ranked, size_t count);

#endif

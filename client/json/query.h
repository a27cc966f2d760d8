/* Any request as a client's query, and its answer: one line of `meshplan batch` each way. */
#ifndef MESHPLAN_JSON_QUERY_H
#define MESHPLAN_JSON_QUERY_H

#include "meshplan/client.h"
#include "json/writer.h"

/* Tells by its keys what a request asks for. */
mp_method mp_json_method_of(const mp_json *request);

/* Fills `query`, which borrows `request` and lives in `arena`. A failure is in its `error` too. */
mp_status mp_json_read_query(mp_arena *arena, const mp_json *request, mp_method method,
                             mp_query *query);

/* Writes one line: the request's id, and the query's answer or, if it has none, its error. */
void mp_json_put_answer(mp_json_writer *w, const mp_json *request, const mp_query *query);

#endif

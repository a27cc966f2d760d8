/* A way to a daemon other than its Unix socket. It moves bytes, and needs nothing of the library.
 */
#ifndef MESHPLAN_TRANSPORT_H
#define MESHPLAN_TRANSPORT_H

#include "meshplan/base.h"

MP_BEGIN_DECLS

typedef struct mp_rpc {
    unsigned method;  /* an mp_method */
    const char *path; /* the same as gRPC names it: "/meshplan.v1.PlannerService/Plan" */
    const uint8_t *request;
    size_t request_bytes;

    /* For the transport to fill in; they start as UNAVAILABLE with no reply. */
    int code;    /* gRPC's */
    void *reply; /* from malloc, and the client's to free: the answer, or a failure's text */
    size_t reply_bytes;
} mp_rpc;

typedef struct mp_transport {
    /* Makes all the calls, side by side if it can, giving each `timeout_ms`. Runs on whichever
     * threads use the client. */
    void (*exchange)(void *context, mp_rpc *rpcs, size_t count, int timeout_ms);
    void (*close)(void *context); /* may be NULL */
    void *context;
} mp_transport;

MP_END_DECLS

#endif

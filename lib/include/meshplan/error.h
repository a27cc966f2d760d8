/* Statuses, and messages that name the field and the cause. */
#ifndef MESHPLAN_ERROR_H
#define MESHPLAN_ERROR_H

#include "meshplan/base.h"

MP_BEGIN_DECLS

/* Each status with its gRPC code and that code's name. */
#define MP_STATUS_MAP(X)                      \
    X(MP_OK, 0, "OK")                         \
    X(MP_EINVAL, 3, "INVALID_ARGUMENT")       \
    X(MP_EPRECOND, 9, "FAILED_PRECONDITION")  \
    X(MP_ELIMIT, 8, "RESOURCE_EXHAUSTED")     \
    X(MP_ENOMEM, 8, "RESOURCE_EXHAUSTED")     \
    X(MP_ENOTFOUND, 5, "NOT_FOUND")           \
    X(MP_ECANCELLED, 1, "CANCELLED")          \
    X(MP_EDEADLINE, 4, "DEADLINE_EXCEEDED")   \
    X(MP_EUNAVAILABLE, 14, "UNAVAILABLE")     \
    X(MP_EDENIED, 7, "PERMISSION_DENIED")     \
    X(MP_EUNIMPLEMENTED, 12, "UNIMPLEMENTED") \
    X(MP_EINTERNAL, 13, "INTERNAL")

typedef enum mp_status {
#define MP_STATUS_ENUMERATOR(status, code, name) status,
    MP_STATUS_MAP(MP_STATUS_ENUMERATOR)
#undef MP_STATUS_ENUMERATOR
} mp_status;

typedef struct mp_error {
    mp_status status;
    char message[512]; /* printable ASCII: any other byte of a user's text is written \xNN */
} mp_error;

/* Fills `err`, unless it is NULL. */
void mp_error_set(mp_error *err, mp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts text before the message, to name the enclosing field. Returns the error's status. */
mp_status mp_error_prefix(mp_error *err, mp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills `err` and yields `status`. A macro, so that analysers see which status comes back. */
#define mp_fail(err, status, ...) (mp_error_set(err, status, __VA_ARGS__), (status))

/* Returns from the calling function if `call` fails. */
#define MP_TRY(call)                  \
    do {                              \
        mp_status mp_tried_ = (call); \
        if (mp_tried_ != MP_OK)       \
            return mp_tried_;         \
    } while (0)

const char *mp_status_name(mp_status status);
int mp_status_grpc_code(mp_status status);
/* Codes that no status has give MP_EINTERNAL. */
mp_status mp_status_from_grpc_code(int code);

MP_END_DECLS

#endif

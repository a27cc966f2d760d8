#include "meshplan/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    int code;
    const char *name;
} statuses[] = {
#define STATUS_ROW(status, code, name) [status] = {code, name},
    MP_STATUS_MAP(STATUS_ROW)
#undef STATUS_ROW
};

/* Messages quote users' text and end up in terminals, logs and protobuf strings. */
static void store_printable(mp_error *err, const char *text)
{
    enum { ESCAPE_BYTES = sizeof "\\xNN" };
    size_t length = 0;
    for (; *text && length + ESCAPE_BYTES <= sizeof err->message; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte >= ' ' && byte <= '~')
            err->message[length++] = *text;
        else
            length += (size_t)snprintf(err->message + length, ESCAPE_BYTES, "\\x%02x", byte);
    }
    err->message[length] = '\0';
}

__attribute__((format(printf, 2, 0))) static void compose(mp_error *err, const char *format,
                                                          va_list arguments, const char *tail)
{
    char text[2 * sizeof err->message];
    vsnprintf(text, sizeof err->message, format, arguments);
    memcpy(text + strlen(text), tail, strlen(tail) + 1);
    store_printable(err, text);
}

void mp_error_set(mp_error *err, mp_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(err, format, arguments, "");
    va_end(arguments);
    err->status = status;
}

mp_status mp_error_prefix(mp_error *err, mp_status status, const char *format, ...)
{
    if (!err)
        return status;
    va_list arguments;
    va_start(arguments, format);
    compose(err, format, arguments, err->message);
    va_end(arguments);
    return err->status = status;
}

const char *mp_status_name(mp_status status)
{
    return statuses[status].name;
}

int mp_status_grpc_code(mp_status status)
{
    return statuses[status].code;
}

mp_status mp_status_from_grpc_code(int code)
{
    mp_status status = MP_OK;
    while (status < MP_EINTERNAL && statuses[status].code != code)
        status++;
    return status;
}

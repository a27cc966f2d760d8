#include "config/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

mp_status address_resolve(const char *text, address *out, mp_error *err)
{
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    long port = *digits && !digits[strspn(digits, "0123456789")] ? strtol(digits, NULL, 10) : -1;
    int length = colon ? (int)(colon - text) : 0;
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    if (port < 0 || port > UINT16_MAX || (!bracketed && memchr(text, ':', (size_t)length)))
        return mp_fail(err, MP_EINVAL,
                       "expected HOST:PORT or [IPV6]:PORT, with a port up to 65535");

    char host[NI_MAXHOST] = "127.0.0.1";
    if (length)
        snprintf(host, sizeof host, "%.*s", length - 2 * bracketed, text + bracketed);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int failure = getaddrinfo(host, NULL, &hints, &found);
    if (failure)
        return mp_fail(err, MP_EUNAVAILABLE, "cannot resolve \"%s\": %s", host,
                       gai_strerror(failure));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET)
        chosen = found;
    memset(out, 0, sizeof *out);
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    address_set_port(out, (int)port);
    return MP_OK;
}

bool address_is_loopback(const address *where)
{
    if (where->any.sa_family == AF_INET)
        return ntohl(where->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&where->v6.sin6_addr);
}

/* Both families keep the port in the same place. */
int address_port(const address *where)
{
    return ntohs(where->v4.sin_port);
}

void address_set_port(address *where, int port)
{
    where->v4.sin_port = htons((uint16_t)port);
}

void address_format(const address *where, char text[ADDRESS_TEXT_BYTES])
{
    char host[ADDRESS_TEXT_BYTES - sizeof "[]:65535"] = "";
    getnameinfo(&where->any, sizeof *where, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    snprintf(text, ADDRESS_TEXT_BYTES, where->any.sa_family == AF_INET ? "%s:%d" : "[%s]:%d", host,
             address_port(where));
}

mp_status address_listen(address *where, int *fd, mp_error *err)
{
    const int yes = 1;
    socklen_t bytes = sizeof *where;
    *fd = socket(where->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && !setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) &&
        !bind(*fd, &where->any, bytes) && !listen(*fd, SOMAXCONN) &&
        !getsockname(*fd, &where->any, &bytes))
        return MP_OK;
    mp_error_set(err, MP_EUNAVAILABLE, "cannot listen: %s%s", strerror(errno),
                 errno == EADDRINUSE ? "; is another meshpland running?" : "");
    if (*fd >= 0)
        close(*fd);
    return MP_EUNAVAILABLE;
}

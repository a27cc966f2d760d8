/* HOST:PORT, resolved and listened on. */
#ifndef MESHPLAND_ADDRESS_H
#define MESHPLAND_ADDRESS_H

#include "meshplan/error.h"

#include <netinet/in.h>

enum { ADDRESS_TEXT_BYTES = 80 };

typedef union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

/* Takes HOST:PORT, [IPV6]:PORT, or :PORT and PORT for loopback. Of a name's addresses it picks the
 * first IPv4 one, so that two daemons cannot each take a different one. May block. */
mp_status address_resolve(const char *text, address *out, mp_error *err);

bool address_is_loopback(const address *where);
int address_port(const address *where);
void address_set_port(address *where, int port);
void address_format(const address *where, char text[ADDRESS_TEXT_BYTES]);

/* A listening, non-blocking socket. A port of 0 in `where` becomes the one chosen. */
mp_status address_listen(address *where, int *fd, mp_error *err);

#endif

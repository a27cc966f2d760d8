/* Which socket the daemon is at, and whether to believe what is behind it. */
#ifndef MESHPLAN_CLIENT_ADDRESS_H
#define MESHPLAN_CLIENT_ADDRESS_H

#include "service/frame.h"

typedef struct mp_socket_address {
    char path[MP_SOCKET_PATH_BYTES];
} mp_socket_address;

/* `chosen` is as in mp_client_options. */
mp_status mp_socket_address_choose(const char *chosen, mp_socket_address *out, mp_error *err);

/* Fails with MP_EDENIED if an unrelated user listens at the other end of `fd`: a wrong plan
 * corrupts a run. */
mp_status mp_socket_check_peer(const mp_socket_address *address, int fd, mp_error *err);

#endif

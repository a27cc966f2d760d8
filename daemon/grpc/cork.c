/* gRPC sends each reply as it is given, and a packet with its wake-up costs a third of a call. It
 * offers neither a way to join them nor a call's socket, so the program defines sendmsg, which the
 * library then calls in place of libc's. The bytes and their order stay as they are. */
#include "grpc/cork.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_SOCKETS = 16 };

static _Thread_local struct {
    bool holding;
    int count, sockets[MAX_SOCKETS];
} cork;

void cork_hold(bool hold)
{
    cork.holding = hold;
}

bool cork_has_waiting(void)
{
    return cork.count;
}

/* Setting the option sends what waits. It is harmless if the number has passed to another file. */
void cork_release(void)
{
    while (cork.count)
        setsockopt(cork.sockets[--cork.count], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static bool note_socket(int fd)
{
    for (int i = 0; i < cork.count; i++)
        if (cork.sockets[i] == fd)
            return true;
    if (cork.count == MAX_SOCKETS)
        return false;
    cork.sockets[cork.count++] = fd;
    return true;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    bool held = cork.holding && note_socket(fd);
    return syscall(SYS_sendmsg, fd, message, held ? flags | MSG_MORE : flags);
}

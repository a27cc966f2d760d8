/* A packet, and the wake-up that goes with it, cost as much as the rest of a call. So replies to a
 * burst leave together, and while clients keep sending without them the poller naps between
 * bursts instead of waking for each call. A nap that brings no call ends that. If it comes
 * early, the clients were waiting for those replies, and there is then no other for a while.
 *
 * gRPC offers neither a way to join writes nor a call's socket, so the program defines sendmsg,
 * which the library then calls in place of libc's. The bytes and their order stay as they are. */
#include "grpc/cork.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

enum {
    MAX_SOCKETS = 16,
    NAP_NS = 200000,
    HOLD_NS = 500000, /* after which replies leave at the next chance */
    REST_NS = 10000000,
    BURST_WRITES = 2,
    PAYING_NAPS = 4,
};

static _Thread_local struct {
    bool holding;
    int count, sockets[MAX_SOCKETS];
    int writes;   /* held since the poller was last idle */
    int64_t naps; /* in a row */
    uint64_t release_ns, rested_ns;
} cork;

/* Setting the option sends what waits. It is harmless if the number has passed to another file. */
static void release(void)
{
    while (cork.count)
        setsockopt(cork.sockets[--cork.count], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void cork_begin(bool alone)
{
    cork.holding = cork.naps || !alone;
}

void cork_end(void)
{
    cork.holding = false;
    if (cork.count && uv_hrtime() >= cork.release_ns)
        release();
}

bool cork_is_engaged(void)
{
    return cork.writes || cork.naps;
}

static void nap(void)
{
    cork.naps++;
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

void cork_idle(void)
{
    uint64_t now_ns = uv_hrtime();
    int writes = cork.writes;
    cork.writes = 0;
    if (cork.naps && writes) {
        if (now_ns + NAP_NS > cork.release_ns)
            release();
        nap();
        return;
    }
    release();
    bool begins = writes >= BURST_WRITES && now_ns >= cork.rested_ns;
    if (cork.naps && cork.naps < PAYING_NAPS)
        cork.rested_ns = now_ns + REST_NS;
    cork.naps = 0;
    if (begins)
        nap();
}

static bool hold(int fd)
{
    cork.writes++;
    for (int i = 0; i < cork.count; i++)
        if (cork.sockets[i] == fd)
            return true;
    if (cork.count == MAX_SOCKETS)
        return false;
    if (!cork.count)
        cork.release_ns = uv_hrtime() + HOLD_NS;
    cork.sockets[cork.count++] = fd;
    return true;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    return syscall(SYS_sendmsg, fd, message, cork.holding && hold(fd) ? flags | MSG_MORE : flags);
}

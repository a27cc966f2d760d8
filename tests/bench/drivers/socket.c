/* Both ends of a Unix socket, knowing only sizes, so that every server meets the same client.
 *
 *   bench_socket ask PATH REQUEST_FILE REPLY_BYTES COUNT   prints the seconds of each round trip
 *   bench_socket echo PATH REQUEST_FILE REPLY_BYTES COUNT  the least that a server can do */
#include "stopwatch.h"

#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_BYTES = 1 << 20, PATIENCE_MS = 1000 };

static char request[MAX_BYTES], reply[MAX_BYTES];

static void put(int fd, const char *data, size_t bytes)
{
    if (send(fd, data, bytes, 0) != (ssize_t)bytes)
        err(EXIT_FAILURE, "send");
}

static void get(int fd, char *data, size_t bytes)
{
    if (recv(fd, data, bytes, MSG_WAITALL) != (ssize_t)bytes)
        errx(EXIT_FAILURE, "the other end stopped early");
}

static void ask(int fd, size_t request_bytes, size_t reply_bytes, size_t count)
{
    double *clock = calloc(count + 1, sizeof *clock);
    if (!clock)
        err(EXIT_FAILURE, "calloc");
    clock[0] = now_seconds();
    for (size_t i = 1; i <= count; i++) {
        put(fd, request, request_bytes);
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS); /* as our client does */
        get(fd, reply, reply_bytes);
        clock[i] = now_seconds();
    }
    for (size_t i = 0; i < count; i++)
        printf("%g\n", clock[i + 1] - clock[i]);
    free(clock);
}

static void echo(int fd, size_t request_bytes, size_t reply_bytes, size_t count)
{
    while (count--) {
        get(fd, request, request_bytes);
        put(fd, reply, reply_bytes);
    }
}

int main(int argc, char **argv)
{
    FILE *file = argc == 6 ? fopen(argv[3], "rb") : NULL;
    if (!file)
        errx(EXIT_FAILURE, "expected ask|echo PATH REQUEST_FILE REPLY_BYTES COUNT");
    size_t request_bytes = fread(request, 1, sizeof request, file);
    fclose(file);
    size_t reply_bytes = strtoul(argv[4], NULL, 10), count = strtoul(argv[5], NULL, 10);
    if (reply_bytes > sizeof reply)
        errx(EXIT_FAILURE, "a reply has at most %zu bytes", sizeof reply);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[2]);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (strcmp(argv[1], "echo") == 0) {
        if (bind(fd, (void *)&address, sizeof address) != 0 || listen(fd, 1) != 0)
            err(EXIT_FAILURE, "%s", argv[2]);
        puts("ready");
        fflush(stdout);
        echo(accept(fd, NULL, NULL), request_bytes, reply_bytes, count);
    } else {
        if (connect(fd, (void *)&address, sizeof address) != 0)
            err(EXIT_FAILURE, "%s", argv[2]);
        ask(fd, request_bytes, reply_bytes, count);
    }
    return EXIT_SUCCESS;
}

#include "monitor/log.h"

#include "meshplan/error.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <yajl/yajl_gen.h>

/* Clients can cause warnings, and must not be able to fill a disk with them. */
enum { WARNINGS_PER_SECOND = 20 };

static struct {
    pthread_mutex_t lock;
    log_level level;
    yajl_gen json;
    time_t second;
    int warnings;
    int64_t dropped;
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void print(void *stream, const char *text, size_t bytes)
{
    fwrite(text, 1, bytes, stream);
}

bool log_open(log_level level)
{
    static char line[BUFSIZ];
    setvbuf(stderr, line, _IOLBF, sizeof line);
    logger.level = level;
    logger.json = yajl_gen_alloc(NULL);
    return logger.json && yajl_gen_config(logger.json, yajl_gen_print_callback, print, stderr);
}

static void add_text(const char *text)
{
    mp_error printable; /* JSON has no way to say bytes that are not UTF-8 */
    mp_error_set(&printable, MP_OK, "%s", text);
    yajl_gen_string(logger.json, (const unsigned char *)printable.message,
                    strlen(printable.message));
}

static void add_fields(const log_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const log_field *field = &fields[i];
        if (!field->key)
            continue;
        add_text(field->key);
        if (field->text)
            add_text(field->text);
        else
            yajl_gen_integer(logger.json, field->number);
    }
}

/* A line is dropped rather than have the daemon wait for a reader that has stopped. */
static bool admit(log_level level, time_t second)
{
    if (second != logger.second)
        logger.warnings = 0;
    logger.second = second;
    if (level == LEVEL_WARN && ++logger.warnings > WARNINGS_PER_SECOND)
        return false;
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) != 0;
}

void log_write(log_level level, const char *event, const log_field *fields, size_t count)
{
    static const char *const level_names[] = {"error", "warn", "info", "debug"};
    if (level > logger.level)
        return;
    struct timespec now;
    struct tm date;
    char stamp[48];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &date));
    snprintf(stamp + length, sizeof stamp - length, ".%03ldZ", now.tv_nsec / 1000000);

    pthread_mutex_lock(&logger.lock);
    if (admit(level, now.tv_sec)) {
        const log_field common[] = {{"time", stamp, 0},
                                    {"level", level_names[level], 0},
                                    {"event", event, 0},
                                    {logger.dropped ? "dropped" : NULL, NULL, logger.dropped}};
        yajl_gen_map_open(logger.json);
        add_fields(common, sizeof common / sizeof *common);
        add_fields(fields, count);
        yajl_gen_map_close(logger.json);
        yajl_gen_reset(logger.json, "\n");
        logger.dropped = 0;
    } else {
        logger.dropped++;
    }
    pthread_mutex_unlock(&logger.lock);
}

#include "config/config.h"
#include "config/options.h"

#include "meshplan/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct unit {
    const char *suffix;
    int64_t scale;
} unit;

typedef struct quantity {
    const char *expected;
    unit units[14];
} quantity;

#define KIB INT64_C(1024)
#define SECOND_US INT64_C(1000000)

/* clang-format off */
static const quantity quantities[] = {
    [OPTION_COUNT] = {"a whole number", {{"", 1}}},
    [OPTION_BYTES] = {"a size such as 512MiB",
        {{"", 1}, {"B", 1}, {"kB", 1000}, {"MB", 1000000}, {"GB", 1000000000},
         {"KiB", KIB}, {"MiB", KIB << 10}, {"GiB", KIB << 20}, {"TiB", KIB << 30},
         {"Ki", KIB}, {"Mi", KIB << 10}, {"Gi", KIB << 20}, {"Ti", KIB << 30}}},
    [OPTION_DURATION] = {"a time with its unit, such as 250ms",
        {{"us", 1}, {"ms", 1000}, {"s", SECOND_US}, {"m", 60 * SECOND_US},
         {"h", 3600 * SECOND_US}, {"d", 86400 * SECOND_US}}},
};
/* clang-format on */

/* Whether `text` is the word, whatever its letter case and the space around it. */
static bool spells(const char *text, const char *word, size_t length)
{
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    return !strncasecmp(text, word, length) && !text[length + strspn(text + length, space)];
}

/* The place of `text` among words with '|' between them, or -1. */
static int find_word(const char *text, const char *words)
{
    for (int index = 0; *words; index++) {
        size_t length = strcspn(words, "|");
        if (spells(text, words, length))
            return index;
        words += length + (words[length] == '|');
    }
    return -1;
}

/* In bytes, microseconds or ones; -1 if it is no such quantity. */
static double read_quantity(option_kind kind, const char *text)
{
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix == text || !(number >= 0) || (kind == OPTION_COUNT && strpbrk(text, ".eE")))
        return -1;
    for (const unit *each = quantities[kind].units; each->suffix; each++)
        if (spells(suffix, each->suffix, strlen(each->suffix)))
            return number * (double)each->scale;
    return number == 0 && spells(suffix, "", 0) ? 0 : -1;
}

static mp_status read_number(const option *row, const char *text, int64_t *out, mp_error *err)
{
    if (!row->value) {
        int word = find_word(text, "false|true|0|1|no|yes|off|on");
        *out = word % 2;
        return word < 0 ? mp_fail(err, MP_EINVAL, "expected true or false") : MP_OK;
    }
    if (row->kind == OPTION_CHOICE) {
        *out = find_word(text, row->value);
        return *out < 0 ? mp_fail(err, MP_EINVAL, "expected one of %s", row->value) : MP_OK;
    }
    double number = read_quantity(row->kind, text);
    if (number < read_quantity(row->kind, row->min) || number > read_quantity(row->kind, row->max))
        return mp_fail(err, MP_EINVAL, "expected %s, from %s to %s", quantities[row->kind].expected,
                       row->min, row->max);
    *out = (int64_t)number;
    return MP_OK;
}

/* `source` is the flag or the variable that gave the text. */
static mp_status assign(config *settings, const option *row, const char *source, const char *text,
                        mp_error *err)
{
    void *field = (char *)settings + row->offset;
    if (row->kind == OPTION_TEXT)
        *(const char **)field = *text ? text : NULL;
    else if (read_number(row, text, field, err) != MP_OK)
        return mp_error_prefix(err, MP_EINVAL, "%s is \"%s\"; ", source, text);
    return MP_OK;
}

static mp_status find_flag(const char *flag, const option **out, mp_error *err)
{
    const char *name = strcmp(flag, "-h") ? flag + strspn(flag, "-") : "help";
    const char *nearest = "help";
    *out = NULL;
    for (const option *row = options; row->name; row++) {
        if (mp_name_distance(name, row->name) < mp_name_distance(name, nearest))
            nearest = row->name;
        if (!strcmp(name, row->name))
            *out = row;
    }
    if (flag[0] != '-')
        return mp_fail(err, MP_EINVAL, "unexpected argument; every value follows a flag");
    if (!*out)
        return mp_fail(err, MP_EINVAL, "unknown option %s; the nearest is --%s", flag, nearest);
    return MP_OK;
}

static mp_status read_flags(int argc, char **argv, config *settings, mp_error *err)
{
    for (int i = 1; i < argc; i++) {
        const char *equals = strchr(argv[i], '='), *value = equals ? equals + 1 : "true";
        char flag[OPTION_VARIABLE_BYTES];
        snprintf(flag, sizeof flag, "%.*s", (int)strcspn(argv[i], "="), argv[i]);
        const option *row;
        MP_TRY(find_flag(flag, &row, err));
        if (row->value && !equals) {
            if (++i == argc || !strncmp(argv[i], "--", 2))
                return mp_fail(err, MP_EINVAL, "%s needs a value: %s", flag, row->value);
            value = argv[i];
        }
        MP_TRY(assign(settings, row, flag, value, err));
    }
    return MP_OK;
}

static mp_status check_together(const config *settings, mp_error *err)
{
    int tls_files = !!settings->tls_cert + !!settings->tls_key + !!settings->tls_ca;
    if (!settings->grpc) /* the same variables may be meant for the command */
        return MP_OK;
    if (tls_files && tls_files < 3)
        return mp_fail(err, MP_EINVAL,
                       "mutual TLS needs all of --tls-cert, --tls-key and --tls-ca");
    if (tls_files && settings->grpc_insecure)
        return mp_fail(err, MP_EINVAL, "--grpc-insecure contradicts --tls-cert; give one of them");
    return MP_OK;
}

mp_status config_parse(int argc, char **argv, config *out, mp_error *err)
{
    *out = (config){0};
    for (const option *row = options; row->name; row++) {
        char variable[OPTION_VARIABLE_BYTES];
        option_variable(row, variable);
        const char *text = row->kind == OPTION_ACTION ? NULL : getenv(variable);
        if (!text || !*text)
            text = row->fallback;
        if (text)
            MP_TRY(assign(out, row, variable, text, err));
    }
    MP_TRY(read_flags(argc, argv, out, err));
    return check_together(out, err);
}

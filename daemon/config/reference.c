#include "config/reference.h"

#include "config/options.h"

#include <stdio.h>
#include <string.h>

#define SUMMARY "planning daemon for distributed tensors"
#define DESCRIPTION                                                                              \
    "meshpland answers workers on a Unix socket, and everyone else over gRPC, with plans that\n" \
    "move tensors between layouts. It runs in the foreground. No option changes a plan.\n"
#define SYNTAX                                                                                    \
    "Each setting can also be given as an environment variable: MESHPLAN_ and its name, as in\n"  \
    "MESHPLAN_CACHE_BYTES. A flag wins over a variable, and an empty variable counts as unset.\n" \
    "A SIZE is a number with KiB, MiB, GiB, TiB, kB, MB, GB or no unit, and a TIME is a number\n" \
    "with us, ms, s, m, h or d. A switch's variable is true or false.\n"
#define EXIT_STATUS                                                                            \
    "The exit status is 0 after a shutdown on request, 1 if the daemon could not start, and\n" \
    "2 if an option is wrong.\n"

enum { HELP_COLUMNS = 90, HELP_INDENT = 6, SENTENCE_BYTES = 256 };

/* The row's help with its default. */
static const char *describe(const option *row, char text[SENTENCE_BYTES])
{
    if (!row->fallback)
        return row->help;
    snprintf(text, SENTENCE_BYTES, "%s Default: %s.", row->help, row->fallback);
    return text;
}

static void print_wrapped(const char *text)
{
    while (*text) {
        int length = (int)strlen(text);
        if (length > HELP_COLUMNS - HELP_INDENT)
            length = (int)((const char *)memrchr(text, ' ', HELP_COLUMNS - HELP_INDENT) - text);
        printf("%*s%.*s\n", HELP_INDENT, "", length, text);
        text += length + (text[length] == ' ');
    }
}

static void print_escaped(const char *text, char special)
{
    for (; *text; text++)
        printf("%s%c", *text == special ? "\\" : "", *text);
}

void reference_print_help(void)
{
    printf("Usage: meshpland [OPTION...]\n\n" DESCRIPTION);
    for (const option *row = options; row->name; row++) {
        char text[SENTENCE_BYTES];
        if (row->section)
            printf("\n%s:\n", row->section);
        printf("  --%s%s%s\n", row->name, row->value ? " " : "", row->value ? row->value : "");
        print_wrapped(describe(row, text));
    }
    printf("\n" SYNTAX);
}

void reference_print_manual(void)
{
    printf(".TH MESHPLAND 8 \"\" \"meshplan " MESHPLAN_VERSION "\"\n"
           ".SH NAME\nmeshpland \\- " SUMMARY "\n.SH SYNOPSIS\n.B meshpland\n.RI [ OPTION ...]\n"
           ".SH DESCRIPTION\n" DESCRIPTION ".SH OPTIONS\n" SYNTAX);
    for (const option *row = options; row->name; row++) {
        char text[SENTENCE_BYTES];
        if (row->section)
            printf(".SS %s\n", row->section);
        printf(".TP\n\\fB\\-\\-");
        print_escaped(row->name, '-');
        printf("\\fR \\fI%s\\fR\n%s\n", row->value ? row->value : "", describe(row, text));
    }
    printf(".SH EXIT STATUS\n" EXIT_STATUS ".SH SEE ALSO\n.BR meshplan (1)\n");
}

void reference_print_markdown(void)
{
    printf("<!-- Made from daemon/config/options.c: meshpland --markdown > docs/options.md -->\n"
           "# Options of meshpland\n\n" DESCRIPTION
           "[Operations](operations.md) shows them in use.\n\n" SYNTAX "\n" EXIT_STATUS);
    for (const option *row = options; row->name; row++) {
        if (row->section)
            printf("\n## %s\n\n| Option | Default | Range | Meaning |\n|---|---|---|---|\n",
                   row->section);
        printf("| `--%s%s", row->name, row->value ? " " : "");
        print_escaped(row->value ? row->value : "", '|');
        printf("` | %s | ", row->fallback ? row->fallback : "");
        if (row->min)
            printf("%s to %s", row->min, row->max);
        printf(" | %s |\n", row->help);
    }
}

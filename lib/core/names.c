#include "meshplan/names.h"

#include <string.h>
#include <strings.h>

enum { MAX_LETTERS = 63 };

static bool same_letter(const char *a, const char *b)
{
    return strncasecmp(a, b, 1) == 0;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

int mp_name_distance(const char *a, const char *b)
{
    int rows = (int)strnlen(a, MAX_LETTERS), columns = (int)strnlen(b, MAX_LETTERS);
    uint8_t edits[MAX_LETTERS + 1][MAX_LETTERS + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int best = i + j;
            if (i > 0 && j > 0) {
                best = least(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = least(best, edits[i - 1][j - 1] + !same_letter(a + i - 1, b + j - 1));
            }
            if (i > 1 && j > 1 && same_letter(a + i - 1, b + j - 2) &&
                same_letter(a + i - 2, b + j - 1))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[rows][columns];
}

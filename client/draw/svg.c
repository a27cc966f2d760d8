#include "draw/svg.h"

void mp_svg_open(FILE *out, double width, double height)
{
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" "
            "viewBox=\"0 0 %.0f %.0f\" font-family=\"monospace\" font-size=\"13\">\n",
            width, height, width, height);
    mp_svg_rect(out, (mp_svg_box){0, 0, width, height}, "#fff", "none");
}

void mp_svg_close(FILE *out)
{
    fputs("</svg>\n", out);
}

/* Whole pixels look sharp, and are written alike in every locale. */
void mp_svg_rect(FILE *out, mp_svg_box box, const char *fill, const char *stroke)
{
    int left = (int)(box.x + 0.5), right = (int)(box.x + box.width + 0.5);
    int top = (int)(box.y + 0.5), bottom = (int)(box.y + box.height + 0.5);
    fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\" stroke=\"%s\"/>\n",
            left, top, right - left, bottom - top, fill, stroke);
}

void mp_svg_text(FILE *out, double x, double y, const char *anchor, const char *colour,
                 const char *text)
{
    if (!*text)
        return;
    fprintf(out, "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\" fill=\"%s\">", x, y + 4.4, anchor,
            colour);
    for (; *text; text++)
        if (*text == '<' || *text == '>' || *text == '&')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    fputs("</text>\n", out);
}

const char *mp_svg_colour(int32_t number)
{
    static const char *const colours[] = {
        "#8ec1f5", "#ffbf7d", "#94d8a0", "#f5a3b0", "#c4adf0", "#f2de72", "#7fd8d8", "#cfb296",
        "#5f9fe0", "#ee9a50", "#5fb875", "#e07a8c", "#a085dd", "#d1b93e", "#4db6b6", "#b0b7c0",
    };
    return colours[(size_t)number % (sizeof colours / sizeof *colours)];
}

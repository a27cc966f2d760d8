/* The few SVG elements that pictures are made of. They carry their own styles, since a style sheet
 * would reach the whole of a notebook that shows one. */
#ifndef MESHPLAN_DRAW_SVG_H
#define MESHPLAN_DRAW_SVG_H

#include <stdint.h>
#include <stdio.h>

enum { MP_SVG_LETTER = 8, MP_SVG_LINE = 22, MP_SVG_MARGIN = 12 }; /* in pixels */

#define MP_SVG_INK "#24292f"
#define MP_SVG_FAINT "#6e7781"

typedef struct mp_svg_box {
    double x, y, width, height;
} mp_svg_box;

void mp_svg_open(FILE *out, double width, double height);
void mp_svg_close(FILE *out);
/* `stroke` may be "none". */
void mp_svg_rect(FILE *out, mp_svg_box box, const char *fill, const char *stroke);
/* `y` is the middle of the line; `anchor` is "start", "middle" or "end". */
void mp_svg_text(FILE *out, double x, double y, const char *anchor, const char *colour,
                 const char *text);
/* Neighbouring numbers get colours that are far apart. */
const char *mp_svg_colour(int32_t number);

#endif

#include "draw/draw.h"
#include "draw/grid.h"
#include "draw/svg.h"

enum { TALL_ENOUGH = 36, WIDE_ENOUGH = 64, LEAST_SIDE = 144 };

/* Pixels for the whole dimension. */
static double side(const mp_bands *bands, double cell)
{
    double least = bands->dim < 0 ? cell : LEAST_SIDE, pixels = cell * (double)bands->count;
    return pixels > least ? pixels : least;
}

/* Bands are to scale, but none is shorter than `least`. Returns where band `index` starts. */
static double edge(const mp_bands *bands, size_t index, double pixels, double least)
{
    double at = 0;
    for (const mp_band *band = bands->band; band < bands->band + index; band++) {
        double length =
            pixels * (double)(band->span.stop - band->span.start) / (double)bands->extent;
        at += length > least ? length : least;
    }
    return at;
}

typedef struct picture {
    const mp_grid *grid;
    double cell_width, left;
    mp_radix tiles; /* numbers the tiles, for their colours */
    FILE *out;
} picture;

static double column_x(const picture *p, size_t column)
{
    double roomy = p->cell_width > WIDE_ENOUGH ? p->cell_width : WIDE_ENOUGH;
    return p->left + edge(&p->grid->across, column, side(&p->grid->across, roomy), p->cell_width);
}

static double row_y(const picture *p, size_t row)
{
    return edge(&p->grid->down, row, side(&p->grid->down, TALL_ENOUGH), MP_SVG_LINE);
}

static void draw_panel(const picture *p, int32_t offset, double top)
{
    const mp_bands *down = &p->grid->down, *across = &p->grid->across;
    for (size_t row = 0; row < down->count; row++) {
        mp_svg_box box = {.y = top + row_y(p, row), .height = row_y(p, row + 1) - row_y(p, row)};
        double middle = box.y + box.height / 2;
        mp_svg_text(p->out, p->left - MP_SVG_LETTER, middle, "end", MP_SVG_FAINT,
                    mp_grid_label(down, row).text);
        for (size_t column = 0; column < across->count; column++) {
            int32_t position = offset + down->band[row].offset + across->band[column].offset;
            box.x = column_x(p, column);
            box.width = column_x(p, column + 1) - box.x;
            double centre = box.x + box.width / 2;
            if (!row)
                mp_svg_text(p->out, centre, top - MP_SVG_LINE / 2.0, "middle", MP_SVG_FAINT,
                            mp_grid_label(across, column).text);
            mp_svg_rect(p->out, box, mp_svg_colour(mp_radix_index(&p->tiles, position)),
                        MP_SVG_INK);
            mp_svg_text(p->out, centre, middle, "middle", MP_SVG_INK,
                        mp_grid_holders(p->grid, position).text);
        }
    }
}

mp_status mp_draw_tiles_svg(mp_arena *arena, const mp_mesh *mesh, const mp_layout *layout,
                            const mp_shape *shape, FILE *out, mp_error *err)
{
    mp_grid grid;
    MP_TRY(mp_grid_build(arena, mesh, layout, shape, &grid, err));
    picture p = {
        .grid = &grid,
        .cell_width = (mp_grid_widest_cell(&grid) + 2) * MP_SVG_LETTER,
        .left = MP_SVG_MARGIN + (mp_grid_widest_label(&grid.down) + 1) * MP_SVG_LETTER,
        .out = out,
    };
    mp_radix_complement(&grid.copies, mesh->rank_count, &p.tiles);
    mp_phrase remark = mp_grid_remark(&grid);
    int letters = grid.title.length > remark.length ? grid.title.length : remark.length;
    double text_end = MP_SVG_MARGIN + letters * MP_SVG_LETTER;
    double grid_end = column_x(&p, grid.across.count);
    double heading = grid.deep_count ? 1.5 * MP_SVG_LINE : 0;
    double panel_height = heading + MP_SVG_LINE + row_y(&p, grid.down.count);
    double top = MP_SVG_MARGIN + MP_SVG_LINE,
           bottom = top + (double)grid.panel_count * panel_height;

    mp_svg_open(out, (text_end > grid_end ? text_end : grid_end) + MP_SVG_MARGIN,
                bottom + (remark.length ? MP_SVG_LINE : 0) + MP_SVG_MARGIN);
    mp_svg_text(out, MP_SVG_MARGIN, top - MP_SVG_LINE / 2.0, "start", MP_SVG_INK, grid.title.text);
    for (size_t panel = 0; panel < grid.panel_count; panel++) {
        int32_t offset;
        double y = top + (double)panel * panel_height;
        mp_svg_text(out, MP_SVG_MARGIN, y + MP_SVG_LINE, "start", MP_SVG_INK,
                    mp_grid_panel(&grid, panel, &offset).text);
        draw_panel(&p, offset, y + heading + MP_SVG_LINE);
    }
    mp_svg_text(out, MP_SVG_MARGIN, bottom + MP_SVG_LINE * 0.75, "start", MP_SVG_FAINT,
                remark.text);
    mp_svg_close(out);
    return MP_OK;
}

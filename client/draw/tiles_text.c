#include "draw/draw.h"
#include "draw/grid.h"

typedef struct table {
    const mp_grid *grid;
    int margin, width; /* in characters: of the row labels, and inside a cell */
    FILE *out;
} table;

static void print_rule(const table *t, const char *left, const char *middle, const char *right)
{
    fprintf(t->out, "%*s%s", t->margin, "", left);
    for (size_t column = 0; column < t->grid->across.count; column++) {
        for (int i = 0; i < t->width; i++)
            fputs("─", t->out);
        fputs(column + 1 < t->grid->across.count ? middle : right, t->out);
    }
    fputc('\n', t->out);
}

/* Returns the room that is left after the text. */
static int print_centred(const table *t, int before, mp_phrase phrase)
{
    int room = t->width - phrase.length;
    fprintf(t->out, "%*s%s", before + room / 2, "", phrase.text);
    return room - room / 2;
}

static void print_panel(const table *t, int32_t offset)
{
    const mp_bands *down = &t->grid->down, *across = &t->grid->across;
    if (mp_grid_widest_label(across)) {
        int gap = t->margin;
        for (size_t column = 0; column < across->count; column++)
            gap = print_centred(t, gap + 1, mp_grid_label(across, column));
        fputc('\n', t->out);
    }
    print_rule(t, "┌", "┬", "┐");
    for (size_t row = 0; row < down->count; row++) {
        if (row)
            print_rule(t, "├", "┼", "┤");
        fprintf(t->out, "%-*s│", t->margin, mp_grid_label(down, row).text);
        for (size_t column = 0; column < across->count; column++) {
            int32_t position = offset + down->band[row].offset + across->band[column].offset;
            fprintf(t->out, "%*s│", print_centred(t, 0, mp_grid_holders(t->grid, position)), "");
        }
        fputc('\n', t->out);
    }
    print_rule(t, "└", "┴", "┘");
}

mp_status mp_draw_tiles_text(mp_arena *arena, const mp_mesh *mesh, const mp_layout *layout,
                             const mp_shape *shape, FILE *out, mp_error *err)
{
    mp_grid grid;
    MP_TRY(mp_grid_build(arena, mesh, layout, shape, &grid, err));
    int labels = mp_grid_widest_label(&grid.down);
    table t = {&grid, labels + (labels > 0), mp_grid_widest_cell(&grid) + 2, out};
    fprintf(out, "%s\n", grid.title.text);
    for (size_t panel = 0; panel < grid.panel_count; panel++) {
        int32_t offset;
        mp_phrase heading = mp_grid_panel(&grid, panel, &offset);
        if (heading.length)
            fprintf(out, "\n%s\n", heading.text);
        print_panel(&t, offset);
    }
    mp_phrase remark = mp_grid_remark(&grid);
    if (remark.length)
        fprintf(out, "%s\n", remark.text);
    return MP_OK;
}

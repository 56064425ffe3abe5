#include "report/grid.h"

#include <stdarg.h>

#include "base/text.h"
#include "report/page.h"

static void add_cell(struct grid *grid, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static void add_cell(struct grid *grid, const char *format, va_list arguments)
{
    int row = grid->rows - 1;

    if (grid->filled[row] < GRID_COLUMNS)
        vsnprintf(grid->cells[row][grid->filled[row]++], GRID_CELL_SIZE, format, arguments);
}

void grid_row(struct grid *grid, const char *format, ...)
{
    va_list arguments;

    grid->rows += grid->rows < GRID_ROWS;
    va_start(arguments, format);
    add_cell(grid, format, arguments);
    va_end(arguments);
}

void grid_cell(struct grid *grid, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_cell(grid, format, arguments);
    va_end(arguments);
}

void grid_print(FILE *out, const struct grid *grid)
{
    int widths[GRID_COLUMNS] = {0};

    for (int row = 0; row < grid->rows; row++)
        for (int column = 0; column < grid->filled[row]; column++)
            widths[column] = max_int(widths[column], text_width(grid->cells[row][column]));
    for (int row = 0; row < grid->rows; row++) {
        for (int column = 0; column < grid->filled[row]; column++) {
            const char *text = grid->cells[row][column];
            int room = widths[column] - text_width(text);
            fprintf(out, "  %*s%s%*s", column ? room : 0, "", text, column ? 0 : room, "");
        }
        fputc('\n', out);
    }
}

void grid_print_html(FILE *out, const struct grid *grid)
{
    fputs("<div class='grid-table'><table>\n", out);
    for (int row = 0; row < grid->rows; row++) {
        fputs("<tr>", out);
        for (int column = 0; column < grid->filled[0]; column++) {
            fputs(row == 0 ? "<th>" : column == 0 ? "<td class='name'>" : "<td>", out);
            page_text(out, grid->cells[row][column]);
        }
        fputc('\n', out);
    }
    fputs("</table></div>\n", out);
}

/* The part of the HTML renderer that draws charts. They take their colours from its style sheet. */
#pragma once

#include <stdio.h>

#include "report/chart.h"

/* Prints the legend, and then the chart as inline SVG. */
void svg_print_chart(FILE *out, const struct chart *chart);

/* Prints up to `width` characters as plain text, in an element or attribute of SVG or HTML. */
void print_escaped(FILE *out, const char *text, int width);

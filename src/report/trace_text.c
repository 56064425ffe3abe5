
#include "base/text.h"
#include "report/trace_words.h"

enum { LINE_WIDTH = 100, RANKS_SHOWN = 16, KERNELS_SHOWN = 12, KERNEL_WIDTH = 56 };

static void print_wrapped(FILE *out, const char *text)
{
    while (strlen(text) > LINE_WIDTH) {
        const char *blank = memrchr(text, ' ', LINE_WIDTH + 1);
        if (!blank)
            break;
        fprintf(out, "%.*s\n", (int)(blank - text), text);
        text = blank + 1;
    }
    fprintf(out, "%s\n", text);
}

/* Right-aligns by characters, where printf would count bytes. */
static void print_cell(FILE *out, const char *text)
{
    fprintf(out, "%*s%s", max_int(10 - text_width(text), 1), "", text);
}

static void print_outlay(FILE *out, const struct breakdown *breakdown, struct outlay outlay)
{
    print_cell(out, phrase_of_time(outlay.time_s).text);
    print_cell(out, phrase_of_part(breakdown, outlay.time_s).text);
    if (has_energy(breakdown))
        print_cell(out, phrase_of(outlay.energy_j, "J").text);
}

static void print_outlay_headings(FILE *out, const struct breakdown *breakdown)
{
    fprintf(out, "%10s%10s%s", "time", "share", has_energy(breakdown) ? "    energy" : "");
}

static void print_classes(FILE *out, const struct breakdown *breakdown)
{
    fputc('\n', out);
    print_outlay_headings(out, breakdown);
    fputs("  class\n", out);
    for (int i = 0; i < known_classes(breakdown); i++) {
        print_outlay(out, breakdown, breakdown->spent[i]);
        fprintf(out, "  %s\n",
                breakdown->summary && i == COMMUNICATION ? "communication" : time_class_names[i]);
    }
}

static void print_ranks(FILE *out, const struct breakdown *breakdown)
{
    static const char *const headings[] = {"compute", "memory", "comm.", "copies", "idle"};
    const struct rank_account *ranks[RANKS_SHOWN];
    int count = choose_ranks(breakdown, RANKS_SHOWN, ranks);

    fputc('\n', out);
    for (int i = 0; i < known_classes(breakdown); i++)
        print_cell(out, headings[i]);
    fprintf(out, "%10s%s\n", "waited", has_energy(breakdown) ? "    energy" : "");
    for (int row = 0; row < count; row++) {
        for (int i = 0; i < known_classes(breakdown); i++)
            print_cell(out, phrase_of_time(ranks[row]->spent[i].time_s).text);
        print_cell(out, phrase_of_time(ranks[row]->waited_s).text);
        if (has_energy(breakdown))
            print_cell(out, phrase_of(metered_energy_j(ranks[row]->metered), "J").text);
        fprintf(out, "  %s\n", ranks[row]->name);
    }
    text_print_rest(out, breakdown->rank_count - count);
}

static void print_kernels(FILE *out, const struct breakdown *breakdown)
{
    int count = min_int(breakdown->kernel_count, KERNELS_SHOWN);

    fputc('\n', out);
    print_outlay_headings(out, breakdown);
    fprintf(out, "%10s  %-16skernel\n", "calls", "class");
    for (int i = 0; i < count; i++) {
        const struct kernel_account *kernel = &breakdown->by_kernel[i];
        struct phrase name = phrase_of_kernel(kernel->name);

        name.text[KERNEL_WIDTH] = '\0';
        text_make_printable(name.text);
        print_outlay(out, breakdown, kernel->own);
        fprintf(out, "%10.0f  %-16s%s\n", kernel->total.calls, phrase_of_class(kernel).text,
                name.text);
    }
    text_print_rest(out, breakdown->kernel_count - count);
}

void text_print_traces(FILE *out, const struct trace_result *result)
{
    const struct breakdown *breakdown = result->breakdown;

    print_wrapped(out, say_breakdown(result).text);
    print_classes(out, breakdown);
    if (breakdown->rank_count > 1)
        print_ranks(out, breakdown);
    print_kernels(out, breakdown);
    fputc('\n', out);
    print_wrapped(out, say_classes(breakdown).text);
    if (has_energy(breakdown))
        print_wrapped(out, say_alignment(breakdown).text);
}

#include "report/page.h"

#include <limits.h>

#include "base/text.h"

enum { WORDS_MAX = 64, WORD_MAX = 300 };

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2430;--soft:#5b6675;--line:#dfe3e8;--card:#f5f7f9}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6eaef;--soft:#a3adba;--line:#39414c;"
    "--card:#222830}}"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);max-width:960px;margin:2rem auto;"
    "padding:0 1rem}"
    "h1{margin:0;font-size:1.6rem}h2{margin:2rem 0 0;font-size:1.15rem}"
    "h3{margin:.8rem 0 0;font-size:1rem}p{margin:.3rem 0;color:var(--soft)}"
    "code{overflow-wrap:anywhere}"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(170px,1fr));gap:12px;"
    "margin:1.2rem 0}"
    ".tiles div,.warning{background:var(--card);border-radius:8px;padding:.7rem 1rem}"
    ".tiles b{display:block;font-size:1.4rem}.tiles small{color:var(--soft)}"
    ".warning{border-left:4px solid #f08a3c;color:var(--ink)}"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums;margin:.6rem 0}"
    "th,td{text-align:right;padding:.3rem .6rem;border-bottom:1px solid var(--line)}"
    "th:first-child{text-align:left}"
    ".grid-table{overflow-x:auto;font-size:13px}.grid-table td{white-space:nowrap}"
    ".grid-table th{overflow-wrap:normal;vertical-align:bottom}"
    "svg{width:100%;display:block}svg text{fill:var(--soft);font-size:13px}"
    "svg .note{fill:var(--ink);font-weight:600}"
    "svg .pass{fill:#1c2430;font-size:11px;text-anchor:middle;pointer-events:none}"
    ".grid{stroke:var(--line)}.curve{fill:none;stroke:var(--soft);stroke-width:2}"
    ".dot{fill:var(--soft)}.before{fill:#f08a3c}.after{fill:#4a90d9}"
    ".legend span{display:inline-block;width:160px;height:10px;border-radius:5px}"
    ".answer{font-size:1.15rem;color:var(--ink);margin:1rem 0}"
    "td.name,th{overflow-wrap:anywhere}td.name{text-align:left}tr.chosen{font-weight:600}"
    ".line{fill:none;stroke:currentColor;stroke-width:1.5;stroke-linecap:round;"
    "stroke-linejoin:round}.band{stroke:currentColor;opacity:.3}.bar{fill:currentColor}"
    "svg .row{font:12px ui-monospace,Menlo,monospace}"
    ".prose td,.prose th{text-align:left;vertical-align:top}.prose th{white-space:nowrap}"
    ".limit{stroke:var(--ink);stroke-dasharray:6 4}"
    ".key span{margin-right:1rem;display:inline-block}"
    ".key i{display:inline-block;width:12px;height:12px;margin-right:5px;border-radius:3px;"
    "background:currentColor}"
    ".s0{color:#4a90d9}.s1{color:#f08a3c}.s2{color:#2fa58a}.s3{color:#98a1ad}.s4{color:#b07cd8}"
    ".s5{color:#d9566b}.s6{color:#c2a82c}.s7{color:#8a6d56}";

void page_open(FILE *out, const char *title)
{
    fprintf(out,
            "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
            "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
            "<title>%s</title>\n<style>%s</style>\n<h1>%s</h1>\n",
            title, style, title);
}

void page_name(FILE *out, const char *name, int most)
{
    for (; *name; name++) {
        bool continues = (*name & 0xc0) == 0x80;

        if (!continues && most-- == 0) {
            fputs("\u2026", out);
            return;
        }
        if ((unsigned char)*name < ' ')
            fputc(' ', out);
        else if (strchr("<>&\"'", *name))
            fprintf(out, "&#%d;", *name);
        else
            fputc(*name, out);
    }
}

void page_text(FILE *out, const char *text)
{
    page_name(out, text, INT_MAX);
}

void page_words(FILE *out, char *const *words)
{
    fputs("<p><code>", out);
    for (int i = 0; words[i] && i <= WORDS_MAX; i++) {
        page_name(out, words[i], i < WORDS_MAX ? WORD_MAX : 0);
        fputc(' ', out);
    }
    fputs("</code></p>\n", out);
}

static void print_paragraph(FILE *out, const char *attributes, const char *text)
{
    fprintf(out, "<p%s>", attributes);
    page_text(out, text);
    fputs("</p>\n", out);
}

void page_paragraph(FILE *out, const char *text)
{
    print_paragraph(out, "", text);
}

void page_answer(FILE *out, const char *text)
{
    print_paragraph(out, " class='answer'", text);
}

void page_notice(FILE *out, const char *text)
{
    print_paragraph(out, " class='warning'", text);
}

void page_warnings(FILE *out, const struct warnings *warnings)
{
    for (int i = 0; i < warnings->count; i++)
        page_notice(out, warnings->text[i]);
}

void page_tile(FILE *out, const char *name, const char *value, const char *basis)
{
    fprintf(out, "<div>%s<b>%s</b><small>%s</small></div>\n", name, value, basis);
}

void page_rest(FILE *out, int count)
{
    if (count > 0)
        fprintf(out, "<p>And %d more, which <code>--json</code> lists.</p>\n", count);
}

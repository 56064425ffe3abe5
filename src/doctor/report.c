#include "doctor/report.h"

#include "base/file.h"
#include "base/json.h"
#include "base/phrase.h"
#include "base/text.h"
#include "report/page.h"

static const char *const grades[] = {
    [GRADE_OK] = "ok",
    [GRADE_NOTE] = "note",
    [GRADE_NO_SAVING] = "no saving",
    [GRADE_NO_MEASURING] = "no measuring",
};

static struct sentence answer_of(const struct checkup *checkup)
{
    struct sentence answer = {
        "Wattshed can measure no GPU here. It can still analyze, plan and simulate."};

    if (checkup_can_measure(checkup))
        text_format(answer.text, sizeof answer.text, "Wattshed can measure %d %sGPU%s here, %s.",
                    checkup->readable_gpus, checkup->simulated ? "simulated " : "",
                    checkup->readable_gpus == 1 ? "" : "s",
                    checkup_can_save(checkup) ? "and nothing was found to stop it saving energy"
                                              : "but cannot save energy as things are");
    return answer;
}

void text_print_checkup(FILE *out, const struct checkup *checkup)
{
    fprintf(out, "%s\n\n", answer_of(checkup).text);
    for (int i = 0; i < checkup->count; i++) {
        const struct finding *finding = &checkup->findings[i];

        fprintf(out, "  %-14s%-11s%s\n", grades[finding->grade], finding->subject, finding->text);
        if (finding->remedy)
            fprintf(out, "%27sTo fix: %s\n", "", finding->remedy);
    }
}

static json_t *json_of_capabilities(const struct capabilities *capabilities)
{
    bool read = !*capabilities->fault.text;

    return json_pack(
        "{ss? ss? so so so}",                            //
        "uuid", read ? capabilities->facts.uuid : NULL,  //
        "model", read ? capabilities->facts.name : NULL, //
        "limit_w",
        capabilities->facts.limit_w ? json_integer(capabilities->facts.limit_w) : json_null(), //
        "power_w", read ? number_or_null(capabilities->power_w) : json_null(),                 //
        "counter_period_s", read ? number_or_null(capabilities->period_s) : json_null());
}

json_t *json_of_checkup(const struct checkup *checkup)
{
    json_t *gpus = json_array(), *findings = json_array();

    for (int i = 0; gpus && i < checkup->gpus; i++)
        gpus = json_append(gpus, json_of_capabilities(&checkup->capabilities[i]));
    for (int i = 0; findings && i < checkup->count; i++) {
        const struct finding *finding = &checkup->findings[i];
        findings =
            json_append(findings, json_pack("{ss ss ss ss?}", "grade", grades[finding->grade],
                                            "subject", finding->subject, "text", finding->text,
                                            "remedy", finding->remedy));
    }
    return json_pack("{si ss sb sb so so}",                                  //
                     "version", RESULT_VERSION,                              //
                     "basis", checkup->simulated ? "simulated" : "measured", //
                     "can_measure", checkup_can_measure(checkup),            //
                     "can_save", checkup_can_save(checkup),                  //
                     "by_gpu", gpus,                                         //
                     "findings", findings);
}

bool html_write_checkup(const char *path, const struct checkup *checkup, struct error *error)
{
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "What this machine allows");
    page_answer(page.file, answer_of(checkup).text);
    fputs("<table class='prose'>\n<tr><th>Part<th>Result<th>Finding<th>To fix\n", page.file);
    for (int i = 0; i < checkup->count; i++) {
        const struct finding *finding = &checkup->findings[i];

        fprintf(page.file, "<tr%s><th>%s<td>%s<td>",
                finding->grade >= GRADE_NO_SAVING ? " class='chosen'" : "", finding->subject,
                grades[finding->grade]);
        page_text(page.file, finding->text);
        fputs("<td>", page.file);
        page_text(page.file, finding->remedy ? finding->remedy : "");
        fputc('\n', page.file);
    }
    fputs("</table>\n<p>No GPU was changed, so whether its driver accepts a clock is untried: "
          "<code>wattshed doctor --exercise</code> tries it.</p>\n",
          page.file);
    return draft_commit(&page, error);
}

#include "doctor/checkup_report.h"

#include "base/json.h"

static const char *const grades[] = {
    [GRADE_OK] = "ok",
    [GRADE_NOTE] = "note",
    [GRADE_NO_SAVING] = "no saving",
    [GRADE_NO_MEASURING] = "no measuring",
};

void describe_checkup(struct document *document, const struct machine_check *machine_check)
{
    document->title = "What this machine allows";
    if (machine_check_can_measure(machine_check))
        document_answer(
            document, "Wattshed can measure %d %sGPU%s here, %s.", machine_check->readable_gpus,
            machine_check->simulated ? "simulated " : "", plural(machine_check->readable_gpus),
            machine_check_can_save(machine_check) ? "and nothing was found to stop it saving energy"
                                                  : "but cannot save energy as things are");
    else
        document_answer(
            document, "Wattshed can measure no GPU here. It can still analyze, plan and simulate.");
    for (int i = 0; i < machine_check->count; i++) {
        const struct finding *finding = &machine_check->findings[i];

        document_row(document)->highlighted = finding->grade >= GRADE_NO_SAVING;
        document_name(document, "Result", grades[finding->grade]);
        document_name(document, "Part", finding->subject);
        document_words(document, "Finding", "%s", finding->text);
        if (finding->remedy)
            document_detail(document, "To fix: %s", finding->remedy);
    }
    document_caption(document,
                     "No GPU was changed, so whether its driver accepts a clock is untried: "
                     "wattshed doctor --exercise tries it.");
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

json_t *json_of_checkup(const struct machine_check *machine_check)
{
    json_t *gpus = json_array(), *findings = json_array();

    for (int i = 0; gpus && i < machine_check->gpus; i++)
        gpus = json_append(gpus, json_of_capabilities(&machine_check->capabilities[i]));
    for (int i = 0; findings && i < machine_check->count; i++) {
        const struct finding *finding = &machine_check->findings[i];
        findings =
            json_append(findings, json_pack("{ss ss ss ss?}", "grade", grades[finding->grade],
                                            "subject", finding->subject, "text", finding->text,
                                            "remedy", finding->remedy));
    }
    return json_pack("{si ss sb sb so so}",                                        //
                     "version", RESULT_VERSION,                                    //
                     "basis", machine_check->simulated ? "simulated" : "measured", //
                     "can_measure", machine_check_can_measure(machine_check),      //
                     "can_save", machine_check_can_save(machine_check),            //
                     "by_gpu", gpus,                                               //
                     "findings", findings);
}

/*
 * Each finding ends with a `wattshed try` command that is made from the job's own. Where the script
 * takes the Trainer's options on its command line, or the framework reads a variable, that command
 * runs as it stands. Otherwise the advice says which variable the changed line should depend on.
 */
#include "report/setup_findings.h"

#include <math.h>

#include "analysis/compare/trial.h"
#include "base/json.h"
#include "base/text.h"
#include "report/shell_word.h"

#define LEAST_BUSY_S 0.5
#define LEAST_BOUND_SHARE 0.4 /* below it, neither unit is what the GPU waits for */
#define LEAST_FP8_SHARE 0.5

#define FP8_GPUS " ada hopper blackwell newer "
#define RESUMING_OPTIONS " --resume_from_checkpoint --resume-from-checkpoint --ckpt_path "

struct setup {
    const struct event_totals *totals;
    const json_t *command;
    bool is_trainer;      /* Hugging Face's, or one of TRL's */
    bool takes_options;   /* the Trainer's, at the end of the command */
    bool takes_variables; /* accelerate's, which its launcher would overwrite */
};

/* How a trial varies the job. All but the first may be NULL. */
struct trial {
    const char *vary, *variables, *options;
    const char *switched_by; /* the variable that the script is to read */
};

static const char *setting(const struct setup *setup, const char *name)
{
    return job_label(setup->totals, phrase_format(SETUP_PREFIX "%s", name).text);
}

static bool is_set_to(const struct setup *setup, const char *name, const char *value)
{
    return strcmp(setting(setup, name), value) == 0;
}

/* Of the GPUs' busy time; NAN if too little of that was seen. */
static double share_of(const struct event_totals *totals, enum activity_kind kind)
{
    const double *time_s = totals->activity.time_s;

    return time_s[ACTIVITY_BUSY] >= LEAST_BUSY_S ? lesser(time_s[kind] / time_s[ACTIVITY_BUSY], 1)
                                                 : NAN;
}

static bool is_bound_by(const struct event_totals *totals, enum activity_kind kind)
{
    bool more_memory = share_of(totals, ACTIVITY_MEMORY) > share_of(totals, ACTIVITY_COMPUTE);

    return share_of(totals, kind) >= LEAST_BOUND_SHARE && more_memory == (kind == ACTIVITY_MEMORY);
}

static const char *word_at(const json_t *command, size_t at)
{
    const char *word = json_string_value(json_array_get(command, at));

    return word ? word : "";
}

/* A word up to its first '='. */
static struct phrase name_of(const char *word)
{
    return phrase_format("%.*s", (int)strcspn(word, "="), word);
}

static bool has_word(const json_t *command, const char *name)
{
    for (size_t at = 0; *name && at < json_array_size(command); at++)
        if (strcmp(basename(name_of(word_at(command, at)).text), name) == 0)
            return true;
    return false;
}

/*
 * Appends the job's words, so that it neither resumes from a real checkpoint nor writes over one.
 * Returns whether it was given the trial's folder.
 */
static bool append_job(struct sentence *line, const json_t *command)
{
    SCRATCH(scratch);
    bool has_folder = false;

    for (size_t at = 0; at < json_array_size(command); at++) {
        const char *word = word_at(command, at), *next = word_at(command, at + 1);
        struct phrase name = name_of(word);
        bool joined = strchr(word, '='), precedes_value = !joined && *next && *next != '-';

        if (text_is_among(name.text, RESUMING_OPTIONS, true)) {
            at += precedes_value;
        } else if (is_output_option(name.text, strlen(name.text)) &&
                   (joined || (*word == '-' && precedes_value))) {
            TEXT_APPEND(line->text, " %s%c" TRIAL_PLACEHOLDER, shell_word(name.text, &scratch),
                        joined ? '=' : ' ');
            at += precedes_value;
            has_folder = true;
        } else {
            TEXT_APPEND(line->text, " %s", shell_word(word, &scratch));
        }
    }
    return has_folder;
}

/* A command that is unknown, or too long to show whole, is left for the user to fill in. */
static void add_trial(struct finding *finding, const struct setup *setup, struct trial trial)
{
    struct sentence *line = &finding->command;
    const char *variables = trial.variables ? trial.variables : "";

    TEXT_APPEND(line->text, "wattshed try --vary %s --%s%s", trial.vary, *variables ? " env " : "",
                variables);

    struct sentence job = {0};
    bool has_folder = append_job(&job, setup->command);
    if (!*job.text || strlen(job.text) > sizeof job.text - 2 * sizeof(struct phrase)) {
        TEXT_COPY(job.text, " COMMAND");
        has_folder = false;
    }
    TEXT_APPEND(line->text, "%s%s%s", job.text, trial.options ? " " : "",
                trial.options ? trial.options : "");
    if (!has_folder && setup->takes_options)
        TEXT_APPEND(line->text, " --output_dir " TRIAL_PLACEHOLDER);
    TEXT_APPEND(finding->advice.text, " To measure it");
    if (trial.switched_by)
        TEXT_APPEND(finding->advice.text, ", do so only if $%s is 1", trial.switched_by);
    if (!has_folder && !setup->takes_options)
        TEXT_APPEND(finding->advice.text, ", with any checkpoints in " TRIAL_PLACEHOLDER);
    TEXT_APPEND(finding->advice.text, ":");
}

/* For a line that no option or variable of the framework's can switch. */
static void add_trial_of_line(struct finding *finding, const struct setup *setup, const char *name,
                              const char *variable)
{
    add_trial(finding, setup,
              (struct trial){.vary = phrase_format("%s=0,1", name).text,
                             .variables = phrase_format("%s={%s}", variable, name).text,
                             .switched_by = variable});
}

static void add_bound(struct finding *finding, const struct setup *setup, enum activity_kind kind)
{
    if (is_bound_by(setup->totals, kind))
        TEXT_APPEND(finding->evidence.text,
                    " The GPU is bound by %s (arithmetic %.0f%% of the time, memory %.0f%%).",
                    activity_name(kind), 100 * share_of(setup->totals, ACTIVITY_COMPUTE),
                    100 * share_of(setup->totals, ACTIVITY_MEMORY));
}

static void find_fp32(struct findings *findings, const struct setup *setup)
{
    if (!is_set_to(setup, "products", "fp32") ||
        !text_is_among(setting(setup, "architecture"), " ampere" FP8_GPUS, true))
        return;

    struct finding *finding = findings_add(findings, "fp32", "FP32 products", NAN);
    struct trial trial = {.vary = "tf32=0,1",
                          .variables = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE={tf32}"};

    TEXT_COPY(finding->evidence.text, "They run without TF32, so the tensor cores are idle.");
    add_bound(finding, setup, ACTIVITY_COMPUTE);
    TEXT_COPY(finding->advice.text, setup->is_trainer
                                        ? "Set tf32=True, or bf16=True."
                                        : "Call torch.set_float32_matmul_precision(\"high\").");
    if (is_set_to(setup, "tf32_off_by", "environment")) {
        TEXT_APPEND(finding->advice.text, " Also unset NVIDIA_TF32_OVERRIDE.");
        trial.variables = "-u NVIDIA_TF32_OVERRIDE TORCH_ALLOW_TF32_CUBLAS_OVERRIDE={tf32}";
    } else if (is_set_to(setup, "tf32_off_by", "script") && setup->takes_options) {
        trial = (struct trial){.vary = "tf32=false,true", .options = "--tf32 {tf32}"};
    } else if (is_set_to(setup, "tf32_off_by", "script")) {
        TEXT_APPEND(finding->advice.text, " The script turns TF32 off, so first take that out.");
    }
    add_trial(finding, setup, trial);
}

static void find_uncompiled(struct findings *findings, const struct setup *setup)
{
    if (!is_set_to(setup, "compiled", "no"))
        return;

    struct finding *finding = findings_add(findings, "uncompiled", "An uncompiled model", NAN);

    TEXT_COPY(finding->evidence.text, "Each small operation is a kernel of its own.");
    add_bound(finding, setup, ACTIVITY_MEMORY);
    TEXT_COPY(finding->advice.text, setup->is_trainer ? "Set torch_compile=True."
                                    : is_set_to(setup, "framework", "lightning")
                                        ? "Pass torch.compile(module) to Trainer.fit."
                                    : is_set_to(setup, "framework", "deepspeed")
                                        ? "Call engine.compile() after deepspeed.initialize."
                                        : "Call model.compile() before training.");
    if (setup->takes_options)
        add_trial(
            finding, setup,
            (struct trial){.vary = "compile=false,true", .options = "--torch_compile {compile}"});
    else if (setup->is_trainer && setup->takes_variables)
        add_trial(finding, setup,
                  (struct trial){.vary = "compile=no,inductor",
                                 .variables = "ACCELERATE_DYNAMO_BACKEND={compile}"});
    else
        add_trial_of_line(finding, setup, "compile", "COMPILE");
}

static void find_unfused(struct findings *findings, const struct setup *setup)
{
    const char *name = setting(setup, "unfused_optimizer");
    bool has_option = setup->is_trainer && is_set_to(setup, "optim", "adamw_torch");

    if (!*name)
        return;

    struct finding *finding =
        findings_add(findings, "unfused-optimizer", "An unfused optimizer", NAN);

    TEXT_APPEND(finding->evidence.text, "%.32s passes over its weights several times a step.",
                name);
    if (has_option)
        TEXT_COPY(finding->advice.text, "Set optim=\"adamw_torch_fused\".");
    else
        TEXT_APPEND(finding->advice.text, "Pass fused=True, and no foreach, to torch.optim.%.32s.",
                    name);
    if (has_option && setup->takes_options)
        add_trial(finding, setup,
                  (struct trial){.vary = "optim=adamw_torch,adamw_torch_fused",
                                 .options = "--optim {optim}"});
    else
        add_trial_of_line(finding, setup, "fused", "FUSED");
}

static void find_fp8(struct findings *findings, const struct setup *setup)
{
    double share = label_number(setting(setup, "fp8_share"));

    if (!(share > LEAST_FP8_SHARE) ||
        !text_is_among(setting(setup, "architecture"), FP8_GPUS, true))
        return;

    struct finding *finding = findings_add(findings, "fp8", "Layers that suit FP8", NAN);

    TEXT_APPEND(finding->evidence.text,
                "This GPU has FP8, and %.0f%% of the weights are in large linear layers.",
                100 * lesser(share, 1));
    add_bound(finding, setup, ACTIVITY_COMPUTE);
    if (setup->takes_options && setup->takes_variables) {
        TEXT_COPY(finding->advice.text, "Install torchao, and set ACCELERATE_MIXED_PRECISION=fp8 "
                                        "in place of --bf16. Check the loss.");
        add_trial(finding, setup,
                  (struct trial){.vary = "precision=bf16,fp8",
                                 .variables = "ACCELERATE_MIXED_PRECISION={precision}",
                                 .options = "--bf16 false --fp16 false"});
        return;
    }
    TEXT_COPY(finding->advice.text,
              is_set_to(setup, "framework", "lightning")
                  ? "Install transformer-engine, and set precision=\"transformer-engine\"."
                  : "Call torchao.float8.convert_to_float8_training(model) before compiling it.");
    add_trial_of_line(finding, setup, "fp8", "FP8");
}

void find_setup(struct findings *findings, const struct job_figures *job, const json_t *command)
{
    struct setup setup = {.totals = job->event_totals, .command = command};

    if (!setup.totals)
        return;
    setup.is_trainer =
        is_set_to(&setup, "framework", "trainer") || is_set_to(&setup, "framework", "trl");
    /* A shell script around the Python one need not pass on what is added to its command. */
    setup.takes_options = setup.is_trainer && has_word(command, setting(&setup, "last_option"));
    setup.takes_variables = !is_set_to(&setup, "launcher", "accelerate");

    /* Compiling and fusing cut the traffic to memory. FP8's casts add to it. */
    if (is_bound_by(setup.totals, ACTIVITY_MEMORY)) {
        find_uncompiled(findings, &setup);
        find_unfused(findings, &setup);
        find_fp32(findings, &setup);
    } else {
        find_fp32(findings, &setup);
        find_uncompiled(findings, &setup); /* which FP8 needs, to pay for its casts */
        find_fp8(findings, &setup);
        find_unfused(findings, &setup);
    }
}

json_t *json_of_setup(const struct job_figures *job)
{
    const struct event_totals *totals = job->event_totals;
    json_t *setup = json_object();

    for (const struct label *label = totals->setup; label < totals->setup + totals->setup_count;
         label++)
        if (*label->value)
            json_object_set_new(setup, label->key + strlen(SETUP_PREFIX),
                                json_string(label->value));
    return setup;
}

json_t *json_of_bound(const struct job_figures *job)
{
    const struct event_totals *totals = job->event_totals;
    enum activity_kind kind =
        is_bound_by(totals, ACTIVITY_MEMORY) ? ACTIVITY_MEMORY : ACTIVITY_COMPUTE;

    if (isnan(share_of(totals, ACTIVITY_BUSY)))
        return json_null();
    return json_pack("{sf sf sf ss?}",                                 //
                     "busy_s", totals->activity.time_s[ACTIVITY_BUSY], //
                     "compute", share_of(totals, ACTIVITY_COMPUTE),    //
                     "memory", share_of(totals, ACTIVITY_MEMORY),      //
                     "by", is_bound_by(totals, kind) ? activity_name(kind) : NULL);
}

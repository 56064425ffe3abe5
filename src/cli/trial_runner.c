#include "cli/trial_runner.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "analysis/compare/trial_file.h"
#include "base/environment.h"
#include "cli/job.h"
#include "report/comparison_report.h"
#include "session/child.h"
#include "session/job_log.h"
#include "session/supervisor.h"

#define LOOK_SHARE 0.02 /* of the time so far, between two readings of a long trial's folder */
#define PROGRESS_S 15
#define UNMETERED_S 30
#define HUNG_STEPS 10 /* that have been missed; and at least the next */
#define HUNG_S 5

enum { SLURM_OUT_OF_MEMORY = 253 };

struct runner {
    struct trial_record *trial;
    const struct trial_options *options;
    struct supervisor supervisor;
    double started_s, stepped_s, progress_s;
};

static int record_variant(void *context)
{
    const struct runner *runner = context;
    const struct trial_options *options = runner->options;
    const struct session_options session = {
        .command = options->commands.shown,
        .interval_s = TRIAL_INTERVAL_S,
        .stats = {.budget_w = NAN, .tariff = options->tariff},
        .say = say_line,
    };
    const struct launch_options launch = {
        .output = runner->trial->folder, .owns_output = true, .command = options->commands.real};
    struct path output;
    struct error error;

    if (!path_join(&output, runner->trial->folder, TRIAL_OUTPUT, &error))
        return complain(&error);
    setenv(ENV_TRIAL, path_resolve(output.text).text, 1);
    /* Python would keep its last lines in a buffer, and lose them when it is stopped. */
    setenv("PYTHONUNBUFFERED", "1", 0);
    return launch_and_report(&session, &launch, true);
}

static struct phrase phrase_of_progress(const struct step_series *series)
{
    if (series->marked == 0)
        return phrase_format("no steps yet, which is normal while a job loads or compiles");

    struct phrase phrase = phrase_format("%d step%s, %d of them steady", series->marked,
                                         plural(series->marked), series->steady);
    if (!isnan(trial_margin(series)))
        TEXT_APPEND(phrase.text, ", to within %.1f%%", 100 * trial_margin(series));
    return phrase;
}

static bool is_hung(const struct runner *runner, const struct step_series *series)
{
    double step_s = series->steady_s / series->steady;

    return clock_now_s() - runner->stepped_s > greater(HUNG_S, HUNG_STEPS * step_s);
}

/* Reads the folder. Returns whether the trial is over, and then sets its status. */
static bool look(struct runner *runner)
{
    SCRATCH(scratch);
    struct trial_record *trial = runner->trial;
    double elapsed_s = clock_now_s() - runner->started_s;
    struct step_series series;
    struct error unused; /* there are no files until the session has opened */

    trial_read_steps(trial->folder, INT_MAX, &scratch, &series, &unused);

    /* A job that has stopped stepping may be failing, and so is left to show that. */
    bool has_stepped = series.marked > trial->last_step;
    if (has_stepped) {
        trial->last_step = series.marked;
        runner->stepped_s = clock_now_s();
    }
    if (elapsed_s >= runner->progress_s) {
        say("  after %s: %s", phrase_of_time(round(elapsed_s)).text,
            phrase_of_progress(&series).text);
        runner->progress_s = elapsed_s + greater(PROGRESS_S, elapsed_s / 4);
    }

    bool is_late = elapsed_s >= runner->options->timeout_s;
    if ((has_stepped && trial_is_done(&series, trial->variant, &runner->options->rule)) ||
        (is_late && series.steady >= STEADY_STEPS_MIN && !is_hung(runner, &series)))
        trial->status = TRIAL_MEASURED;
    else if (series.unmetered_s > UNMETERED_S && series.steady == 0 &&
             series.count > STEADY_STEPS_MIN)
        trial->status = TRIAL_UNMETERED;
    else if (is_late)
        trial->status = TRIAL_TIMED_OUT;
    else
        return false;
    return true;
}

/* Returns whether the job has ended by itself. */
static bool watch(struct runner *runner, int *signal)
{
    do {
        *signal = await_signal(
            greater(RECORDER_PERIOD_S, LOOK_SHARE * (clock_now_s() - runner->started_s)));
        if (*signal) {
            say("stopping the trial, to report on those that have finished");
            return false;
        }
        if (supervisor_has_ended(&runner->supervisor))
            return true;
    } while (!look(runner));
    return false;
}

static void conclude(struct trial_record *trial, struct log_ending ending, struct arena *arena)
{
    bool ended = trial->exit_status >= 0;
    struct error unused; /* a folder that cannot be read has no steady steps */

    trial_read_steps(trial->folder, ended ? INT_MAX : trial->last_step, arena, &trial->series,
                     &unused);
    trial->last_step = trial->series.marked;
    if (ended)
        trial->status = trial->exit_status == 0 ? TRIAL_MEASURED : TRIAL_FAILED;
    if (trial->status == TRIAL_MEASURED && trial->series.steady < STEADY_STEPS_MIN)
        trial->status = trial->series.unmetered_s > 1 ? TRIAL_UNMETERED : TRIAL_TOO_SHORT;
    if (trial->status == TRIAL_MEASURED || trial->status == TRIAL_INTERRUPTED)
        return;
    trial->last_lines = ending.lines;
    if (ending.out_of_memory || trial->exit_status == SLURM_OUT_OF_MEMORY)
        trial->status = TRIAL_OUT_OF_MEMORY;
}

static void say_outcome(const struct trial_record *trial)
{
    const struct step_series *series = &trial->series;

    if (trial->status != TRIAL_MEASURED) {
        say("  %s", phrase_of_status(trial).text);
        return;
    }

    enum work_unit unit = best_unit(series->units);
    struct step_cost cost = step_series_cost(series, unit);
    say("  %s and %s per %s, from %d steady steps of %d", phrase_of(cost.energy.value, "J").text,
        phrase_of_time(cost.time.value).text, work_unit_name(unit), series->steady, series->count);
}

bool trial_run(struct trial_record *trial, const struct trial_options *options, struct arena *arena,
               int *signal, struct error *error)
{
    struct runner runner = {trial, options, .started_s = clock_now_s(), .progress_s = PROGRESS_S};
    struct path path;

    /* This is how the trial will read if we are killed. */
    trial->status = TRIAL_INTERRUPTED;
    trial->exit_status = -1;
    if (!trial_write(trial, error) || !path_join(&path, trial->folder, TRIAL_LOG, error))
        return false;

    int log = open(path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0)
        return fail(error, "cannot write %s: %s", path.text, strerror(errno));
    bool started = supervisor_start(&runner.supervisor, record_variant, &runner, log, error);
    close(log);
    if (!started)
        return false;

    /* The log is read before the stop, which fills it with complaints of its own. */
    bool ended = watch(&runner, signal);
    struct log_ending ending = job_log_read_ending(path.text, arena);
    struct supervised_end end = supervisor_stop(&runner.supervisor);
    trial->exit_status = ended ? end.status : -1;
    conclude(trial, ending, arena);
    say_outcome(trial);
    return trial_write(trial, error) &&
           (!end.survivors || fail(error, "some of the trial's processes could not be killed, and "
                                          "would spoil later trials (nvidia-smi may list them)"));
}

/* What is written to disk and told to the user while a job's energy is controlled. */
#include <inttypes.h>

#include "plan/files/pipeline_files.h"
#include "policy/energy/forecast.h"
#include "policy/energy/switch_timer.h"
#include "policy/files/kernel_profile_files.h"
#include "report/saving_report.h"
#include "session/energy_control.h"

/* A profile is stored under a hash of the job's GPU models, power limits, schedule and shapes. */
static uint64_t hash_job(const struct rank_table *table, const struct graph *graph)
{
    uint64_t key =
        text_hash(TEXT_HASH_START, graph->ops, (size_t)graph->count * sizeof *graph->ops);

    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        const struct hello *hello = &rank->hello;
        key = text_hash(key, &rank->role, sizeof rank->role);
        key = text_hash(key, hello->gpu.name, strlen(hello->gpu.name));
        key = text_hash(key, &hello->gpu.limit_w, sizeof hello->gpu.limit_w);
        key = text_hash(key, &hello->workload, sizeof hello->workload);
    }
    return key;
}

/* A file that cannot be read counts as none, since the profile can be learnt again. */
bool records_find_profile(struct energy_control *control, const struct profile **stored,
                          struct error *error)
{
    struct path *path = &control->recorded.cache_file;
    struct error unused;
    char name[32];

    *stored = NULL;
    if (!control->options.cache_folder)
        return true;
    text_format(name, sizeof name, "%016" PRIx64 ".csv", hash_job(control->table, &control->graph));
    if (!path_join(path, control->options.cache_folder, name, error))
        return false;

    struct profile *profile = NEW(&control->arena, struct profile, 1);
    if (!profile || !profile_read(path->text, &control->arena, profile, &unused))
        return true;
    if (isnan(profile->settling.time_s))
        profile->settling.time_s = assume_settling_s(control->table->ranks[0].hello.gpu.name);
    *stored = profile;
    return true;
}

static void store_profile(struct energy_control *control)
{
    const struct job_model *model = &control->arbiter.model;
    const char *cache = control->options.cache_folder;
    struct error error;

    if (!cache || control->under_budget || !model->tuning.first_workload || model->learnt_under_cap)
        return;
    if (!folder_make(cache, 0700, &error) ||
        !profile_write(control->recorded.cache_file.text, &model->tuning.profile, &error))
        warn(&control->warnings, "the profile is not kept: %s", error.text);
}

static void announce_plan(const struct energy_control *control)
{
    const struct job_model *model = &control->arbiter.model;
    const struct tuning *tuning = &model->tuning;
    double saving = model->balance.varies && job_can_balance(&model->job)
                        ? forecast_slowdown(model, &tuning->profile, model->job.slowdown).saving
                        : 1 - tuning->plan.cost.energy_j / tuning->plan.baseline.energy_j;
    char text[MESSAGE_SIZE];

    text_format(text, sizeof text, "planned after %ld steps%s: %.1f%% less energy predicted",
                control->steps, tuning->probed ? "" : " with a stored profile", 100 * saving);
    energy_control_say(control, text);
    if (control->graph.ops[0].pass == WHOLE_STEP)
        energy_control_say(control,
                           control->loop_changes == LOOP_CHANGES_MAX
                               ? "the job's passes keep changing, so each step runs at one clock"
                               : "the job's passes are hidden, so each step runs at one clock");
}

static void announce_regions(struct energy_control *control)
{
    enum region_stage stage = control->arbiter.model.regions.stage;

    if (stage == control->recorded.announced || control->dry_run)
        return;
    control->recorded.announced = stage;
    if (stage == REGIONS_TIMING)
        energy_control_say(control, "timing the job's kernels, which is experimental");
    else if ((stage == REGIONS_IN_USE || stage == REGIONS_OFF) && !*control->no_regions_reason)
        energy_control_say(control, sentence_of_regions(&control->history.regions).text);
}

/* Gives the path of a file such as plan-2.csv. */
static bool name_file(const struct run_folder *folder, const char *stem, int number,
                      const char *type, struct path *path, struct error *error)
{
    char name[32];

    text_format(name, sizeof name, "%s-%d.%s", stem, number, type);
    return path_join(path, folder->at.text, name, error);
}

static bool write_kernels(const struct run_folder *folder, const struct schedule_set *schedules,
                          struct error *error)
{
    struct path path;

    return name_file(folder, "kernels", folder->kernel_tables + 1, "csv", &path, error) &&
           schedule_set_write_table(path.text, schedules, error) &&
           name_file(folder, "sequence", folder->kernel_tables + 1, "txt", &path, error) &&
           schedule_set_write_sequence(path.text, schedules, error);
}

/* Writes the latest of each file that the folder lacks. One that fails is tried at each step. */
static bool write_lacking(struct energy_control *control, struct error *error)
{
    const struct job_model *model = &control->arbiter.model;
    const int *core_mhz = model->tuning.plan.core_mhz;
    struct run_folder *folder = control->folder;
    struct path path;

    if (folder->lacks_kernels && model->regions.times_measured) {
        if (!write_kernels(folder, model->regions.schedules, error))
            return false;
        folder->kernel_tables++;
        folder->lacks_kernels = false;
    }
    if (folder->lacks_profile && core_mhz) {
        if (!name_file(folder, "profile", folder->profiles + 1, "csv", &path, error) ||
            !profile_write(path.text, &model->tuning.profile, error))
            return false;
        folder->profiles++;
        folder->lacks_profile = false;
    }
    if (folder->lacks_plan && core_mhz) {
        if (!name_file(folder, "plan", folder->plans + 1, "csv", &path, error) ||
            !plan_write(path.text, &control->graph, core_mhz, error))
            return false;
        folder->plans++;
        folder->lacks_plan = false;
    }
    return true;
}

void records_add_step(struct energy_control *control)
{
    const struct tuning *tuning = &control->arbiter.model.tuning;
    const struct region_state *regions = &control->arbiter.model.regions;
    struct recorded *recorded = &control->recorded;
    struct run_folder *folder = control->folder;
    bool new_plan = tuning->plan.core_mhz && tuning->plans_made != recorded->plans;
    bool learnt = new_plan && tuning->profiles_learnt != recorded->profiles;
    bool new_profile = learnt || (new_plan && recorded->plans == 0);
    bool new_kernels = regions->times_measured != recorded->kernel_tables;
    struct error error;

    if (control->dry_run)
        learnt = new_profile = new_plan = new_kernels = false;
    run_folder_add_step(folder, control->table);
    folder->lacks_kernels |= new_kernels;
    folder->lacks_profile |= new_profile;
    folder->lacks_plan |= new_plan;
    if (!folder->failed && !write_lacking(control, &error))
        warn(&control->warnings, "%s", error.text);
    if (learnt)
        store_profile(control);
    if (new_profile)
        announce_plan(control);
    announce_regions(control);
    recorded->kernel_tables = regions->times_measured;
    if (new_plan) {
        recorded->plans = tuning->plans_made;
        recorded->profiles = tuning->profiles_learnt;
    }
}

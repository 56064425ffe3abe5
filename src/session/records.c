#include "session/records.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "plan/files/pipeline_files.h"
#include "report/saving_report.h"

/* A profile is stored under a hash of the job's GPU models, power limits, schedule and shapes. */
static uint64_t hash_job(const struct rank_table *table, const struct graph *graph)
{
    uint64_t key =
        text_hash(TEXT_HASH_START, graph->ops, (size_t)graph->count * sizeof *graph->ops);

    for (const struct member *member = table->members; member < table->members + table->size;
         member++) {
        const struct hello *hello = &member->hello;
        key = text_hash(key, &member->role, sizeof member->role);
        key = text_hash(key, hello->gpu.name, strlen(hello->gpu.name));
        key = text_hash(key, &hello->gpu.limit_w, sizeof hello->gpu.limit_w);
        key = text_hash(key, &hello->workload, sizeof hello->workload);
    }
    return key;
}

/* A file that cannot be read counts as none, since the profile can be learnt again. */
bool find_stored_profile(struct energy_control *control, const struct profile **stored,
                         struct error *error)
{
    struct path *path = &control->records.cache_file;
    struct error unused;
    char name[32];

    *stored = NULL;
    if (!control->options.cache_folder)
        return true;
    text_format(name, sizeof name, "%016" PRIx64 ".csv",
                hash_job(control->rank_table, &control->graph));
    if (!path_join(path, control->options.cache_folder, name, error))
        return false;

    struct profile *profile = NEW(&control->arena, struct profile, 1);
    if (profile && profile_read(path->text, &control->arena, profile, &unused))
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
        !profile_write(control->records.cache_file.text, &model->tuning.profile, &error))
        warn(&control->warnings, "the profile is not kept: %s", error.text);
}

static void announce_plan(const struct energy_control *control)
{
    const struct tuning *tuning = &control->arbiter.model.tuning;
    char text[MESSAGE_SIZE];

    text_format(text, sizeof text, "planned after %ld steps%s: %.1f%% less energy predicted",
                control->steps, tuning->probed ? "" : " with a stored profile",
                100 * (1 - tuning->plan.cost.energy_j / tuning->plan.baseline.energy_j));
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

    if (stage == control->records.announced || control->dry_run)
        return;
    control->records.announced = stage;
    if (stage == REGIONS_TIMING)
        energy_control_say(control, "timing the job's kernels, which is experimental");
    else if ((stage == REGIONS_IN_USE || stage == REGIONS_OFF) && !*control->no_regions_reason)
        energy_control_say(control, sentence_of_regions(&control->history.regions).text);
}

void keep_records(struct energy_control *control)
{
    const struct tuning *tuning = &control->arbiter.model.tuning;
    const struct region_state *regions = &control->arbiter.model.regions;
    struct records *kept = &control->records;
    struct run_folder *folder = control->folder;
    bool new_plan = tuning->plan.core_mhz && tuning->plans_made != kept->plans;
    bool learnt = new_plan && tuning->profiles_learnt != kept->profiles;
    bool new_profile = learnt || (new_plan && kept->plans == 0);
    bool new_kernels = regions->times_measured != kept->kernel_tables;
    struct error error;

    if (control->dry_run)
        learnt = new_profile = new_plan = new_kernels = false;
    if (!folder->failed &&
        (!run_folder_add_step(folder, control->rank_table, &error) ||
         (new_profile && !run_folder_add_profile(folder, &tuning->profile, &error)) ||
         (new_kernels && !run_folder_add_kernels(folder, regions->schedules, &error)) ||
         (new_plan &&
          !run_folder_add_plan(folder, &control->graph, tuning->plan.core_mhz, &error)))) {
        warn(&control->warnings, "%s", error.text);
        folder->failed = true;
    }
    if (learnt)
        store_profile(control);
    if (new_profile)
        announce_plan(control);
    announce_regions(control);
    kept->kernel_tables = regions->times_measured;
    if (new_plan) {
        kept->plans = tuning->plans_made;
        kept->profiles = tuning->profiles_learnt;
    }
}

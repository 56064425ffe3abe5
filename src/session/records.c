#include "session/records.h"

#include "base/text.h"
#include "report/outcome_report.h"
#include "session/profile_cache.h"

static void announce_plan(const struct leader *leader)
{
    const struct plan *plan = &leader->tuner.plan;
    char text[MESSAGE_SIZE];

    text_format(text, sizeof text, "planned after %ld steps%s: %.1f%% less energy predicted",
                leader->steps, leader->tuner.probed ? "" : " with a stored profile",
                100 * (1 - plan->cost.energy_j / plan->baseline.energy_j));
    leader->options.say(text);
    if (leader->graph.ops[0].pass == WHOLE_STEP)
        leader->options.say(leader->unrest == UNREST_MAX
                                ? "the job's passes keep changing, so each step runs at one clock"
                                : "the job's passes are hidden, so each step runs at one clock");
}

static void announce_regions(struct leader *leader)
{
    enum arranging stage = leader->region_tuner.stage;

    if (stage != leader->announced && stage == AUDITIONING)
        leader->options.say("timing the job's kernels, which is experimental");
    else if (stage != leader->announced && (stage == ARRANGED || stage == RETIRED) &&
             !leader->untraced)
        leader->options.say(say_regions(&leader->history.regions).text);
    leader->announced = stage;
}

void keep_records(struct leader *leader)
{
    const struct tuner *tuner = &leader->tuner;
    const char *cache = leader->options.cache_folder;
    struct run_folder *folder = leader->options.folder;
    bool replanned =
        leader->tuning && tuner->plan.core_mhz && tuner->plans_made != leader->plans_kept;
    bool learnt = replanned && tuner->profiles_learnt != leader->profiles_kept;
    bool new_book = leader->region_tuner.books_opened != leader->books_kept;
    bool new_profile = learnt || (replanned && leader->plans_kept == 0);
    struct error error;

    if (!run_folder_add_step(folder, &leader->rank_table, &error) ||
        (new_profile && !run_folder_add_profile(folder, &tuner->profile, &error)) ||
        (new_book && !run_folder_add_kernels(folder, &leader->region_tuner.book, &error)) ||
        (replanned && !run_folder_add_plan(folder, &leader->graph, tuner->plan.core_mhz, &error))) {
        warn(&leader->warnings, "%s", error.text);
        run_folder_close(folder);
    }
    if (learnt && cache && tuner->first_workload && !leader->cap_control.held_back &&
        !cache_store(cache, &leader->cache_file, &tuner->profile, &error))
        warn(&leader->warnings, "the profile is not kept: %s", error.text);
    if (new_profile)
        announce_plan(leader);
    announce_regions(leader);
    leader->books_kept = leader->region_tuner.books_opened;
    if (replanned) {
        leader->plans_kept = tuner->plans_made;
        leader->profiles_kept = tuner->profiles_learnt;
    }
}

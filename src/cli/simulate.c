#include "base/environment.h"
#include "cli/commands.h"
#include "gpu/launch_log.h"
#include "session/child.h"
#include "session/install.h"
#include "session/private_daemon.h"
#include "sim/setup.h"

enum { DEFAULT_GPUS = 4 };

struct settings {
    const char *model, *profile, *cache, *totals;
    struct sim_setup setup; /* its limit and its times */
    double gpus, idle_w, switch_s, seed;
    struct text_list faults;
    bool no_daemon;
};

static const struct option options[] = {
    {OPTION("gpus", "N", QUANTITY, gpus,
            "how many, from 0 to 128 (default 4, or one for each of the profile's stages)"),
     .dimension = WHOLE},
    {OPTION("model", "NAME", TEXT, model, "a100 (the default), h100, or gddr with memory clocks"),
     .choices = "a100,h100,gddr"},
    {OPTION("profile", "FILE", TEXT, profile,
            "make GPU i behave like stage i of a measured profile")},
    OPTION_IDLE_POWER,
    {OPTION("power-limit", "W", QUANTITY, setup.limit_w, "as an operator would have set it"),
     .dimension = WATTS},
    OPTION_SWITCH_TIME("5ms"),
    {OPTION("settling-time", "S", QUANTITY, setup.settling_s,
            "by which a change acts later than its call returns (default 60ms on h100, else 0)"),
     .dimension = SECONDS},
    {OPTION("counter-period", "S", QUANTITY, setup.counter_period_s,
            "between steps of the energy counter"),
     .dimension = SECONDS, .fallback = "100ms"},
    {OPTION("seed", "N", QUANTITY, seed, "for noise and drift"), .dimension = WHOLE,
     .fallback = "1"},
    {OPTION("fault", "FAULT", TEXTS, faults,
            "NAME[,code=N|hang][,after=S][,gpu=N]; may be repeated")},
    {OPTION("no-daemon", NULL, FLAG, no_daemon, "start no wattshedd for the simulated machine")},
    {OPTION("cache", "FOLDER", TEXT, cache, "keep profiles here, for later simulations")},
    {OPTION("totals", "FILE", TEXT, totals, "write what each GPU truly used, as JSON"),
     .writes = &totals_form},
    {0},
};

static struct sim_world *build_world(const struct settings *settings, const char *path,
                                     struct error *error)
{
    SCRATCH(scratch);
    struct warnings warnings = {0};
    struct profile profile = {.stages = DEFAULT_GPUS};
    struct sim_setup setup = settings->setup;

    if (settings->profile &&
        !load_profile(settings->profile, settings->idle_w, &scratch, &profile, &warnings, error))
        return NULL;
    print_warnings(&warnings);
    setup.model = settings->model ? settings->model : "a100";
    setup.gpus = isnan(settings->gpus) ? profile.stages : (int)settings->gpus;
    setup.profile = settings->profile ? &profile : NULL;
    setup.switch_s = settings->switch_s;
    setup.seed = (uint64_t)settings->seed;
    struct sim_world *world = sim_build(path, &setup, error);
    for (int i = 0; world && i < settings->faults.count; i++)
        if (!sim_add_fault(world, settings->faults.items[i], error))
            return NULL;
    return world;
}

/* Points the environment at the folder's daemon, journal and cache, and not the machine's. */
static bool enter_machine(const struct settings *settings, const char *folder, const char *world,
                          struct error *error)
{
    struct path stand_ins, cache;

    if (!installed_path("sim", &stand_ins, error) || !path_join(&cache, folder, "cache", error) ||
        !prepend_to_variable("LD_LIBRARY_PATH", stand_ins.text, error))
        return false;
    unsetenv(ENV_SOCKET);
    unsetenv(ENV_SESSION);
    unsetenv("CUDA_VISIBLE_DEVICES");
    return (setenv(ENV_SIMULATION, world, 1) == 0 && setenv(ENV_RUNTIME_DIR, folder, 1) == 0 &&
            setenv(ENV_CUPTI, SIM_CUPTI_FILE, 1) == 0 &&
            setenv(ENV_CACHE_DIR, settings->cache ? settings->cache : cache.text, 1) == 0) ||
           fail_memory(error);
}

static int run_on_machine(const struct settings *settings, struct sim_world *world, char **command)
{
    struct private_daemon daemon = {0};
    struct error error;
    struct child child;

    if (!settings->no_daemon) {
        if (!private_daemon_start(&daemon, AS_WE_ARE, &error))
            return complain(&error);
        setenv(ENV_SOCKET, daemon.socket.text, 1);
    }
    if (child_start(&child, command, &error))
        child_wait(&child);
    else
        complain(&error);

    if (!private_daemon_stop(&daemon, &error))
        complain(&error);
    if (settings->totals && !(output_check_replaceable(settings->totals, &totals_form, &error) &&
                              json_write(settings->totals, sim_totals(world), &error)))
        complain(&error);
    return child.status;
}

static int run(const void *untyped, char **operands)
{
    const struct settings *settings = untyped;
    struct sim_world *world = NULL;
    struct path folder, file;
    struct error error;

    if (!settings->profile && !isnan(settings->idle_w)) {
        say("--idle-power goes with --profile");
        return EXIT_BAD_INPUT;
    }
    if (!folder_make_temporary(&folder, &error))
        return complain(&error);
    if (path_join(&file, folder.text, "gpus", &error))
        world = build_world(settings, file.text, &error);
    int status = world && enter_machine(settings, folder.text, file.text, &error)
                     ? run_on_machine(settings, world, operands)
                     : complain(&error);
    folder_remove(folder.text);
    return status;
}

const struct command simulate_command = {
    .name = "simulate",
    .operands = "-- COMMAND...",
    .summary = "Run a command on simulated GPUs",
    .details = "The command meets stand-ins for NVIDIA's driver, with the flaws of real GPUs, and "
               "has a daemon of its own. They run no kernels, so a job must say how long its work "
               "takes. It needs no privilege, and touches no real GPU.",
    .example = "wattshed simulate --gpus 2 --model h100 -- wattshed doctor",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "base/environment.h"
#include "cli/commands.h"
#include "gpu/launch_log.h"

static const struct command *const commands[] = {
    &run_command,           &measure_command,
    &top_command,           &try_command,
    &doctor_command,        &analyze_command,
    &compare_command,       &simulate_command,
    &plan_pipeline_command, &plan_kernels_command,
    &calibrate_command,     &predict_command,
    &control_sweep_command, &control_steer_command,
    &control_train_command, &control_evaluate_command,
    &fleet_size_command,    &fleet_allocate_command,
    &fleet_serve_command,   &fleet_status_command,
    &fleet_report_command,  &status_command,
    &reset_command,         &completion_command,
};

static const struct variable variables[] = {
    {ENV_RUNTIME_DIR, "The daemon's folder (default " MACHINE_FOLDER ")."},
    {ENV_SOCKET, "Its socket (default " DAEMON_SOCKET_NAME " in that folder)."},
    {ENV_CACHE_DIR, "Stored profiles (default wattshed under XDG_CACHE_HOME or ~/.cache)."},
    {"WATTSHED_OPTIONS", "The options of the run that `import wattshed.auto` starts."},
    {ENV_POWERCAP, "The CPUs' energy counters (default /sys/class/powercap)."},
    {ENV_CUPTI, "The library that the kernel tracer loads in place of libcupti.so.13."},
    {0},
};

int main(int argc, char **argv)
{
    static const struct program program = {
        .name = "wattshed",
        .section = 1,
        .summary = "Cut the energy of GPU training at the same speed, and hold power budgets",
        .details = "A bare number is in seconds, watts, joules or MHz; 4.5ms, 2.3kW and 0.5% work "
                   "too. Commands that wrap another pass signals on to it, leave standard output "
                   "to it, and exit with its status.",
        .see_also = "wattshedd (8)",
        .commands = commands,
        .command_count = COUNT_OF(commands),
        .variables = variables,
        .check = outputs_check,
    };

    return program_main(&program, argv + (argc > 0));
}

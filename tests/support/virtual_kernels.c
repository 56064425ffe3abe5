#include "support/virtual_kernels.h"

#include <stdlib.h>

#include "gpu/launch_log.h"

/* A scenario's hooks have no argument to carry it in. */
static struct arena arena;
static struct transformer_step model;

static void inject_tracer(void)
{
#ifdef TRACER_PATH
    if (model.count)
        return;
    setenv(ENV_INJECTION, TRACER_PATH, 1);
    setenv(ENV_CUPTI, CUPTI_PATH, 1);
    machine_start(machine_setup(SIM_GPUS_MAX, 1)); /* a stand-in maps the world only once */
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
#else
    print_message("skipped: there is no kernel tracer without CUPTI's headers\n");
    skip();
#endif
}

struct scenario scenario_transformer(int stages, int sequences, uint64_t seed)
{
    struct scenario scenario = scenario_default(seed);
    struct error error;

    inject_tracer();
    arena_free(&arena);
    assert_ok(transformer_launch(stages, sequences, &arena, &model, &error), &error);
    scenario.setup.model = "gddr";
    scenario.setup.gpus = stages;
    scenario.microbatches = stages == 1 ? 1 : 2 * stages;
    scenario.forward_s = scenario.optimizer_s = 1e-5; /* all that is left to launch in seconds */
    scenario.by_region = true;
    scenario.launch_kernels = launch_transformer;
    return scenario;
}

const struct ws_sim_kernel *transformer_pass(struct op op, int *count)
{
    int pass = 0;

    op.microbatch = 0;
    while (!op_equal(model.passes.ops[pass], op))
        pass++;

    int first = pass ? model.passes.ends[pass - 1] : 0;
    *count = model.passes.ends[pass] - first;
    return &model.launches[first];
}

void launch_transformer(int step, struct op op)
{
    int count;
    const struct ws_sim_kernel *kernels = transformer_pass(op, &count);

    (void)step;
    for (int i = 0; i < count; i++)
        assert_int_equal(ws_sim_launch_kernel(NULL, &kernels[i]), 0);
}

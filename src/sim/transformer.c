/*
 * A kernel's arithmetic keeps the cores busy for a time, and its traffic the memory. It takes a
 * smooth maximum of the two, and each draws power for its share of that. Traffic passes through
 * caches that run on the core clock, so even a plain copy slows once that has fallen far enough.
 *
 * The GPU is an assumption, built on the rated figures of a large graphics card with GDDR6X memory.
 */
#include "sim/transformer.h"

#include <math.h>
#include <string.h>

#include "sim/models.h"

static const struct gpu_model gpu = {.top_mhz = 1905,
                                     .low_mhz = 705,
                                     .knee_mhz = 1305,
                                     .knee_voltage = 0.75,
                                     .idle_w = 70,
                                     .working_w = 290};
static const int memory_mhz[] = {9501, 7001, 5001};

#define TENSOR_FLOPS 60e12
#define BYTES_PER_S 800e9
#define CACHE_HEADROOM 1.8 /* its bandwidth over the memory's, at the top clocks */
#define CACHE_ACTIVITY 0.4 /* of the cores' power, that traffic alone draws */
#define MEMORY_IDLE_W 30.0
#define MEMORY_BUSY_W 70
#define LAUNCH_S 4e-6
#define SHARPNESS 4

enum { CORE_STEP_MHZ = 75, LAYERS = 24 };

#define WIDTH 2048.0
#define CONTEXT 1024.0
#define TOKENS (8 * CONTEXT)
#define VOCABULARY 50304.0
#define STATE (2 * TOKENS * WIDTH) /* the bytes of one activation, in half precision */

struct kernel_work {
    const char *name;
    double flops, bytes;
};

/* clang-format off */
#define PRODUCT(name, in, out) {name, 2 * TOKENS * (in) * (out), 2 * (TOKENS * ((in) + (out)) + (in) * (out))}
#define GRADIENTS(name, in, out) \
    {name "_bias_grad", 0, 2 * TOKENS * (out)}, PRODUCT(name "_dgrad", in, out), PRODUCT(name "_wgrad", in, out)

static const struct kernel_work
    embedding_forward[] = {{"embedding", 0, 2 * STATE}},
    layer_forward[] = {
        {"layer_norm", 0, 2 * STATE}, PRODUCT("qkv", WIDTH, 3 * WIDTH),
        {"attention", 2 * TOKENS * CONTEXT * WIDTH, 4 * STATE}, PRODUCT("projection", WIDTH, WIDTH),
        {"residual", 0, 3 * STATE}, {"layer_norm", 0, 2 * STATE}, PRODUCT("expand", WIDTH, 4 * WIDTH),
        {"gelu", 0, 8 * STATE}, PRODUCT("contract", 4 * WIDTH, WIDTH), {"residual", 0, 3 * STATE}},
    head_forward[] = {
        {"layer_norm", 0, 2 * STATE}, PRODUCT("logits", WIDTH, VOCABULARY),
        {"cross_entropy", 0, 6 * TOKENS * VOCABULARY}},
    head_backward[] = {
        PRODUCT("logits_dgrad", WIDTH, VOCABULARY), PRODUCT("logits_wgrad", WIDTH, VOCABULARY),
        {"layer_norm_backward", 0, 4 * STATE}},
    layer_backward[] = {
        GRADIENTS("contract", 4 * WIDTH, WIDTH), {"gelu_backward", 0, 12 * STATE},
        GRADIENTS("expand", WIDTH, 4 * WIDTH), {"layer_norm_backward", 0, 4 * STATE},
        GRADIENTS("projection", WIDTH, WIDTH),
        {"attention_backward", 5 * TOKENS * CONTEXT * WIDTH, 8 * STATE},
        GRADIENTS("qkv", WIDTH, 3 * WIDTH), {"layer_norm_backward", 0, 4 * STATE}},
    embedding_backward[] = {{"embedding_backward", 0, 3 * STATE}},
    layer_update[] = {{"adam_layer", 0, 28 * 12 * WIDTH * WIDTH}},
    embedding_update[] = {{"adam_embedding", 0, 28 * VOCABULARY * WIDTH}};
/* clang-format on */

enum { KERNELS_MAX = 48, LAUNCHES = 1024, PASSES_MAX = 2 * LAYERS };

static double find_idle_w(struct clock_pair clocks)
{
    return gpu_model_draw(&gpu, clocks.core_mhz).idle_w +
           MEMORY_IDLE_W * clocks.memory_mhz / memory_mhz[0];
}

static struct cost find_cost(struct kernel_work work, struct clock_pair clocks)
{
    double core = (double)clocks.core_mhz / gpu.top_mhz,
           memory = (double)clocks.memory_mhz / memory_mhz[0];
    double arithmetic_s = work.flops / TENSOR_FLOPS / core,
           memory_s = work.bytes / BYTES_PER_S / memory;
    double cache_s = work.bytes / BYTES_PER_S / CACHE_HEADROOM / core;
    double time_s = LAUNCH_S + pow(pow(arithmetic_s, SHARPNESS) + pow(memory_s, SHARPNESS) +
                                       pow(cache_s, SHARPNESS),
                                   1.0 / SHARPNESS);
    double switching_s = lesser(arithmetic_s + CACHE_ACTIVITY * cache_s, time_s);

    return (struct cost){time_s,
                         find_idle_w(clocks) * time_s +
                             gpu_model_draw(&gpu, clocks.core_mhz).switching_w * switching_s +
                             MEMORY_BUSY_W * memory * memory_s};
}

struct builder {
    struct transformer *model;
    int *launches;
};

static void launch(struct builder *builder, const struct kernel_work *works, int count, int times)
{
    struct transformer *model = builder->model;
    struct kernel_table *table = &model->table;

    for (int i = 0; i < count * times; i++) {
        struct kernel_work work = works[i % count];
        int kernel = 0;

        while (kernel < table->kernels && strcmp(model->names[kernel], work.name) != 0)
            kernel++;
        for (int s = 0; kernel == table->kernels && s < table->settings; s++)
            kernel_costs(table, kernel)[s] = find_cost(work, table->clocks[s]);
        table->kernels += kernel == table->kernels;
        model->names[kernel] = work.name;
        builder->launches[model->sequence.count++] = kernel;
    }
}

#define LAUNCH(builder, works, times) launch(builder, works, COUNT_OF(works), times)

static void end_pass(struct transformer *model, int stage, enum pass pass)
{
    model->passes.ops[model->passes.count] = (struct op){stage, pass, 0};
    model->passes.ends[model->passes.count++] = model->sequence.count;
}

static void launch_step(struct builder *builder, int stages)
{
    for (int stage = 0; stage < stages; stage++) {
        LAUNCH(builder, embedding_forward, stage == 0);
        LAUNCH(builder, layer_forward, LAYERS / stages);
        LAUNCH(builder, head_forward, stage == stages - 1);
        end_pass(builder->model, stage, FORWARD);
    }
    for (int stage = stages - 1; stage >= 0; stage--) {
        LAUNCH(builder, head_backward, stage == stages - 1);
        LAUNCH(builder, layer_backward, LAYERS / stages);
        LAUNCH(builder, embedding_backward, stage == 0);
        end_pass(builder->model, stage, BACKWARD);
    }
    if (stages > 1)
        return;
    LAUNCH(builder, layer_update, LAYERS);
    LAUNCH(builder, embedding_update, 1);
    end_pass(builder->model, 0, OPTIMIZER);
}

bool transformer_build(int stages, struct arena *arena, struct transformer *transformer,
                       struct error *error)
{
    struct builder builder = {transformer, NEW(arena, int, LAUNCHES)};
    struct clock_pair clocks[CLOCK_PAIRS_MAX];
    int settings = 0;

    if (stages < 1 || LAYERS % stages)
        return refuse(error, "%d layers cannot be dealt to %d stages", LAYERS, stages);
    for (int m = 0; m < COUNT_OF(memory_mhz); m++)
        for (int mhz = gpu.top_mhz; mhz >= gpu.low_mhz; mhz -= CORE_STEP_MHZ)
            clocks[settings++] = (struct clock_pair){mhz, memory_mhz[m]};
    *transformer = (struct transformer){
        .names = NEW(arena, const char *, KERNELS_MAX),
        .sequence = {&transformer->table, settings, builder.launches,
                     .idle_w = find_idle_w(clocks[TOP_SETTING])},
        .passes = {0, NEW(arena, int, PASSES_MAX), NEW(arena, struct op, PASSES_MAX)},
    };
    if (!kernel_table_create(KERNELS_MAX, clocks, settings, arena, &transformer->table, error))
        return false;
    transformer->table.kernels = 0;
    launch_step(&builder, stages);
    return true;
}

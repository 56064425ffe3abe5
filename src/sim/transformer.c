#include "sim/transformer.h"

enum { LAYERS = 24, LAUNCHES = 1024, PASSES_MAX = 2 * LAYERS };

#define WIDTH 2048.0
#define CONTEXT 1024.0
#define VOCABULARY 50304.0

static void launch(struct transformer_step *step, const char *name, double flops, double bytes)
{
    step->launches[step->count++] = (struct ws_sim_kernel){name, flops, bytes};
}

/* The bytes of one activation, in half precision. */
static double state_bytes(double tokens)
{
    return 2 * tokens * WIDTH;
}

/* A kernel that only reads and writes so many activations. */
static void stream(struct transformer_step *step, const char *name, double tokens, int states)
{
    launch(step, name, 0, states * state_bytes(tokens));
}

static void multiply(struct transformer_step *step, const char *name, double tokens, double in,
                     double out)
{
    launch(step, name, 2 * tokens * in * out, 2 * (tokens * (in + out) + in * out));
}

#define GRADIENTS(step, name, tokens, in, out)                 \
    (launch(step, name "_bias_grad", 0, 2 * (tokens) * (out)), \
     multiply(step, name "_dgrad", tokens, in, out),           \
     multiply(step, name "_wgrad", tokens, in, out))

static void layer_forward(struct transformer_step *step, double tokens)
{
    stream(step, "layer_norm", tokens, 2);
    multiply(step, "qkv", tokens, WIDTH, 3 * WIDTH);
    launch(step, "attention", 2 * tokens * CONTEXT * WIDTH, 4 * state_bytes(tokens));
    multiply(step, "projection", tokens, WIDTH, WIDTH);
    stream(step, "residual", tokens, 3);
    stream(step, "layer_norm", tokens, 2);
    multiply(step, "expand", tokens, WIDTH, 4 * WIDTH);
    stream(step, "gelu", tokens, 8);
    multiply(step, "contract", tokens, 4 * WIDTH, WIDTH);
    stream(step, "residual", tokens, 3);
}

static void layer_backward(struct transformer_step *step, double tokens)
{
    GRADIENTS(step, "contract", tokens, 4 * WIDTH, WIDTH);
    stream(step, "gelu_backward", tokens, 12);
    GRADIENTS(step, "expand", tokens, WIDTH, 4 * WIDTH);
    stream(step, "layer_norm_backward", tokens, 4);
    GRADIENTS(step, "projection", tokens, WIDTH, WIDTH);
    launch(step, "attention_backward", 5 * tokens * CONTEXT * WIDTH, 8 * state_bytes(tokens));
    GRADIENTS(step, "qkv", tokens, WIDTH, 3 * WIDTH);
    stream(step, "layer_norm_backward", tokens, 4);
}

static void end_pass(struct transformer_step *step, int stage, enum pass pass)
{
    step->passes.ops[step->passes.count] = (struct op){stage, pass, 0};
    step->passes.ends[step->passes.count++] = step->count;
}

static void forward(struct transformer_step *step, int stage, int stages, double tokens)
{
    if (stage == 0)
        stream(step, "embedding", tokens, 2);
    for (int layer = 0; layer < LAYERS / stages; layer++)
        layer_forward(step, tokens);
    if (stage == stages - 1) {
        stream(step, "layer_norm", tokens, 2);
        multiply(step, "logits", tokens, WIDTH, VOCABULARY);
        launch(step, "cross_entropy", 0, 6 * tokens * VOCABULARY);
    }
    end_pass(step, stage, FORWARD);
}

static void backward(struct transformer_step *step, int stage, int stages, double tokens)
{
    if (stage == stages - 1) {
        multiply(step, "logits_dgrad", tokens, WIDTH, VOCABULARY);
        multiply(step, "logits_wgrad", tokens, WIDTH, VOCABULARY);
        stream(step, "layer_norm_backward", tokens, 4);
    }
    for (int layer = 0; layer < LAYERS / stages; layer++)
        layer_backward(step, tokens);
    if (stage == 0)
        stream(step, "embedding_backward", tokens, 3);
    end_pass(step, stage, BACKWARD);
}

/* Adam moves 28 bytes for each parameter. */
static void update(struct transformer_step *step)
{
    for (int layer = 0; layer < LAYERS; layer++)
        launch(step, "adam_layer", 0, 28 * 12 * WIDTH * WIDTH);
    launch(step, "adam_embedding", 0, 28 * VOCABULARY * WIDTH);
    end_pass(step, 0, OPTIMIZER);
}

bool transformer_launch(int stages, int sequences, struct arena *arena,
                        struct transformer_step *step, struct error *error)
{
    *step = (struct transformer_step){
        .launches = NEW(arena, struct ws_sim_kernel, LAUNCHES),
        .passes = {0, NEW(arena, int, PASSES_MAX), NEW(arena, struct op, PASSES_MAX)},
    };
    if (arena->failed)
        return fail_memory(error);
    if (stages < 1 || LAYERS % stages)
        return refuse(error, "%d layers cannot be divided among %d stages", LAYERS, stages);

    for (int stage = 0; stage < stages; stage++)
        forward(step, stage, stages, sequences * CONTEXT);
    for (int stage = stages - 1; stage >= 0; stage--)
        backward(step, stage, stages, sequences * CONTEXT);
    if (stages == 1)
        update(step);
    return true;
}

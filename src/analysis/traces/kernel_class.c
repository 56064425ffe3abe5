#include "analysis/traces/kernel_class.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

/* The first rule with a word that the name holds decides. */
static const struct rule {
    enum time_class class;
    const char *words[24];
} rules[] = {
    /* torch.compile names a pointwise or reducing kernel after its neighbours too. */
    {MEMORY, {"triton_poi_", "triton_red_", "triton_per_"}},
    {COMMUNICATION,
     {"nccl", "rccl", "msccl", "nvshmem", "deep_ep", "cross_device_reduce", "allreduce",
      "all_reduce", "allgather", "all_gather", "reducescatter", "reduce_scatter", "alltoall",
      "all_to_all"}},
    /* Helpers of matrix products and of attention, which only move data. */
    {MEMORY,
     {"gemv", "splitKreduce", "ToNhwc", "ToNchw", "depthwise", "flash_bwd_dot", "flash_bwd_convert",
      "splitkv_combine", "elementwise", "norm_kernel"}},
    {COMPUTE,
     {"gemm",      "matmul",    "cutlass", "xmma",  "nvjet", "Cijk_",     "triton_tem_", "marlin",
      "convol",    "conv2d",    "conv3d",  "fprop", "dgrad", "wgrad",     "winograd",    "scudnn",
      "flash_fwd", "flash_bwd", "fmha",    "sdpa",  "attn",  "attention", "fused_moe"}},
};

/* The library FBGEMM is mostly embeddings, but its name is in all its kernels and their types. */
static bool holds(const char *kernel, const char *word)
{
    for (const char *at = kernel; (at = strcasestr(at, word)); at++)
        if (at - kernel < 2 || strncmp(at - 2, "fbgemm", strlen("fbgemm")) != 0)
            return true;
    return false;
}

/* Nearly all other kernels do a few operations on each element that they read. */
enum time_class class_from_name(const char *kernel)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        for (const char *const *word = rule->words; *word; word++)
            if (holds(kernel, *word))
                return rule->class;
    return MEMORY;
}

double clock_sensitivity(struct timing high, struct timing low)
{
    return (low.time_s / high.time_s - 1) / (high.core_mhz / low.core_mhz - 1);
}

enum time_class class_from_sensitivity(double sensitivity)
{
    return sensitivity >= 0.5 ? COMPUTE : MEMORY;
}

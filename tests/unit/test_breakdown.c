#include <math.h>

#include "analysis/traces/breakdown.h"
#include "base/phrase.h"
#include "base/random.h"
#include "base/text.h"
#include "support/support.h"

static struct error error;
static struct warnings warnings;

static void add(struct trace *trace, const char *kernel, const char *group, double start_s,
                double duration_s)
{
    assert_ok(
        trace_add(trace, (struct raw_activity){kernel, "0", group, start_s, duration_s}, &error),
        &error);
}

static struct breakdown explain(struct trace *traces, int count, const struct power_source *power,
                                struct arena *arena)
{
    struct breakdown breakdown;

    warnings.count = 0;
    for (int i = 0; i < count; i++)
        trace_finish(&traces[i]);
    assert_ok(breakdown_make(traces, count, power, arena, &breakdown, &warnings, &error), &error);
    return breakdown;
}

static const struct kernel_account *account_of(const struct breakdown *breakdown, const char *name)
{
    for (int i = 0; i < breakdown->kernel_count; i++)
        if (strcmp(breakdown->by_kernel[i].name, name) == 0)
            return &breakdown->by_kernel[i];
    fail_case(__FILE__, __LINE__);
}

enum { TICKS = 400, KINDS = 6, TICKS_A_READING = 7 };

static const char *const kinds[KINDS] = {"gemm_a", "gemm_b", "add", "mul", "nccl", NULL};
static const enum time_class classes[KINDS] = {COMPUTE, COMPUTE,       MEMORY,
                                               MEMORY,  COMMUNICATION, COPYING};

/* The sweep's plain twin, which looks at every tick. */
static void share_out(const int running[KINDS], double power_w, struct consumption *spent,
                      struct consumption *own)
{
    enum time_class first = IDLE;
    double parts = 0;

    for (int kind = KINDS - 1; kind >= 0; kind--)
        first = running[kind] ? classes[kind] : first;
    for (int kind = 0; kind < KINDS; kind++)
        parts += classes[kind] == first ? running[kind] : 0;
    spent[first].time_s += 1;
    spent[first].energy_j += power_w;
    for (int kind = 0; kind < KINDS; kind++)
        if (classes[kind] == first) {
            own[kind].time_s += running[kind] / parts;
            own[kind].energy_j += power_w * running[kind] / parts;
        }
}

static void compare_with_twin(struct random *random)
{
    SCRATCH(arena);
    struct trace trace = trace_empty("random");
    struct recording recording = {0};
    struct consumption spent[TIME_CLASSES] = {0}, own[KINDS] = {0};
    int running[TICKS][KINDS] = {0}, gpu;
    double power_w = 0;

    add(&trace, NULL, "", TICKS, 0);
    for (int i = 0; i < 40; i++) {
        int length = (int)(30 * random_uniform(random));
        int start = i ? (int)((TICKS - length) * random_uniform(random)) : 0;
        add(&trace, kinds[i % KINDS], "", start, length);
        for (int tick = start; tick < start + length; tick++)
            running[tick][i % KINDS]++;
    }
    assert_ok(recording_gpu(&recording, "0", &gpu, &error), &error);
    for (int tick = 0; tick < TICKS + TICKS_A_READING; tick++) {
        if (tick % TICKS_A_READING == 0) {
            power_w = floor(400 * random_uniform(random));
            struct power_reading reading = {tick, power_w, .counted_j = NAN};
            assert_ok(track_add(recording.tracks, reading, &error), &error);
        }
        if (tick < TICKS)
            share_out(running[tick], power_w, spent, own);
    }

    struct breakdown found =
        explain(&trace, 1, &(struct power_source){.recording = &recording, .zone_s = NAN}, &arena);
    for (int i = 0; i < TIME_CLASSES; i++) {
        assert_near(found.spent[i].time_s, spent[i].time_s, 1e-6);
        assert_near(found.spent[i].energy_j, spent[i].energy_j, 1e-6);
    }
    for (int kind = 0; kinds[kind]; kind++) {
        assert_near(account_of(&found, kinds[kind])->own.time_s, own[kind].time_s, 1e-6);
        assert_near(account_of(&found, kinds[kind])->own.energy_j, own[kind].energy_j, 1e-6);
    }
    assert_near(found.busy_s, TICKS - spent[COPYING].time_s - spent[IDLE].time_s, 1e-6);
    trace_free(&trace);
    recording_free(&recording);
}

TEST(the_sweep_agrees_with_counting_every_tick)
{
    for (int seed = 1; seed <= 200; seed++) {
        struct random random = random_stream((uint64_t)seed, 0);
        set_case("seed %d", seed);
        compare_with_twin(&random);
    }
}

TEST(names_suggest_a_class)
{
    static const struct {
        const char *name;
        enum time_class class;
    } cases[] = {
        {"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", COMPUTE},
        {"void flash_fwd_kernel<Flash_fwd_kernel_traits<128>>", COMPUTE},
        {"triton_tem_fused_mm_0", COMPUTE},
        {"triton_poi_fused_convolution_relu_3", MEMORY},
        {"triton_poi_fused_all_gather_into_tensor_1", MEMORY},
        {"void fbgemm_gpu::permute_2D_data_kernel<int>(fbgemm_gpu::Index)", MEMORY},
        {"void convertTensor_kernel<float>", MEMORY},
        {"void cudnn::ops::nchwToNhwcKernel<float>", MEMORY},
        {"void at::native::reduce_kernel<512, 1>", MEMORY},
        {"ncclDevKernel_SendRecv", COMMUNICATION},
        {"void vllm::cross_device_reduce_1stage<half, 2>", COMMUNICATION},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_case("%s", cases[i].name);
        assert_between(class_from_name(cases[i].name), cases[i].class, cases[i].class);
    }
}

TEST(two_clocks_overrule_the_name)
{
    SCRATCH(arena);
    struct trace traces[] = {trace_empty("low"), trace_empty("high")};

    traces[0].core_mhz = 1000;
    traces[1].core_mhz = 1500;
    for (int call = 0; call < 3; call++) {
        add(&traces[0], "thin_gemm", "", 9 * call, 1.1);
        add(&traces[0], "gelu", "", 9 * call + 2, 2.9);
        add(&traces[0], "nccl", "", 9 * call + 5, 3);
    }
    add(&traces[1], "thin_gemm", "", 0, 1);
    add(&traces[1], "gelu", "", 1, 2);
    add(&traces[1], "nccl", "", 3, 2);
    add(&traces[1], "rare_gemm", "", 5, 4);

    struct breakdown found = explain(traces, 2, NULL, &arena);
    assert_near(account_of(&found, "thin_gemm")->sensitivity, 0.2, 1e-9);
    assert_near(account_of(&found, "gelu")->sensitivity, 0.9, 1e-9);
    assert_near(found.spent[COMPUTE].time_s, 6, 1e-9);
    assert_near(found.spent[MEMORY].time_s, 1, 1e-9);
    assert_near(found.spent[COMMUNICATION].time_s, 2, 1e-9);
    assert_near(found.guessed_s, 4, 1e-9);
    assert_int_equal(found.rank_count, 1);
    trace_free(&traces[0]);
    trace_free(&traces[1]);
}

/* Pairs reduce together, and then across the pairs. Each host's clock is an hour off the last. */
static const char *find_straggler(int slow, double late_s)
{
    SCRATCH(arena);
    static char name[MESSAGE_SIZE];
    struct trace traces[4];

    for (int rank = 0; rank < 4; rank++) {
        double zero_s = 3600 * rank, ready_s = 10 + (rank == slow ? late_s : 0);
        double paired_s = 11 + (rank / 2 == slow / 2 ? late_s : 0);
        struct trace *trace = &traces[3 - rank];

        *trace = trace_empty("trace");
        trace->rank = rank;
        add(trace, "gemm", "", zero_s, ready_s);
        add(trace, "nccl", rank / 2 ? "[2, 3]" : "[0, 1]", zero_s + ready_s, paired_s - ready_s);
        add(trace, "nccl", rank % 2 ? "[1, 3]" : "[0, 2]", zero_s + paired_s,
            12 + late_s - paired_s);
    }
    struct breakdown found = explain(traces, 4, NULL, &arena);
    for (int rank = 0; rank < 4; rank++)
        assert_near(found.ranks[rank].waited_s, rank == slow ? 0 : late_s, 1e-5);
    TEXT_COPY(name, found.straggler ? found.straggler->name : "none");
    for (int i = 0; i < 4; i++)
        trace_free(&traces[i]);
    return name;
}

TEST(the_straggler_is_found_through_its_groups)
{
    assert_string_equal(find_straggler(0, 3), "rank 0");
    assert_string_equal(find_straggler(3, 0.5), "rank 3");
    assert_string_equal(find_straggler(2, 0.05), "none");
}

TEST(an_integrator_leaves_out_gaps_and_repeated_time)
{
    static const double times_s[] = {0, 1, 2, 3, 4, 100, 101, 102, 100.5, 101.5, 102.5, 103};
    struct recording recording = {0};
    int gpu;

    assert_ok(recording_gpu(&recording, "0", &gpu, &error), &error);
    for (int i = 0; i < COUNT_OF(times_s); i++) {
        struct power_reading reading = {times_s[i], 100, NAN,
                                        .limit = i ? NOT_LIMITED : POWER_LIMITED};
        assert_ok(track_add(recording.tracks, reading, &error), &error);
    }
    struct integrator integrator = integrator_open(recording.tracks, 0.25);
    struct metered metered = integrator_read(&integrator, 0, 200);
    assert_near(metered.covered_s, 6.75, 1e-9);
    assert_near(metered.energy_j, 675, 1e-9);
    assert_near(metered.limited_s, 0.75, 1e-9);
    recording_free(&recording);
}

TEST(kernel_names_are_shortened)
{
    assert_string_equal(
        phrase_of_kernel("void at::(anonymous namespace)::apply<c10::Half, (int)4>(int)").text,
        "apply<Half, (int)4>");
    assert_string_equal(phrase_of_kernel("cub::Sort<int>::Policy").text, "Sort<int>::Policy");
    assert_string_equal(phrase_of_kernel("volta_sgemm_128x64_nn").text, "volta_sgemm_128x64_nn");
}

RUN_TESTS(T(the_sweep_agrees_with_counting_every_tick), T(names_suggest_a_class),
          T(two_clocks_overrule_the_name), T(the_straggler_is_found_through_its_groups),
          T(an_integrator_leaves_out_gaps_and_repeated_time), T(kernel_names_are_shortened))

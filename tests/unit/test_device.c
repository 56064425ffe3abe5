/* What NVIDIA's headers allow a driver to do, beyond what the stand-ins usually do. */
#include "support/machine.h"

#include <math.h>

#include "gpu/sensors.h"
#include "gpu/visible_gpus.h"

enum { MANY_CLOCKS = 700 };

static struct driver driver;
static struct device device;
static struct error error;
static nvmlFieldValue_t answer;

static struct sim_world *open_machine(int gpus)
{
    struct sim_world *world = machine_start(machine_setup(gpus, 1));

    assert_ok(driver_start(&driver, &error) && device_open_index(&driver, 0, &device, &error),
              &error);
    return world;
}

static nvmlReturn_t give_answer(nvmlDevice_t gpu, int count, nvmlFieldValue_t *fields)
{
    *fields = answer;
    return !gpu || count != 1;
}

TEST(a_field_is_read_as_the_type_that_it_names)
{
    static const nvmlFieldValue_t answers[] = {
        {.valueType = NVML_VALUE_TYPE_DOUBLE, .value.dVal = 65000},
        {.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG, .value.ulVal = 65000},
        {.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, .value.ullVal = 65000},
        {.valueType = NVML_VALUE_TYPE_SIGNED_LONG_LONG, .value.sllVal = 65000},
        {.valueType = NVML_VALUE_TYPE_SIGNED_INT, .value.ullVal = 1ULL << 40 | 65000},
        {.valueType = NVML_VALUE_TYPE_UNSIGNED_SHORT, .value.uiVal = 1U << 20 | 65000},
    };
    struct gpu_sample sample;

    open_machine(1);
    driver.nvmlDeviceGetFieldValues = give_answer;
    for (int i = 0; i < COUNT_OF(answers); i++) {
        answer = answers[i];
        assert_ok(device_sample(&device, SAMPLE_POWER, 0, &sample, &error), &error);
        assert_near(sample.power_w, 65, 0);
    }
    answer.valueType = 99;
    assert_true(isnan(device_read_field(&device, NVML_FI_DEV_POWER_INSTANT)));
}

static nvmlReturn_t give_many_clocks(nvmlDevice_t gpu, unsigned memory_mhz, unsigned *count,
                                     unsigned *mhz)
{
    if (!gpu || memory_mhz != 1593)
        return NVML_ERROR_NOT_FOUND;
    if (*count < MANY_CLOCKS)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (*count = 0; *count < MANY_CLOCKS; ++*count)
        mhz[*count] = 200 + 5 * *count;
    return NVML_SUCCESS;
}

TEST(a_long_rising_list_of_clocks_keeps_its_ends)
{
    static struct gpu_facts facts;

    open_machine(1);
    driver.nvmlDeviceGetSupportedGraphicsClocks = give_many_clocks;
    assert_ok(device_describe(&device, &facts, &error), &error);
    assert_int_equal(facts.clock_count, GPU_CLOCKS_MAX);
    assert_int_equal(facts.core_mhz[0], 200 + 5 * (MANY_CLOCKS - 1));
    assert_int_equal(facts.core_mhz[GPU_CLOCKS_MAX - 1], 200);
    for (int i = 1; i < facts.clock_count; i++)
        assert_in_range(facts.core_mhz[i - 1] - facts.core_mhz[i], 5, 10);
}

TEST(a_gpu_is_found_by_its_uuid_though_another_is_lost)
{
    struct sim_world *world = open_machine(3);
    const char *uuid = world->gpus[2].uuid;
    nvmlDevice_t handle;

    machine_add_fault(world, "nvmlDevice*,code=15,gpu=1");
    assert_int_equal(nvmlDeviceGetHandleByUUID(uuid, &handle), NVML_ERROR_GPU_IS_LOST);
    assert_ok(device_open(&driver, uuid + 4, &device, &error), &error);
    assert_string_equal(device.uuid, uuid);
    assert_false(device_open(&driver, world->gpus[1].uuid, &device, &error));
    assert_contains(error.text, "GPU is lost");
}

TEST(gpus_that_may_not_be_opened_are_not_a_jobs)
{
    struct sim_world *world = open_machine(3);
    static struct visible_gpus visible_gpus;

    machine_add_fault(world, "no-access,gpu=1");
    assert_ok(visible_gpus_take(60, &visible_gpus, &error), &error);
    assert_int_equal(visible_gpus.count, 2);
    assert_string_equal(visible_gpus.names[1], "2");
    machine_add_fault(world, "no-access");
    assert_false(visible_gpus_take(60, &visible_gpus, &error));
    assert_contains(error.text, "you may open none");
}

TEST(a_deprecated_call_is_one_that_the_driver_lacks)
{
    struct sim_world *world = open_machine(1);
    struct gpu_sample sample;

    machine_add_fault(world, "nvmlDeviceGetTotalEnergyConsumption,code=26");
    assert_ok(device_sample(&device, SAMPLE_ENERGY, 0, &sample, &error), &error);
    assert_true(sample.lacks_counter);
    assert_near(sample.power_w, 80, 1);
    machine_add_fault(world, "nvmlInit_v2,code=18");
    assert_false(driver_start(&driver, &error));
    assert_contains(error.text, "reboot");
}

RUN_TESTS(T(a_field_is_read_as_the_type_that_it_names),
          T(a_long_rising_list_of_clocks_keeps_its_ends),
          T(a_gpu_is_found_by_its_uuid_though_another_is_lost),
          T(gpus_that_may_not_be_opened_are_not_a_jobs),
          T(a_deprecated_call_is_one_that_the_driver_lacks))

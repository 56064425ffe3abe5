/* The parts of a node's daemon that need no GPU: its settings, and its bills. */
#include "support/support.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/billing.h"
#include "daemon/client/lease_client.h"
#include "daemon/config.h"

#define UUID "GPU-0a1b2c3d-0000-1111-2222-333344445555"

static struct config config;

/* Returns the complaint, which is empty if there is none. */
static struct error read_text(const char *text)
{
    struct path path = scratch_text("node.ini", text);
    struct error error;

    chmod(path.text, 0644);
    return config_read(path.text, &config, &error) ? (struct error){0} : error;
}

TEST(by_default_no_group_is_served_and_metrics_stay_on_loopback)
{
    assert_string_equal(read_text("").text, "");
    assert_false(config.group.given);
    assert_string_equal(config.listen.text, "127.0.0.1:9747");
}

TEST(settings_are_read_as_people_write_them_and_a_gpu_inherits_what_it_lacks)
{
    assert_string_equal(read_text("\xef\xbb\xbf; ours\r\n[Access]\r\n  group: 1234 # ml\r\n"
                                  "  Silence = 500ms\r\n[metrics]\nlisten = '[::1]:80'\n"
                                  "[ " UUID " ]\nmin_core_clock = 1.2 GHz\n"
                                  "[gpu]\nmin_core_clock=900\nmax_power_limit = 0.3kW ; each")
                            .text,
                        "");
    assert_int_equal(config.group.id, 1234);
    assert_near(config.silence_s, 0.5, 0);
    assert_int_equal(config.listen.bytes.ss_family, AF_INET6);
    assert_int_equal(config_ranges(&config, "GPU-other")->clocks[CORE_CLOCK].min_mhz, 900);
    assert_int_equal(config_ranges(&config, UUID)->clocks[CORE_CLOCK].min_mhz, 1200);
    assert_int_equal(config_ranges(&config, UUID)->max_limit_w, 300);
}

TEST(a_comment_may_be_long_and_begins_only_at_a_word)
{
    char text[1024];

    text_format(text, sizeof text, "#%0300d\n[site]\nnats = a\nstate = /%0189d ;%0300d\n%s", 0, 0,
                0, "credentials = /etc/#1;2\t# ours");
    assert_string_equal(read_text(text).text, "");
    assert_int_equal(strlen(config.site.state), 190);
    assert_string_equal(config.site.credentials, "/etc/#1;2");
    text_format(text, sizeof text, "[site]\nnats = a\nstate = /%0190d\n", 0);
    assert_contains(read_text(text).text, ":3: the line is over 198 bytes long");
}

TEST(a_mistake_is_named_with_its_line_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"[gpu]\nmin_clock = 900", ":2: [gpu] has no key \"min_clock\" (it has min_core_clock"},
        {"# ours\r[access]\rgroup = 1\r", ":1: lines end in a carriage return"},
        {"group = 1", ":1: \"group\" is under []"},
        {"[GPU-0a1b]\nmin_core_clock = 900", "a whole UUID"},
        {"[access]\ngroup = 1\ngroup = 2", ":3: group is given twice"},
        {"[access]\ngroup = no such group", "is not a group on this machine"},
        {"[access]\nsilence = 0", "out of range"},
        {"[access]\nsilence\nx = 1", ":2: expected [section] or key = value"},
        {"[site]\nsafe_share = 900", "[site] needs nats"},
        {"[site]\nnats = a,,b", ":2: nats has a bad URL, number 2"},
        {"[site]\nnats = http://a", ":2: nats has a bad URL, number 1"},
        {"[site]\nnats = a\nsafe_share = 0", "out of range"},
        {"[site]\nnats = a\nname = a.b", ":3: name \"a.b\" is not a valid name"},
        {"[site]\nnats = a\nnode = a.>", ":3: node \"a.>\" is not a valid name"},
        {"[site]\nnats = a\nstate = here", "is not an absolute path"},
        {"[site]\nnats = a\ntls_key = /key", "go together"},
        {"[metrics]\nlisten = localhost", "is not an address"},
        {"[gpu]\nmin_power_limit = 200.5", "not a whole number"},
        {"[gpu]\nmin_power_limit = 300\n[" UUID "]\nmax_power_limit = 200", "(300) is above"},
        {"[gpu]\nlocked_core_floor = 900", "needs locked_core_clock"},
    };
    struct error error;

    read_text("[access]\ngroup = 7");
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(read_text(cases[i][0]).text, cases[i][1]);
    assert_int_equal(config.group.id, 7);

    chmod(scratch_path("node.ini").text, 0664);
    assert_false(config_read(scratch_path("node.ini").text, &config, &error));
    assert_contains(error.text, "only user");
}

static struct owner find_owner(const char *cgroups)
{
    struct slurm_job job = slurm_job_in_cgroups(cgroups, scratch_path("mount").text);

    return (struct owner){1000, job.id, job.sluid};
}

TEST(a_slurm_job_is_known_by_a_control_group_that_slurm_made)
{
    assert_int_equal(find_owner("3:cpu:/\n2:freezer:/slurm/uid_9/job_42/step_0\n").slurm_id, 42);
    assert_int_equal(find_owner("0::/system.slice/slurmstepd.scope/job_7\n").slurm_id, 7);
    assert_int_equal(find_owner("1:cpu:/slurmd.service\n0::/job_42\n").slurm_id, 0);
    assert_int_equal(find_owner("0::/slurm/job_42x\n").slurm_id, 0);
    assert_int_equal(find_owner("0::/user.slice/user@9.service/slurm/job_42\n").slurm_id, 0);
}

static struct path make_cgroup(const char *name)
{
    struct path folder = scratch_path(name), procs;
    struct error error;

    assert_ok(folder_make(folder.text, 0755, &error) &&
                  path_join(&procs, name, "cgroup.procs", &error),
              &error);
    return scratch_text(procs.text, "");
}

/* Returns once it has its title. It ends when `*input` is closed. */
static pid_t start_slurmstepd(const char *title, int *input)
{
    int in[2], out[2];
    char echo;

    require(pipe(in) == 0 && pipe(out) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        close(in[1]);
        execlp("sh", title, "-c", "echo; read line", NULL);
        _exit(1);
    }
    close(in[0]);
    close(out[1]);
    require(read(out[0], &echo, 1) == 1);
    close(out[0]);
    *input = in[1];
    return pid;
}

#define SCOPE "/system.slice/slurmstepd.scope/"

TEST(a_job_in_a_group_named_by_sluid_has_its_slurmstepds_id_or_else_is_known_by_the_sluid)
{
    int input;
    pid_t stepd = start_slurmstepd("slurmstepd: [4711.batch]", &input);
    FILE *procs = fopen(make_cgroup("mount" SCOPE "sEKNKTV3WPV500/step_batch/slurm").text, "we");

    require(procs);
    fprintf(procs, "%d\n%d\n", (int)getpid(), (int)stepd);
    fclose(procs);
    struct owner found = find_owner("0::" SCOPE "sEKNKTV3WPV500/step_batch/user/task_0\n");
    close(input);
    waitpid(stepd, NULL, 0);
    assert_true(owner_equal(found, find_owner("0::" SCOPE "job_4711/step_0/user/task_0\n")));
    assert_string_equal(owner_job(found).text, "4711");

    struct owner one = find_owner("0::/system.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00/step_0\n");
    struct owner other = find_owner("0::" SCOPE "s5K1KKYAYG5D01\n");
    assert_string_equal(owner_job(one).text, "s5K1KKYAYG5D00");
    assert_false(owner_equal(one, other) || owner_equal(other, find_owner("0::/\n")));
    assert_string_equal(owner_job(find_owner("0::" SCOPE "system\n")).text, "");
    assert_string_equal(owner_job(find_owner("0::/user@9.service" SCOPE "s5K1KKYAYG5D00\n")).text,
                        "");
}

TEST(a_daemon_leaves_the_groups_that_track_a_job_and_not_those_that_limit_it)
{
    static const char *const groups[] = {"v2",      "v1/unified", "v1/freezer", "v1/systemd",
                                         "v1/pids", "v1/memory",  "v1/devices"};
    struct path procs[COUNT_OF(groups)];

    for (int i = 0; i < COUNT_OF(groups); i++)
        procs[i] = make_cgroup(groups[i]);
    leave_cgroups(scratch_path("v2").text);
    leave_cgroups(scratch_path("v1").text);
    for (int i = 0; i < COUNT_OF(groups); i++) {
        json_auto_t *pid = json_load_file(procs[i].text, JSON_DECODE_ANY, NULL);

        set_case("%s", groups[i]);
        assert_int_equal(json_integer_value(pid), i < 5 ? getpid() : 0);
    }
}

TEST(a_site_has_defaults_and_its_passwords_are_never_shown)
{
    char text[1024];
    FILE *out = fmemopen(text, sizeof text, "w");

    assert_null(strstr(read_text("[site]\nnats = nats://me:secret#1@a").text, "secret"));
    assert_contains(read_text("[site]\nnats = nats://me:secret,1@a").text, "bad URL");
    assert_string_equal(read_text("[site]\nnats = nats://me:se@cret@a:1,secret@b, tls://[::1]:2\n"
                                  "node = n.1\nsafe_share = 2.4kW")
                            .text,
                        "");
    assert_contains(config.site.servers, "me:se@cret@a");
    config_write(out, &config);
    fclose(out);
    assert_contains(text, "[site]\nnats = nats://***@a:1, ***@b, tls://[::1]:2\nname = default\n"
                          "node = n.1\nsafe_share = 2400 W\nstate = /var/lib/wattshed\n");
}

#define POD "0a1b2c3d-0000-1111-2222-333344445555"
#define POD_SLICE "pod0a1b2c3d_0000_1111_2222_333344445555.slice"

TEST(a_pod_is_known_by_its_control_group_under_either_driver)
{
    static const char *const cases[][2] = {
        {"5:cpu:/\n4:memory:/kubepods/burstable/pod" POD "/9f3c\n", POD},
        {"0::/kubepods/pod" POD "\n", POD},
        {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-" POD_SLICE "/c.scope\n",
         POD},
        {"0::/../../kubepods-" POD_SLICE "/cri-containerd-9f3c.scope\n", POD},
        {"0::/kubepods/pod0123456789abcdef0123456789abcdef/9f\n",
         "0123456789abcdef0123456789abcdef"},
        {"0::/user.slice/user@1000.service/kubepods-" POD_SLICE "\n", ""},
        {"0::/machine.slice/libpod-" POD "9f3c.scope\n", ""},
        {"0::/kubepods/pod" POD "0/9f\n", ""},
        {"pod", ""},
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(pod_in_cgroups(cases[i][0]).uid, cases[i][1]);
}

TEST(a_counter_that_resets_or_jumps_leaves_a_gap_in_the_bill_and_no_spike)
{
    static const double counter_j[] = {5000, 5100, NAN, 5300, 20, 120, 1e9, 1e9 + 100};
    struct billing billing = {0};
    struct energy_counter counter;

    energy_counter_init(&counter, 1, 0);
    billing_begin_job(&billing, (struct owner){1000, .slurm_id = 42}, 0);
    for (int second = 0; second < COUNT_OF(counter_j); second++) {
        struct gpu_sample sample = {second, .counter_j = counter_j[second]};

        billing_charge(&billing, NULL, energy_counter_add(&counter, &sample), second);
        assert_int_equal(billing.bills[0].whole, second < 4);
    }
    assert_near(billing.bills[0].used_j, 500, 0);
    assert_near(counter.total_j, 500, 0);
}

TEST(bills_are_few_and_expire_and_a_missed_epilog_charges_nobody_for_the_next_job)
{
    const struct energy_update ten_j = {COUNTER_ROSE, .added_j = 10};
    struct billing billing = {0};

    billing_begin_job(&billing, (struct owner){1000, .slurm_id = 1}, 0);
    billing_charge(&billing, &(struct owner){1000, .slurm_id = 0}, ten_j, 1);
    billing_charge(&billing, &(struct owner){1001, .slurm_id = 2}, ten_j, 2);
    assert_near(billing_end_job(&billing, 1)->used_j, 10, 0);
    assert_false(billing_end_job(&billing, 1)->whole);
    assert_near(billing_end_job(&billing, 2)->used_j, 10, 0);

    for (long job = 3; job < 100; job++)
        billing_charge(&billing, &(struct owner){1000, .slurm_id = job}, ten_j, 3);
    assert_int_equal(billing.count, BILLS_MAX);
    billing_charge(&billing, NULL, ten_j, 4 + BILL_KEPT_S);
    assert_int_equal(billing.count, 0);
}

TEST(a_job_is_offered_the_clocks_of_its_lease_and_the_gpu_as_found)
{
    struct gpu_facts gpu = {.clock_count = 5, .core_mhz = {1400, 1300, 1200, 1100, 1000}};
    struct lease_client lease_client = {.setting_range = {.low_mhz = 1100, .top_mhz = 1200}};

    assert_true(lease_client_trim_clocks(&lease_client, &gpu));
    assert_int_equal(gpu.clock_count, 3);
    assert_memory_equal(gpu.core_mhz, ((int[]){1400, 1200, 1100}), 3 * sizeof(int));
    assert_false(lease_client_trim_clocks(&lease_client, &gpu));
}

RUN_TESTS(T(by_default_no_group_is_served_and_metrics_stay_on_loopback),
          T(settings_are_read_as_people_write_them_and_a_gpu_inherits_what_it_lacks),
          T(a_comment_may_be_long_and_begins_only_at_a_word),
          T(a_mistake_is_named_with_its_line_and_changes_nothing),
          T(a_slurm_job_is_known_by_a_control_group_that_slurm_made),
          T(a_job_in_a_group_named_by_sluid_has_its_slurmstepds_id_or_else_is_known_by_the_sluid),
          T(a_daemon_leaves_the_groups_that_track_a_job_and_not_those_that_limit_it),
          T(a_site_has_defaults_and_its_passwords_are_never_shown),
          T(a_pod_is_known_by_its_control_group_under_either_driver),
          T(a_counter_that_resets_or_jumps_leaves_a_gap_in_the_bill_and_no_spike),
          T(bills_are_few_and_expire_and_a_missed_epilog_charges_nobody_for_the_next_job),
          T(a_job_is_offered_the_clocks_of_its_lease_and_the_gpu_as_found))

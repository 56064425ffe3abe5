/*
 * What version 1 of the daemon and the site stored and said, from tests/compatibility, must stay
 * readable. Never change a sample: add one for a new version.
 */
#include "support/support.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/billing.h"
#include "daemon/client/requests.h"
#include "daemon/fallback.h"
#include "daemon/lease.h"
#include "rank/messages.h"
#include "site/live/site_messages.h"

#define UUID "GPU-0a1b2c3d-0000-1111-2222-333344445555"

static struct daemon_context daemon_context;
static struct error error;

static json_t *load(const char *name)
{
    struct path path;

    set_case("%s", name);
    assert_ok(path_join(&path, SAMPLES, name, &error), &error);
    json_t *sample = json_load_file(path.text, JSON_REJECT_DUPLICATES, NULL);
    require(sample);
    return sample;
}

/* Puts a sample where a daemon of its boot would have left it, as of some version. */
static struct path install_sample(const char *name, int version)
{
    struct path runtime = scratch_path("runtime"), path;
    json_t *sample = load(name);

    folder_remove(runtime.text);
    assert_ok(journal_open(runtime.text, &daemon_context.journal, &error), &error);
    TEXT_COPY(daemon_context.journal.boot_id,
              json_string_value(json_object_get(sample, "boot_id")));
    TEXT_COPY(daemon_context.config.site.state, daemon_context.journal.folder.text);
    assert_ok(journal_path(&daemon_context.journal, UUID, strchr(name, '.'), &path, &error),
              &error);
    json_object_set_new(sample, "version", json_integer(version));
    assert_int_equal(json_dump_file(sample, path.text, 0), 0);
    json_decref(sample);
    return path;
}

static void assert_refused_and_kept(struct path path)
{
    json_t *kept = json_load_file(path.text, 0, NULL);

    assert_contains(error.text, "is from a newer wattshedd");
    assert_int_equal(json_integer_value(json_object_get(kept, "version")), 2);
    json_decref(kept);
}

TEST(a_journal_entry_says_what_to_undo)
{
    struct journal_entry entry;
    const struct changes *changes = &entry.changes;
    bool busy;

    install_sample("daemon/gpu.lease", 1);
    assert_ok(journal_lock(&daemon_context.journal, UUID, 0, &entry, &busy, &error), &error);
    journal_unlock(&entry);
    assert_true(entry.recorded && !entry.damaged && changes->found_limit_mw == 380000);
    assert_true(changes->locked[CORE_CLOCK] && changes->locked[MEMORY_CLOCK]);
    assert_int_equal(changes->resting[CORE_CLOCK].floor_mhz, 900);
    assert_int_equal(changes->resting[CORE_CLOCK].top_mhz, 1275);
    assert_int_equal(changes->resting[MEMORY_CLOCK].top_mhz, 0);

    install_sample("daemon/persistent.lease", 1);
    assert_ok(journal_lock(&daemon_context.journal, UUID, 0, &entry, &busy, &error), &error);
    journal_unlock(&entry);
    assert_true(changes->enabled_persistence && changes->found_limit_mw == 380000);

    struct path newer = install_sample("daemon/gpu.lease", 2);
    assert_false(journal_lock(&daemon_context.journal, UUID, 0, &entry, &busy, &error));
    assert_refused_and_kept(newer);
}

TEST(a_fallback_outlasts_its_boot_and_the_limit_that_was_found_does_not)
{
    struct fallback fallback;

    install_sample("daemon/gpu.fallback", 1);
    assert_int_equal(fallback_load(&daemon_context, UUID, &fallback, &error), FOUND_RECORD);
    assert_true(fallback.limit_w == 250 && fallback.found_mw == 380000);
    TEXT_COPY(daemon_context.journal.boot_id, "another");
    assert_int_equal(fallback_load(&daemon_context, UUID, &fallback, &error), FOUND_RECORD);
    assert_true(fallback.limit_w == 250 && fallback.found_mw == 0);

    struct path newer = install_sample("daemon/gpu.fallback", 2);
    assert_false(fallback_store(&daemon_context, UUID, fallback, &error));
    assert_refused_and_kept(newer);
}

TEST(a_stored_bill_has_the_counter_to_go_on_from)
{
    struct stored_bill stored;
    const struct bill *bill = &stored.bill;

    install_sample("daemon/gpu.job", 1);
    assert_int_equal(bill_load(&daemon_context.journal, UUID, &stored, &error), FOUND_RECORD);
    assert_true(bill->owner.slurm_id == 4711 && bill->owner.user == 1000 && bill->whole);
    assert_true(bill->used_j == 81250.5 && bill->saved_j == -12.25);
    assert_true(stored.counter_j == 9000123.5 && stored.counted_s == 5321.75);

    struct path newer = install_sample("daemon/gpu.job", 2);
    assert_int_equal(bill_load(&daemon_context.journal, UUID, &stored, &error), NOT_READ);
    assert_refused_and_kept(newer);
}

/* The sample is what `--check` printed, and has every key. A later one's keys are unknown. */
TEST(every_setting_is_understood_as_it_was)
{
    static char sample[4096], shown[8192];
    FILE *in = fopen(SAMPLES "/daemon/wattshedd.ini", "re");
    FILE *out = fmemopen(shown, sizeof shown, "w");
    struct config *config = &daemon_context.config;

    require(in && out && fread(sample, 1, sizeof sample - 1, in) > 0);
    fclose(in);
    struct path path = scratch_text("wattshedd.ini", sample);
    chmod(path.text, 0644);
    assert_ok(config_read(path.text, config, &error), &error);
    config_write(out, config);
    fclose(out);
    assert_true(config->silence_s == 30 && config->site.safe_w == 2000);
    assert_int_equal(config_ranges(config, UUID)->max_limit_w, 300);
    assert_int_equal(config_ranges(config, "GPU-other")->max_limit_w, 380);
    for (char *rest = sample; rest;)
        assert_contains(shown, strsep(&rest, "\n"));

    scratch_text("wattshedd.ini", "[site]\nlater = 1\n");
    assert_false(config_read(path.text, config, &error));
    assert_contains(error.text, ":2: [site] has no key \"later\"");
    assert_int_equal(config->site.safe_w, 2000);
}

/* A writer may since have added keys, and items at the end of a row. */
static bool holds_all(json_t *written, json_t *sample) /* NOLINT(misc-no-recursion) */
{
    const char *key;
    json_t *value;
    size_t at;

    json_object_foreach(sample, key, value)
        if (!holds_all(json_object_get(written, key), value))
            return false;
    json_array_foreach(sample, at, value)
        if (!holds_all(json_array_get(written, at), value))
            return false;
    return json_is_object(sample) || json_is_array(sample) || json_equal(written, sample);
}

TEST(a_leader_record_has_every_nodes_bounds)
{
    struct node_bounds bounds[3];
    struct leader_record leader_record = {.handover.bounds = bounds};
    json_t *sample = load("site/mandate.json");
    struct site site = {0};

    require(names_add(&site.names, "gpu001") == 0 && names_add(&site.names, "gpu002.hall") == 1 &&
            names_add(&site.names, "absent") == 2);
    assert_ok(read_leader_record(sample, 6, &site, &leader_record, &error), &error);
    assert_true(leader_record.origin == 179000000000 && leader_record.holder == 81);
    assert_true(leader_record.holds_s == 5 && leader_record.lifetime_s == 10);
    assert_true(bounds[0].count == 2 && bounds[0].bound_w[1] == 400 && bounds[2].count == 0);
    json_t *written = json_of_leader_record(&leader_record, &site);
    json_auto_t *latest = load("site/mandate-2.json");
    assert_true(holds_all(written, latest));

    json_object_set_new(sample, "version", json_integer(3));
    assert_false(read_leader_record(sample, 7, &site, &leader_record, &error));
    assert_contains(error.text, "a newer coordinator's");
    assert_true(leader_record.revision == 6 && bounds[0].bound_w[1] == 400);
    json_decref(written);
    json_decref(sample);
    names_free(&site.names);
}

/* A file's messages, by name. Each is taken, read, and written again from what was read. */
static json_t *untaken, *message;

static const json_t *take(const char *name)
{
    set_case("%s", name);
    json_decref(message);
    message = json_incref(json_object_get(untaken, name));
    require(json_object_del(untaken, name) == 0);
    assert_int_not_equal(message_type(message), MESSAGE_UNREADABLE);
    assert_false(message_is_newer(message));
    return message;
}

static void assert_whole(json_t *written)
{
    assert_true(holds_all(written, message));
    json_object_set_new(written, "version", json_integer(WIRE_VERSION + 1));
    assert_true(message_is_newer(written) && message_type(written) == MESSAGE_UNREADABLE);
    json_decref(written);
}

static void assert_all_taken(void)
{
    assert_int_equal(json_object_size(untaken), 0);
    json_decref(untaken);
}

static void check_bare(const char *name, enum message_type type)
{
    take(name);
    assert_whole(message_of_type(type));
}

TEST(a_jobs_requests_and_the_daemons_answers_are_read_whole)
{
    struct job_claims claims;
    struct reset reset;
    bool again;

    untaken = load("messages/daemon.json");
    assert_whole(message_lease(read_gpu(take("lease"))));
    struct setting_range setting_range = read_setting_range(take("leased"));
    assert_true(setting_range.least_limit_w == 100 && setting_range.low_mhz == 210 &&
                setting_range.top_mhz == 1410);
    assert_whole(message_leased(setting_range, read_lease_terms(message)));
    assert_whole(message_clock(read_clock(take("clock"))));
    assert_whole(message_memory(read_memory(take("memory"))));
    assert_whole(message_limit(read_limit(take("limit"))));
    const char *run = read_claims_request(take("claims"), &claims);
    assert_true(claims.points[1].power_w == 300 && claims.points[1].throughput == 2.5);
    assert_whole(message_claims(run, &claims));
    assert_whole(message_power_cap(read_power_cap(take("ration"))));
    assert_true(read_reset(take("reset"), &reset) && reset.ended_job == 7 && reset.next_job == 8);
    assert_whole(message_reset(&reset));
    struct estimate added_j = read_saving(take("saving"));
    assert_whole(message_saving(read_gpu(message), added_j));
    assert_whole(message_trouble(read_trouble(take("trouble"))));
    assert_true(read_lease_ended(take("lease_ended"), &again));
    assert_whole(message_lease_ended(read_trouble(message), again));
    take("superseded");
    assert_whole(message_superseded());
    check_bare("beat", MESSAGE_BEAT);
    check_bare("status", MESSAGE_STATUS);
    check_bare("done", MESSAGE_DONE);
    assert_all_taken();
}

TEST(the_hosts_count_is_read_whole)
{
    struct host_count count;

    untaken = load("messages/daemon_host.json");
    check_bare("host", MESSAGE_HOST);
    assert_true(read_host_count(take("counted"), &count) && count.at_s - count.since_s == 60.25);
    assert_true(count.used_j[HOST_CPU] == 21690 && count.used_j[HOST_MEMORY] == 2410);
    assert_whole(message_host_count(count));
    assert_all_taken();
}

/* The refusal is of this version, and its text is read whatever the reader's. */
TEST(a_newer_job_is_told_to_have_the_daemon_updated)
{
    json_t *request = message_lease(UUID);

    json_object_set_new(request, "version", json_integer(WIRE_VERSION + 1));
    json_t *reply = lease_answer(&(struct lease){0}, request);
    json_object_set_new(reply, "version", json_integer(WIRE_VERSION + 1));
    assert_contains(read_trouble(reply), "of version 1 (update it)");
    json_decref(request);
    json_decref(reply);
}

static void check_steps(void)
{
    struct step_report step;
    struct hello hello;
    struct order order;

    assert_true(read_hello(take("hello"), &hello) && hello.workload == 0xfedcba9876543210);
    assert_whole(message_hello(&hello));
    require(read_step(take("step"), &step) && step.ops.count == 2);
    assert_true(op_equal(step.ops.items[1].op, (struct op){2, BACKWARD, 5}));
    assert_true(step.ops.items[1].time_s == 0.25 && isnan(step.switch_s));
    assert_whole(message_step(&step));
    require(read_order(take("order"), &order) && order.ops.count == 2);
    assert_true(order.ops.items[0].op.pass == FORWARD && order.ops.items[0].core_mhz == 1200);
    assert_true(order.ops.items[1].region_schedule == 3 && order.tracing == TRACE_TIMES);
    assert_whole(message_order(&order));
    op_list_free(&step.ops);
    op_list_free(&order.ops);
}

static void check_kernels(void)
{
    SCRATCH(arena);
    static struct region_schedule region_schedule;
    struct timing timing;

    require(read_timing(take("timing"), &arena, &timing));
    assert_string_equal(timing.launches[1].name, "softmax");
    assert_near(timing.launches[1].time_s, 25e-6, 1e-12);
    assert_whole(message_timing(&timing));
    assert_whole(message_untraced(read_untraced(take("untraced"))));
    assert_true(read_region_schedule(take("score"), &region_schedule) &&
                region_schedule.requests[1].at_s == 0.125);
    assert_true(region_schedule.requests[1].clocks.core_mhz == 900 &&
                region_schedule.requests[1].after == 1);
    assert_whole(message_region_schedule(&region_schedule));
}

static void check_recording(void)
{
    struct batch_answer answer;
    const char *key, *value;
    struct batch_call call;
    struct note note;

    assert_true(read_note(take("note"), &note) && note.work.in[REAL_TOKENS] == 4096);
    assert_whole(message_note(&note));
    assert_true(read_label(take("label"), &key, &value));
    assert_whole(message_label(key, value));
    struct live_figures figures = read_rate(take("rate"));
    assert_true(figures.token_j == 0.375 && isnan(figures.power_w));
    assert_whole(message_rate(&figures));
    assert_true(read_batch(take("batch"), &call) && call.own.concurrency == 64);
    assert_whole(message_batch(&call));
    assert_true(read_shape(take("shape"), &answer) && answer.shape.concurrency == 32);
    assert_whole(message_shape(&answer));
}

TEST(what_ranks_and_the_main_session_say_is_read_whole)
{
    struct envelope envelope;
    struct cap_status cap_status;
    struct site_order site_order;

    untaken = load("messages/job.json");
    check_steps();
    check_kernels();
    check_recording();
    assert_true(read_envelope(take("envelope"), &envelope));
    assert_whole(message_envelope(&envelope));
    assert_true(read_cap_status(take("standing"), &cap_status) &&
                cap_status.power_cap.limit_w == 250);
    assert_whole(message_cap_status(&cap_status));
    assert_true(read_site_order(take("brief"), &site_order) && site_order.pause_step == 43);
    assert_whole(message_site_order(&site_order));
    check_bare("stop", MESSAGE_STOP);
    check_bare("moved", MESSAGE_MOVED);
    check_bare("lead", MESSAGE_BE_MAIN);
    assert_all_taken();
}

TEST(reports_and_grants_are_read_whole)
{
    static struct node_report report;
    const struct node_gpu *gpu = report.gpus;
    struct grant grant;

    untaken = load("messages/site.json");
    assert_true(read_report(take("report"), &report) && report.incarnation == 9007199254740991);
    assert_true(gpu->job == 0 && gpu->least_w == 100 && gpu->top_w == 400 && gpu->ceiling_w == 250);
    assert_true(gpu->power_w == 231 && gpu->at_limit && !gpu->stuck);
    assert_true(gpu[1].job == -1 && isnan(gpu[1].power_w) && gpu[1].stuck);
    assert_whole(message_report(&report));
    assert_true(read_grant(take("grant"), &grant) && grant.limit_w[0] == 200 && grant.pause[0]);
    assert_whole(message_grant(&grant));
    check_bare("status", MESSAGE_STATUS);
    assert_all_taken();
}

RUN_TESTS(T(a_journal_entry_says_what_to_undo),
          T(a_fallback_outlasts_its_boot_and_the_limit_that_was_found_does_not),
          T(a_stored_bill_has_the_counter_to_go_on_from), T(every_setting_is_understood_as_it_was),
          T(a_leader_record_has_every_nodes_bounds),
          T(a_jobs_requests_and_the_daemons_answers_are_read_whole),
          T(the_hosts_count_is_read_whole), T(a_newer_job_is_told_to_have_the_daemon_updated),
          T(what_ranks_and_the_main_session_say_is_read_whole),
          T(reports_and_grants_are_read_whole))

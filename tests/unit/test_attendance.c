/* What energy control does about ranks that it does not hear from. */
#include "support/virtual_session.h"

#include <string.h>

#include "base/text.h"

static char said[4 * MESSAGE_SIZE];

static void hear(const char *text)
{
    size_t length = strlen(said);

    text_format(said + length, sizeof said - length, "%s\n", text);
}

/* A rank's link holds one message at a time. */
static enum arrival take_message(void *self, json_t **message)
{
    json_t **waiting = self;

    *message = *waiting;
    *waiting = NULL;
    return *message ? ARRIVED : NOTHING_YET;
}

static void ignore_message(void *self, const json_t *message)
{
    (void)self, (void)message;
}

struct job {
    struct virtual_session *run;
    struct link links[2];
    json_t *waiting[2];
    long steps[2];
};

static void tell(struct job *job, int rank, json_t *message)
{
    job->waiting[rank] = message;
    virtual_receive(job->run, &job->links[rank]);
    virtual_poll(job->run);
}

static void open_job(struct job *job, int ranks_that_come)
{
    static const struct link_methods methods = {ignore_message, take_message, NULL};
    static const struct energy_options energy = {.slowdown = 0.005};

    *said = '\0';
    *job = (struct job){.run = virtual_open(machine_start(machine_setup(2, 1)),
                                            (struct session_options){
                                                .interval_s = 1, .energy = &energy, .say = hear})};
    for (int rank = 0; rank < ranks_that_come; rank++) {
        struct hello hello = {rank, 2, .gpu = {.clock_count = 2, .core_mhz = {1410, 705}}};

        job->links[rank] = (struct link){&job->waiting[rank], &methods};
        tell(job, rank, message_hello(&hello));
    }
}

static void train(struct job *job, int rank, int steps, double step_s)
{
    for (int i = 0; i < steps; i++)
        tell(job, rank,
             message_step(&(struct step_report){.step = job->steps[rank]++, .time_s = step_s}));
}

TEST(a_rank_that_never_comes_is_given_its_time_however_quick_the_steps)
{
    struct job job;

    open_job(&job, 1);
    train(&job, 0, 2900, 0.01);
    assert_string_equal(said, "");
    train(&job, 0, 200, 0.01);
    assert_contains(said, "saving nothing: only 1 of the job's 2 ranks have reported");
    session_free(&job.run->session);
}

TEST(a_rank_that_falls_silent_is_named_once_and_may_come_back)
{
    struct job job;

    open_job(&job, 2);
    for (int step = 0; step < 10; step++)
        for (int rank = 0; rank < 2; rank++)
            train(&job, rank, 1, 60);
    assert_string_equal(said, "");

    train(&job, 0, 10, 60);
    train(&job, 1, 10, 60);
    assert_string_equal(said,
                        "warning: rank 1 has stopped reporting, and nothing is saved without it\n");
    assert_int_equal(job.run->session.energy.steps, 20);
    session_free(&job.run->session);
}

TEST(the_outcome_can_be_read_while_the_job_runs_and_that_stops_nothing)
{
    struct job job;

    open_job(&job, 2);
    for (int step = 1; step <= 3; step++) {
        for (int rank = 0; rank < 2; rank++)
            train(&job, rank, 1, 1);
        struct outcome outcome = energy_control_outcome(&job.run->session.energy);
        assert_int_equal(outcome.steps, step);
        assert_null(outcome.stop_reason);
    }
    assert_string_equal(said, "");
    assert_contains(energy_control_finish(&job.run->session.energy).stop_reason,
                    "ended after 3 steps");
    session_free(&job.run->session);
}

RUN_TESTS(T(the_outcome_can_be_read_while_the_job_runs_and_that_stops_nothing),
          T(a_rank_that_never_comes_is_given_its_time_however_quick_the_steps),
          T(a_rank_that_falls_silent_is_named_once_and_may_come_back))

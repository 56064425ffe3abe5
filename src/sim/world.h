/*
 * A machine with simulated GPUs. It holds no pointers, so that processes can share it through a
 * file, and no thread runs it: whoever locks it first advances it to the present.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "sim/workload.h"

/* The processes that are using a simulated GPU. As with a driver, each is listed until it ends. */
enum { SIM_PROCESSES_MAX = 32 };

struct sim_process {
    pid_t pid;
    ino_t pid_namespace; /* the namespace in which that is its number */
    bool draws;          /* it has a graphics context rather than CUDA's */
};

struct sim_processes {
    int count;
    struct sim_process items[SIM_PROCESSES_MAX];
};

/* Adds a process of the caller's namespace, unless the list has it or is full. */
void sim_processes_add(struct sim_processes *processes, pid_t pid, bool draws);

/* Gives the living ones of a kind that the caller's namespace has, and counts them. */
int sim_processes_list(struct sim_processes *processes, bool draws,
                       pid_t pids[static SIM_PROCESSES_MAX]);

enum {
    SIM_GPUS_MAX = 128,
    SIM_CLOCKS_MAX = 256,
    SIM_MEMORY_CLOCKS_MAX = 4,
    SIM_FAULTS_MAX = 16,
    SIM_QUEUE_DEPTH = 1024,  /* how far a host can run ahead */
    SIM_QUEUE_SLOTS = 16384, /* an event's time can be read until its slot is used again */
    SIM_INBOX_SIZE = 1024,
    SIM_CHANGES_MAX = 64,
    SIM_LIMITS_MAX = 4,
    SIM_SIDE_SLOTS = 64,
    SIM_POWER_TICKS = 10,
    SIM_TEXT_SIZE = 64,
};

/* How one kind of work behaves at each clock. */
struct sim_response {
    double profiled_s; /* at the top clock; 0 without a profile */
    double slowdown[SIM_CLOCKS_MAX];
    double power_w[SIM_CLOCKS_MAX];
};

enum sim_item_kind { SIM_WORK, SIM_KERNEL, SIM_EVENT, SIM_SEND, SIM_RECEIVE, SIM_BARRIER };

struct sim_item {
    enum sim_item_kind kind;
    enum ws_sim_work work;
    int peer, tag;
    int gpus, stride;    /* that a barrier is for, as in ws_sim_collective */
    double seconds;      /* of work at the top clock */
    double unfilled;     /* the share of the GPU that the work leaves idle */
    double flops, bytes; /* of a kernel */
    double began_s, ended_s;
};

struct sim_message {
    int tag;
    double arrives_s;
};

struct sim_change {
    bool of_memory;
    int clock;
    double acts_s;
};

/* A limit that has been replaced, and is in force until its successor acts. */
struct sim_earlier_limit {
    double limit_w, until_s;
};

/* A second stream, for kernels that run beside the first one's work, and for their events. */
struct sim_side_stream {
    uint64_t enqueued, retired;
    double left, speed; /* of the kernel at its head: the share of it, and how much goes a second */
    double energy_j;    /* exactly what its kernels have added to the GPU's */
    double power_w;
    struct sim_item queue[SIM_SIDE_SLOTS];
};

/* Clocks are indices into the world's lists, so 0 is the top clock and also means unlocked. */
struct sim_gpu {
    char uuid[SIM_TEXT_SIZE];
    struct sim_response responses[WS_SIM_WORK_KINDS];
    double idle_w[SIM_CLOCKS_MAX];

    /* Settings, which outlive the process that made them. */
    bool locked, memory_locked;
    int clock, memory_clock;
    double limit_w;
    struct sim_earlier_limit earlier_limits[SIM_LIMITS_MAX]; /* newest first */
    struct sim_change changes[SIM_CHANGES_MAX];
    int changes_waiting;
    enum { SIM_AS_BOOTED, SIM_PERSISTENT, SIM_NOT_PERSISTENT } persistence;
    bool used; /* or given a limit, since the driver last unloaded */

    /* The main stream, and the work at its head. */
    uint64_t enqueued, retired;
    bool working;
    double left_s, time_factor, power_factor, slowdown;
    int running_clock; /* below `clock` while the power limit throttles it */
    double power_w;
    double at_s, next_s; /* how far it has been simulated, and when something next happens */
    int inbox_count;
    long barriers; /* that it has come to */
    bool spinning; /* at the last of them */

    /* Sensors, which change only at ticks. */
    double tick_s;
    double ticked_j[SIM_POWER_TICKS + 1]; /* newest first */
    double counter_zero_j, instant_w;
    double miscounted_j; /* what a faulty counter has added of its own */
    double ticked_busy_s, utilisation;

    struct sim_processes processes;

    /* Exact totals, which no sensor gives. */
    double energy_j, busy_s;
    long passes, steps, setter_calls, synchronisations;
    double lock_asked_s; /* when the latest call to lock its core clock came */

    struct sim_side_stream side;
    struct sim_message inbox[SIM_INBOX_SIZE];
    struct sim_item queue[SIM_QUEUE_SLOTS];
};

enum { SIM_HANG = -1 };

struct sim_fault {
    char pattern[SIM_TEXT_SIZE]; /* matches driver functions, or names a flaw */
    int code;                    /* that the function returns, or SIM_HANG */
    int gpu;                     /* -1 for all */
    double after_s;
};

struct sim_world {
    uint64_t layout; /* tells a world from another build's */
    pthread_mutex_t mutex;
    uint64_t seed;
    bool virtual_time; /* then `now_s` is set by hand, and no call ever sleeps */
    double started_s, now_s;
    double next_s; /* the earliest of the GPUs' */

    int model; /* among the built-in ones */
    char name[SIM_TEXT_SIZE];
    int clock_count, core_mhz[SIM_CLOCKS_MAX]; /* highest first */
    int memory_count, memory_mhz[SIM_MEMORY_CLOCKS_MAX];
    double least_limit_w, most_limit_w;
    bool averages_power;
    double switch_s, settling_s, limit_delay_s, tick_period_s;

    int fault_count;
    struct sim_fault faults[SIM_FAULTS_MAX];
    int gpu_count;
    struct sim_gpu gpus[];
};

/* Makes a world's file, with room for its GPUs, and maps it. Any mapping of an older one stays. */
struct sim_world *sim_create(const char *path, int gpus, struct error *error);

/* Maps the world in a file, or returns NULL. */
struct sim_world *sim_open(const char *path);

/* The world that the environment names, mapped once for the process; or NULL. */
struct sim_world *sim_attach(void);

/* Everything else in this module is used between these two. Locking brings the world up to now. */
void sim_lock(struct sim_world *world);
void sim_unlock(struct sim_world *world);

/*
 * Reads a value of CUDA_VISIBLE_DEVICES (NULL if unset) into indices of the world's GPUs, and
 * returns their count. The list ends at the first entry that names no GPU; a repeat empties it.
 */
int sim_visible_gpus(const struct sim_world *world, const char *list, int indices[SIM_GPUS_MAX]);

/* What every call into a stand-in library does first and last. */
struct call {
    struct sim_world *world; /* locked, unless NULL */
    unsigned code;           /* if not 0, the call fails with it */
};

/* Locks the world, or gives the code of a fault, or never returns. `absent` is for no world. */
struct call call_enter(const char *function, const struct sim_gpu *gpu, unsigned absent);
void call_leave(struct call *call);

/* Lets real time pass with the world unlocked. In virtual time nothing can wait: returns false. */
bool call_wait(struct call *call, double seconds);

/* Starts a function's body: declares `call` and `world`, and unlocks on every way out. */
#define ENTER(gpu, absent)                                                                     \
    struct call call __attribute__((cleanup(call_leave))) = call_enter(__func__, gpu, absent); \
    struct sim_world *world __attribute__((unused)) = call.world;                              \
    if (!world)                                                                                \
    return call.code

/* How the stand-in for CUPTI learns of launches from the stand-in for the driver. */
struct sim_launch {
    void *context, *stream;
    const struct ws_sim_kernel *kernels;
    bool is_graph;
    int gpu;
    uint64_t first, end; /* in that GPU's queue; equal if the launch was captured */
};

/* `launch_callback` is called after each launch, with the world unlocked. */
void ws_sim_on_launch(void (*launch_callback)(const struct sim_launch *launch));

/* The processes that are using a simulated GPU. As with a driver, one leaves by ending. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { SIM_TENANTS_MAX = 32 };

struct sim_tenant {
    pid_t pid;
    ino_t space; /* the namespace in which that is its number */
    bool draws;  /* it has a graphics context rather than CUDA's */
};

struct sim_tenants {
    int count;
    struct sim_tenant items[SIM_TENANTS_MAX];
};

/* Adds a process of the caller's namespace, unless the list has it or is full. */
void sim_tenants_add(struct sim_tenants *tenants, pid_t pid, bool draws);

/* Gives the living ones of a kind that the caller's namespace has, and counts them. */
int sim_tenants_list(struct sim_tenants *tenants, bool draws, pid_t pids[static SIM_TENANTS_MAX]);

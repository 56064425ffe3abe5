/* The processes that are using a simulated GPU. */
#pragma once

struct sim_tenants {
    int count;
};

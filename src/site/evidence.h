/* What one trace can say about rare peaks. */
#pragma once

#include "site/mix.h"

struct evidence {
    double mean_w, peak_w;
    double least_risk; /* with 95% confidence, no more of the job's windows are above the peak */
};

/* `spare` has room for the trace. */
struct evidence evidence_weigh(const struct job_trace *trace, long window, double *spare);

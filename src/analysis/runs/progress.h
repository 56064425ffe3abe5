#include "analysis/runs/job_figures.h"

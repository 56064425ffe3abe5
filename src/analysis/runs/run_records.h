#include "analysis/runs/run_files.h"

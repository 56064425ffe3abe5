#include "plan/kernels/regions.h"

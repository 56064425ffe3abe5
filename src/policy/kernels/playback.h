#include "policy/kernels/pass_model.h"

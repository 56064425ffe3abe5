#include "policy/levers.h"

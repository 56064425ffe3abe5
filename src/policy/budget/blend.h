#include "policy/budget/setting_stats.h"

#include "site/fleet.h"

#include "site/grant.h"

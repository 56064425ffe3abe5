#include "tables/source.h"

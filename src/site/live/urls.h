#include "site/live/broker.h"

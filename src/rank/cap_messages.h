#include "rank/messages.h"

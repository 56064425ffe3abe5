#include "base/channel.h"

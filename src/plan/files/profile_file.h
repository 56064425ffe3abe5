#include "plan/files/pipeline_files.h"

/* The report of `doctor --exercise`. It names no user, host or path. */
#pragma once

#include <jansson.h>

#include "doctor/exercise.h"
#include "report/document.h"

/* "GPU 0 (NVIDIA H100)", by nvidia-smi's number. */
struct phrase phrase_of_gpu(const struct capabilities *capabilities);

void exercise_warn(const struct exercise *exercise, struct warnings *warnings);

void describe_exercise(struct document *document, const struct exercise *exercise);
json_t *json_of_exercise(const struct exercise *exercise);

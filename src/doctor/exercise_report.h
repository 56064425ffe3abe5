/* An exercise as text, as JSON and as a page. None of them names a user, a host or a path. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/phrase.h"
#include "doctor/exercise.h"

/* "GPU 0 (NVIDIA H100)", by nvidia-smi's number. */
struct phrase phrase_of_gpu(const struct capabilities *capabilities);

void exercise_warn(const struct exercise *exercise, struct warnings *warnings);

void text_print_exercise(FILE *out, const struct exercise *exercise);

/* A new object, or NULL without memory. */
json_t *json_of_exercise(const struct exercise *exercise);

bool html_write_exercise(const char *path, const struct exercise *exercise,
                         const struct warnings *warnings, struct error *error);

/* For the three of them. */
extern const char *const verdict_names[];

/*
 * Traits from the many ways in which people write them. Letter case and punctuation never matter.
 * A trait may point into the text that it came from, and is useless if the arena has failed.
 */
#pragma once

#include "analysis/compare/candidate.h"

/* The numbers of the two architectures that are known. */
enum { DENSE = 1, MIXTURE_OF_EXPERTS };

/* If `text` is empty, a word of the run's name may give it. Pairs start from the lowest rank. */
struct trait spell_precision(const char *text, const char *name, struct arena *arena);

/* A model is a run's name less the words for its precision, so "Llama-8B-FP8" is "Llama 8B". */
struct trait spell_model(const char *name, struct trait precision, struct arena *arena);

struct trait spell_architecture(const char *text, struct arena *arena);

/* Only the maker's name is dropped: an H100 PCIe is no H100 SXM. */
struct trait spell_gpu(const char *text, struct arena *arena);

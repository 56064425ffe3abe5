/* A fuzz target is a file here, with seeds in the folder of its name in tests/fixtures. */
#pragma once

/* Reads the file as the product would, and frees all that it took. */
void fuzz_file(const char *path);

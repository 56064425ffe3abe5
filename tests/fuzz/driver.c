/* Hands each of libFuzzer's inputs to a target as a file. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    char path[32];

    if (file < 0 || write(file, bytes, size) != (ssize_t)size)
        abort();
    text_format(path, sizeof path, "/proc/self/fd/%d", file);
    fuzz_file(path);
    close(file);
    return 0;
}

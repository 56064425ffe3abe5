#include "rank/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* The file's blocks are allocated first, since writing to a mapping on a full disk is fatal. */
void *shared_file_map(const char *socket, const char *suffix, size_t size, bool creates)
{
    void *memory = MAP_FAILED;
    struct path path;

    text_format(path.text, sizeof path.text, "%s%s", socket, suffix);
    int file = open(path.text, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (creates ? O_CREAT : 0), 0600);
    if (file < 0)
        return NULL;
    if (posix_fallocate(file, 0, (off_t)size) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

void shared_file_unmap(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

/* Preloaded, it stands in for a disk that hangs: a blocking read of a file that starts with
 * "HANG" creates the file "hanging" and never returns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

ssize_t pread64(int fd, void *buffer, size_t len, off64_t offset) {
    ssize_t (*real)(int, void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
    ssize_t count = real(fd, buffer, len, offset);
    if (count >= 4 && memcmp(buffer, "HANG", 4) == 0) {
        close(creat("hanging", 0600));
        for (;;)
            pause();
    }
    return count;
}

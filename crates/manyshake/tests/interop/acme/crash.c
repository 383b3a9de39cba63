/* Names each step of writing a file on standard error, and kills the process at step CRASH_AT. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_last(const char *step) {
    static int count;
    dprintf(2, "step: %s\n", step);
    return ++count == atoi(getenv("CRASH_AT"));
}

ssize_t write(int fd, const void *bytes, size_t len) {
    struct stat file;
    if (fd > 2 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && is_last("write")) {
        syscall(SYS_write, fd, bytes, len / 2);
        raise(SIGKILL);
    }
    return syscall(SYS_write, fd, bytes, len);
}

int fsync(int fd) {
    if (is_last("fsync")) raise(SIGKILL);
    return syscall(SYS_fsync, fd);
}

int rename(const char *from, const char *to) {
    dprintf(2, "naming %s\n", to);
    if (is_last("rename")) raise(SIGKILL);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

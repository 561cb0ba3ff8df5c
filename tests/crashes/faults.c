/* Preloaded into a test's own process: counts the calls that change anything beneath one folder, logs them, and
   kills the process or fails the call at the Nth. Syncs are counted but not made, since no test cuts the power. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>

long syscall(long, ...);
pid_t getpid(void);
ssize_t readlink(const char *, char *, size_t);

static char folder[PATH_MAX];
static int armed_pid, target, error, lasting, log_fd, count;

/* An `error_` of 0 kills. ENOSPC fails every call but syncs, and EIO fails syncs alone. */
void arm(const char *folder_, int target_, int error_, int lasting_, int log_fd_) {
    snprintf(folder, sizeof folder, "%s/", folder_);
    target = target_, error = error_, lasting = lasting_, log_fd = log_fd_, count = 0;
    armed_pid = getpid();
}

/* Returns whether the Nth call was reached. */
int disarm(void) {
    armed_pid = 0;
    return count >= target;
}

static void locate(int fd, const char *name, char *path) {
    char link[64];
    ssize_t length = 0;
    if (!name || name[0] != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        length = readlink(fd == AT_FDCWD ? "/proc/self/cwd" : link, path, PATH_MAX - 2);
        if (length < 0) length = 0;
        if (name) path[length++] = '/';
    }
    snprintf(path + length, PATH_MAX - length, "%s", name ? name : "");
}

static int fails(const char *call, int fd, const char *name, int old_fd, const char *old_name) {
    char path[PATH_MAX], old[PATH_MAX] = "", line[2 * PATH_MAX + 32];
    if (armed_pid != getpid()) return 0;
    locate(fd, name, path);
    size_t length = strlen(folder);
    if (strncmp(path, folder, length - 1) || (path[length - 1] && path[length - 1] != '/')) return 0;
    if (old_name) locate(old_fd, old_name, old);
    syscall(SYS_write, log_fd, line, snprintf(line, sizeof line, "%s\t%s\t%s\n", call, path, old));
    if (error && (error == EIO) != !strcmp(call, "sync")) return 0;
    int number = __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST);
    if (number < target || (number > target && !lasting)) return 0;
    if (!error) kill(getpid(), SIGKILL);
    errno = error;
    return 1;
}

static int creates(int fd, const char *name, int flags) {
    struct stat status;
    return (flags & O_TMPFILE) == O_TMPFILE || (flags & O_CREAT && fstatat(fd, name, &status, 0));
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define AT(call, fd, name) fails(call, fd, name, 0, NULL)
#define WRAP(type, name, parameters, arguments, failing) \
    type name parameters { return failing ? -1 : REAL(name) arguments; }
#define WRAP_OPEN(name, fd, ...) \
    int name(__VA_ARGS__, int flags, ...) { \
        va_list rest; \
        va_start(rest, flags); \
        int mode = va_arg(rest, int); \
        va_end(rest); \
        if (armed_pid && creates(fd, path, flags) && AT("create", fd, path)) return -1; \
        return syscall(SYS_openat, fd, path, flags, mode); \
    }

typedef const char *text;
#define CWD AT_FDCWD

WRAP_OPEN(open, CWD, text path)
WRAP_OPEN(open64, CWD, text path)
WRAP_OPEN(openat, fd, int fd, text path)
WRAP_OPEN(openat64, fd, int fd, text path)
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), AT("write", fd, NULL))
WRAP(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at), AT("write", fd, NULL))
WRAP(ssize_t, pwrite64, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at), AT("write", fd, NULL))
WRAP(int, ftruncate, (int fd, off_t size), (fd, size), AT("truncate", fd, NULL))
WRAP(int, ftruncate64, (int fd, off_t size), (fd, size), AT("truncate", fd, NULL))
WRAP(int, mkdir, (text path, mode_t mode), (path, mode), AT("create", CWD, path))
WRAP(int, mkdirat, (int fd, text path, mode_t mode), (fd, path, mode), AT("create", fd, path))
WRAP(int, symlinkat, (text to, int fd, text path), (to, fd, path), AT("create", fd, path))
WRAP(int, link, (text old, text path), (old, path), AT("create", CWD, path))
WRAP(int, linkat, (int from, text old, int fd, text path, int how), (from, old, fd, path, how), AT("create", fd, path))
WRAP(int, rename, (text old, text path), (old, path), fails("rename", CWD, path, CWD, old))
WRAP(int, renameat, (int from, text old, int fd, text path), (from, old, fd, path), fails("rename", fd, path, from, old))
WRAP(int, unlink, (text path), (path), AT("remove", CWD, path))
WRAP(int, rmdir, (text path), (path), AT("remove", CWD, path))
WRAP(int, unlinkat, (int fd, text path, int how), (fd, path, how), AT("remove", fd, path))

int fsync(int fd) { return AT("sync", fd, NULL) ? -1 : 0; }
int fdatasync(int fd) { return fsync(fd); }

/* A stand-in for the file systems that cannot be had in a test, loaded with LD_PRELOAD.
 *
 * FAIL_<call>=<errno>  The call fails. "folder_fsync" is an fsync of a folder.
 * LOSE_ANSWER=1        A rename works and reports ENOENT, as rename(2) says of NFS.
 * STALE_READS=<n>      The first n reads at an offset report ESTALE.
 * GONE=1              Such reads report ESTALE once the file has no name, as when another host has replaced it.
 * NFS=1                Every file system is NFS.
 * KILL_AT=<n>          The process is killed just before its nth sync, rename or deletion under KILL_IN.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int setting(const char *name) {
    const char *value = getenv(name);
    return value ? atoi(value) : 0;
}

static int fails(const char *name) {
    int code = setting(name);
    if (code) errno = code;
    return code;
}

static void step(const char *path) {
    static int steps;
    const char *folder = getenv("KILL_IN");
    if (folder && strstr(path, folder) && ++steps == setting("KILL_AT")) raise(SIGKILL);
}

int fsync(int fd) {
    struct stat status;
    char link[40], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0) step(path);
    fstat(fd, &status);
    return fails(S_ISDIR(status.st_mode) ? "FAIL_folder_fsync" : "FAIL_fsync") ? -1 : REAL(fsync)(fd);
}

int fchmod(int fd, mode_t mode) { return fails("FAIL_fchmod") ? -1 : REAL(fchmod)(fd, mode); }

int flock(int fd, int operation) { return fails("FAIL_flock") ? -1 : REAL(flock)(fd, operation); }

int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags) {
    return fails("FAIL_fsetxattr") ? -1 : REAL(fsetxattr)(fd, name, value, size, flags);
}

int unlink(const char *path) {
    step(path);
    return REAL(unlink)(path);
}

int rename(const char *from, const char *to) {
    step(to);
    if (fails("FAIL_rename") || REAL(rename)(from, to)) return -1;
    return setting("LOSE_ANSWER") ? (errno = ENOENT, -1) : 0;
}

ssize_t pread64(int fd, void *buffer, size_t count, off64_t offset) {
    static int reads;
    struct stat status;
    if (setting("GONE") && !fstat(fd, &status) && !status.st_nlink) return errno = ESTALE, -1;
    if (reads < setting("STALE_READS")) return reads++, errno = ESTALE, -1;
    return REAL(pread64)(fd, buffer, count, offset);
}

int statfs64(const char *path, struct statfs64 *system) {
    int result = REAL(statfs64)(path, system);
    if (setting("NFS")) system->f_type = 0x6969;
    return result;
}

#define _DEFAULT_SOURCE
#include "watch.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { SLOTS = 1024 };

static struct {
    atomic_bool used;
    int file;
    off_t size;
    struct timespec time;
} slots[SLOTS];
static struct sigaction earlier;
static uintptr_t page;

bool ol_watch_changed(int slot) {
    struct stat now;
    return fstat(slots[slot].file, &now) != 0 || now.st_size != slots[slot].size ||
           now.st_mtim.tv_sec != slots[slot].time.tv_sec || now.st_mtim.tv_nsec != slots[slot].time.tv_nsec;
}

static bool any_changed(void) {
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[slot].used && ol_watch_changed(slot)) return true;
    return false;
}

static void on_fault(int signal, siginfo_t *fault, void *context) {
    (void)context;
    int saved = errno;
    void *start = (void *)((uintptr_t)fault->si_addr & ~(page - 1));
    if (fault->si_code != BUS_ADRERR || !any_changed() ||
        mmap(start, page, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) == MAP_FAILED) {
        sigaction(signal, &earlier, NULL); /* not ours: let it end the process as it would have */
        raise(signal);
    }
    errno = saved;
}

int ol_watch_begin(int file) {
    struct stat now;
    if (fstat(file, &now) != 0) return -1;
    if (!page) {
        page = (uintptr_t)sysconf(_SC_PAGESIZE);
        struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &ours, &earlier);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (!slots[slot].used) {
            slots[slot].file = file;
            slots[slot].size = now.st_size;
            slots[slot].time = now.st_mtim;
            slots[slot].used = true;
            return slot;
        }
    errno = EMFILE;
    return -1;
}

void ol_watch_end(int slot) { slots[slot].used = false; }

#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels.h"

enum state { IDLE, WAITING, OFFERED, RUNNING };

struct ol_helper {
    _Alignas(2 * OL_LINE) atomic_int state;
    ol_lane *run; /* these three are set while it is WAITING */
    void *argument;
    size_t lane;
    _Alignas(2 * OL_LINE) pthread_cond_t taken;
    ol_helper *next_idle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ol_helper *idle;

/* Another thread may be waiting for this core, perhaps the very one that is waited for. */
static void spin(unsigned *turns) {
    if (++*turns % 256 == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int move(ol_helper *helper, int from, int to) { return atomic_compare_exchange_strong(&helper->state, &from, to); }

static void *serve(void *argument) {
    ol_helper *self = argument;
    for (unsigned turns = 0;;) {
        int state = atomic_load(&self->state);
        if (state == OFFERED && move(self, OFFERED, RUNNING)) {
            self->run(self->argument, self->lane);
            atomic_store_explicit(&self->state, WAITING, memory_order_release);
            turns = 0;
        } else if (state == IDLE) {
            pthread_mutex_lock(&lock);
            while (atomic_load(&self->state) == IDLE) pthread_cond_wait(&self->taken, &lock);
            pthread_mutex_unlock(&lock);
        } else spin(&turns);
    }
    return NULL;
}

/* A forked child has none of the threads. */
static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) { idle = NULL, pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

static ol_helper *start_helper(void) {
    ol_helper *helper = aligned_alloc(_Alignof(ol_helper), sizeof *helper);
    pthread_t thread;
    if (!helper) return NULL;
    atomic_init(&helper->state, IDLE);
    pthread_cond_init(&helper->taken, NULL);
    if (pthread_create(&thread, NULL, serve, helper)) return free(helper), NULL;
    pthread_detach(thread);
    return helper;
}

size_t ol_take_helpers(ol_helper **helpers, size_t wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t count = 0;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    for (; count < wanted && (helpers[count] = idle ? idle : start_helper()); count++) {
        if (idle) idle = idle->next_idle;
        atomic_store(&helpers[count]->state, WAITING);
    }
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < count; i++) pthread_cond_signal(&helpers[i]->taken);
    return count;
}

void ol_release_helpers(ol_helper **helpers, size_t count) {
    pthread_mutex_lock(&lock);
    while (count--) {
        atomic_store(&helpers[count]->state, IDLE);
        helpers[count]->next_idle = idle, idle = helpers[count];
    }
    pthread_mutex_unlock(&lock);
}

void ol_run_lanes(ol_helper **helpers, size_t count, ol_lane *run, void *argument) {
    for (size_t i = 0; i < count; i++) {
        helpers[i]->run = run, helpers[i]->argument = argument, helpers[i]->lane = i + 1;
        atomic_store_explicit(&helpers[i]->state, OFFERED, memory_order_release);
    }
    run(argument, 0);
    for (size_t i = 0; i < count; i++) {
        unsigned turns = 0;
        for (int state; (state = atomic_load(&helpers[i]->state)) != WAITING; spin(&turns))
            if (state == OFFERED && move(helpers[i], OFFERED, WAITING)) break;
    }
}

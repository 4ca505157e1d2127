/* Preloaded into a process whose clock ratetwin sets. It shows the time that is in the file RATETWIN_CLOCK. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND_US INT64_C(1000000)
/* A wait this short is a back-off and no timer, so it takes real time and ends on a clock that stands still. */
#define SHORT_WAIT_US 25000
/* How often a longer one looks at the clock. */
#define SLICE_US 4000

/* As in mod.rs. */
static volatile struct {
    /* The time of day, which stands still. Below zero, the complement of how far it runs ahead of the real one. */
    int64_t setting_us;
    /* The time of day less the monotonic time, or 0 to leave monotonic clocks and waits alone. */
    int64_t boot_us;
    /* The processes that have loaded this, and the threads that wait for the clock to move. */
    int64_t processes, sleepers;
} *page;

/* Before glibc 2.34 a program need not have these. */
#pragma weak dlsym
#pragma weak dlvsym
extern void *dlvsym(void *, const char *, const char *);

static int (*libc_gettime)(clockid_t, struct timespec *);

/* The C library's own function. Without the version, glibc gives the condition variables of 2002. */
static void *next(const char *name, const char *version) {
    void *found = version && dlvsym ? dlvsym(RTLD_NEXT, name, version) : NULL;
    return found || !dlsym ? found : dlsym(RTLD_NEXT, name);
}

#define LIBC(name, version) \
    ({ \
        static __typeof__(name) *found; \
        found ? found : (found = next(#name, version)); \
    })

/* The mapping is made before any fork, so a worker that clears its environment keeps it. */
__attribute__((constructor)) static void map_clock(void) {
    libc_gettime = next("clock_gettime", NULL);
    const char *path = getenv("RATETWIN_CLOCK");
    int file = path ? open(path, O_RDWR) : -1;
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED) return;
    page = mapped;
    __sync_fetch_and_add(&page->processes, 1);
}

/* An allocator may ask for the time before the constructor has run, and `dlsym` may allocate. */
static int real_gettime(clockid_t id, struct timespec *now) {
    return libc_gettime ? libc_gettime(id, now) : syscall(SYS_clock_gettime, id, now);
}

static int64_t to_us(const struct timespec *time) {
    return time->tv_sec > INT64_MAX / SECOND_US - 1 ? INT64_MAX : time->tv_sec * SECOND_US + (time->tv_nsec + 999) / 1000;
}

static struct timespec from_us(int64_t us) {
    return (struct timespec){us / SECOND_US, us % SECOND_US * 1000};
}

static int64_t real_us(clockid_t id) {
    struct timespec now;
    real_gettime(id, &now);
    return to_us(&now);
}

/* The file is written with a plain `write`, so a read that races with one may be torn. */
int64_t ratetwin_clock_setting(void) {
    int64_t setting = page ? page->setting_us : ~0;
    while (page && setting != page->setting_us) setting = page->setting_us;
    return setting;
}

static int is_wall(clockid_t id) {
    return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI;
}

static int is_set(clockid_t id) {
    int is_monotonic =
        id == CLOCK_MONOTONIC || id == CLOCK_MONOTONIC_COARSE || id == CLOCK_MONOTONIC_RAW || id == CLOCK_BOOTTIME;
    return page && (is_wall(id) || (is_monotonic && page->boot_us));
}

static int64_t set_us(clockid_t id) {
    int64_t setting = ratetwin_clock_setting();
    return (setting < 0 ? real_us(CLOCK_REALTIME) + ~setting : setting) - (is_wall(id) ? 0 : page->boot_us);
}

int clock_gettime(clockid_t id, struct timespec *now) {
    if (!is_set(id)) return real_gettime(id, now);
    *now = from_us(set_us(id));
    return 0;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    int64_t us = set_us(CLOCK_REALTIME);
    /* The header says that `now` is never null, and programs that only want the zone pass null. */
    struct timeval *volatile wanted = now;
    if (wanted) *wanted = (struct timeval){us / SECOND_US, us % SECOND_US};
    return zone ? syscall(SYS_gettimeofday, NULL, zone) : 0;
}

time_t time(time_t *also) {
    time_t now = set_us(CLOCK_REALTIME) / SECOND_US;
    return also ? *also = now : now;
}

/* Waits. The kernel knows nothing of the set clock, so a deadline on it is waited for a slice at a time. */

static int sets_waits(clockid_t id) {
    return is_set(id) && page->boot_us;
}

struct wait {
    clockid_t id;
    int64_t deadline_us;
    int is_short;
};

static struct wait begin_wait(clockid_t id, int64_t deadline_us) {
    return (struct wait){id, deadline_us, deadline_us - set_us(id) <= SHORT_WAIT_US};
}

/* The real time at which the next slice ends. */
static struct timespec begin_slice(struct wait *wait) {
    int64_t left_us = wait->deadline_us - set_us(wait->id);
    __sync_fetch_and_add(&page->sleepers, !wait->is_short);
    int64_t slice_us = left_us < 0 ? 0 : wait->is_short || left_us < SLICE_US ? left_us : SLICE_US;
    return from_us(real_us(is_wall(wait->id) ? CLOCK_REALTIME : CLOCK_MONOTONIC) + slice_us);
}

/* Whether the wait goes on. */
static int end_slice(struct wait *wait) {
    __sync_fetch_and_sub(&page->sleepers, !wait->is_short);
    return !wait->is_short && set_us(wait->id) < wait->deadline_us;
}

static int real_sleep(clockid_t id, int flags, const struct timespec *length, struct timespec *left) {
    if (dlsym) return LIBC(clock_nanosleep, NULL)(id, flags, length, left);
    return syscall(SYS_clock_nanosleep, id, flags, length, left) ? errno : 0;
}

int clock_nanosleep(clockid_t id, int flags, const struct timespec *length, struct timespec *left) {
    if (!sets_waits(id)) return real_sleep(id, flags, length, left);
    int64_t from = flags & TIMER_ABSTIME ? 0 : set_us(id), length_us = to_us(length);
    struct wait wait = begin_wait(id, length_us > INT64_MAX - from ? INT64_MAX : from + length_us);
    int error;
    do {
        struct timespec end = begin_slice(&wait);
        error = real_sleep(is_wall(id) ? CLOCK_REALTIME : CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    } while (end_slice(&wait) && !error);
    int64_t left_us = wait.deadline_us - set_us(id);
    if (error && left && from) *left = from_us(left_us < 0 ? 0 : left_us);
    return error;
}

int nanosleep(const struct timespec *length, struct timespec *left) {
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, length, left);
    return error ? (errno = error, -1) : 0;
}

int usleep(useconds_t us) {
    struct timespec length = from_us(us);
    return nanosleep(&length, NULL);
}

unsigned sleep(unsigned seconds) {
    struct timespec length = {seconds, 0};
    return nanosleep(&length, &length) ? length.tv_sec : 0;
}

/* Not every C library declares these two. */
int sem_clockwait(sem_t *restrict, clockid_t, const struct timespec *restrict);
int pthread_cond_clockwait(pthread_cond_t *restrict, pthread_mutex_t *restrict, clockid_t, const struct timespec *restrict);

#define WAIT_ON_SEMAPHORE(id, attempt) \
    struct timespec end = *deadline; \
    if (!sets_waits(id)) return attempt; \
    struct wait wait = begin_wait(id, to_us(deadline)); \
    int result; \
    do { \
        end = begin_slice(&wait); \
        result = attempt; \
    } while (end_slice(&wait) && result && errno == ETIMEDOUT); \
    return result

int sem_timedwait(sem_t *restrict semaphore, const struct timespec *restrict deadline) {
    WAIT_ON_SEMAPHORE(CLOCK_REALTIME, LIBC(sem_timedwait, NULL)(semaphore, &end));
}

int sem_clockwait(sem_t *restrict semaphore, clockid_t id, const struct timespec *restrict deadline) {
    WAIT_ON_SEMAPHORE(id, LIBC(sem_clockwait, NULL)(semaphore, id, &end));
}

/* A signal between two slices would be lost, so each slice ends as a spurious wake-up. */
#define WAIT_ON_CONDITION(id, attempt) \
    struct timespec end = *deadline; \
    if (!sets_waits(id)) return attempt; \
    struct wait wait = begin_wait(id, to_us(deadline)); \
    end = begin_slice(&wait); \
    int error = attempt; \
    return end_slice(&wait) && error == ETIMEDOUT ? 0 : error

int pthread_cond_clockwait(
    pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex, clockid_t id,
    const struct timespec *restrict deadline) {
    WAIT_ON_CONDITION(id, LIBC(pthread_cond_clockwait, NULL)(condition, mutex, id, &end));
}

int pthread_cond_timedwait(
    pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex, const struct timespec *restrict deadline) {
    /* A condition does not tell its clock, but the two are decades apart. */
    int is_monotonic = page && to_us(deadline) < set_us(CLOCK_REALTIME) - page->boot_us / 2;
    clockid_t id = is_monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    WAIT_ON_CONDITION(id, LIBC(pthread_cond_timedwait, "GLIBC_2.3.2")(condition, mutex, &end));
}

/* Preloaded into redis-server. The time of day becomes the milliseconds in the file "clock". */

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define REAL_TIME UINT64_MAX

/* The server's monotonic clock, which it leaves alone if it is already set. */
extern uint64_t (*getMonotonicUs)(void) __attribute__((weak));

static const volatile uint64_t *now_ms;
static volatile uint64_t seen_ms, moves;

static uint64_t read_clock(void) {
    uint64_t ms = now_ms ? *now_ms : REAL_TIME;
    if (ms != seen_ms) {
        moves++;
        seen_ms = ms;
    }
    return ms;
}

/* Valkey asks for the time of day once in a monotonic millisecond, and in between adds the monotonic
 * time that has passed. So this ticks in whole milliseconds, and once more whenever the clock moves. */
static uint64_t monotonic_us(void) {
    struct timespec real;
    read_clock();
    clock_gettime(CLOCK_MONOTONIC, &real);
    return ((uint64_t)real.tv_sec * 1000 + real.tv_nsec / 1000000 + moves) * 1000;
}

__attribute__((constructor)) static void map_clock(void) {
    int file = open("clock", O_RDONLY);
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *now_ms, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) now_ms = mapped;
    close(file);
    if (&getMonotonicUs) getMonotonicUs = monotonic_us;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    (void)zone;
    uint64_t ms = read_clock();
    if (ms != REAL_TIME) {
        now->tv_sec = ms / 1000;
        now->tv_usec = ms % 1000 * 1000;
    } else {
        struct timespec real;
        clock_gettime(CLOCK_REALTIME, &real);
        now->tv_sec = real.tv_sec;
        now->tv_usec = real.tv_nsec / 1000;
    }
    return 0;
}

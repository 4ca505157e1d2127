/* Preloaded into redis-server, beside the clock. */
#include <stdint.h>
#include <string.h>
#include <time.h>

extern int64_t ratetwin_clock_setting(void);

/* The server's monotonic clock, which it leaves alone if it is already set. */
extern uint64_t (*getMonotonicUs)(void) __attribute__((weak));

/* Valkey asks for the time of day once in a monotonic millisecond, and in between adds the monotonic
 * time that has passed. So this ticks in whole milliseconds, and once more whenever the clock moves. */
static uint64_t monotonic_us(void) {
    static volatile int64_t seen, moves;
    int64_t setting = ratetwin_clock_setting();
    if (setting != seen) {
        moves++;
        seen = setting;
    }
    struct timespec real;
    clock_gettime(CLOCK_MONOTONIC, &real);
    return ((uint64_t)real.tv_sec * 1000 + real.tv_nsec / 1000000 + moves) * 1000;
}

__attribute__((constructor)) static void replace_monotonic_clock(void) {
    if (&getMonotonicUs) getMonotonicUs = monotonic_us;
}

/* Declared by its symbol, since <stdio.h> may make fopen another name for fopen64. */
extern void *libc_fopen(const char *path, const char *mode) __asm__("fopen");

/* The hash seed becomes a constant, so that SCAN and its like give the same order on every server, and a
 * failure that depends on that order can be replayed. */
void *fopen64(const char *path, const char *mode) {
    return libc_fopen(strcmp(path, "/dev/urandom") ? path : "/dev/zero", mode);
}

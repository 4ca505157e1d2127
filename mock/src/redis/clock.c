/* Preloaded into redis-server. The time of day becomes the milliseconds in the file "clock". */

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile uint64_t *now_ms;

__attribute__((constructor)) static void map_clock(void) {
    int file = open("clock", O_RDONLY);
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *now_ms, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) now_ms = mapped;
    close(file);
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    (void)zone;
    if (now_ms) {
        uint64_t ms = *now_ms;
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

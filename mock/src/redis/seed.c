/* Preloaded into redis-server. Its hash seed becomes a constant, so that SCAN and its like give the
 * same order on every server, and a failure that depends on that order can be replayed. */

#include <string.h>

/* Declared by its symbol, since <stdio.h> may make fopen another name for fopen64. */
extern void *libc_fopen(const char *path, const char *mode) __asm__("fopen");

void *fopen64(const char *path, const char *mode) {
    return libc_fopen(strcmp(path, "/dev/urandom") ? path : "/dev/zero", mode);
}

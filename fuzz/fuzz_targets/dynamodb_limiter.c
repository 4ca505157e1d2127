// Tunes libFuzzer for a target whose time and coverage are nearly all the AWS SDK's.
// It is C because cargo-fuzz would instrument Rust.

#include <stdlib.h>
#include <string.h>

// Recording the operands of the SDK's comparisons would take a third of the time. Branches are still
// counted, and `dynamodb_decisions` runs the same limiter with these hooks.
#define IGNORE(hook) void __wrap___sanitizer_cov_trace_##hook(void) {}
IGNORE(cmp1) IGNORE(cmp2) IGNORE(cmp4) IGNORE(cmp8)
IGNORE(const_cmp1) IGNORE(const_cmp2) IGNORE(const_cmp4) IGNORE(const_cmp8)
IGNORE(switch) IGNORE(pc_indir)

int __real_LLVMFuzzerInitialize(int *argc, char ***argv);

// Every longer flood counts as new coverage in the SDK's loops, so floods would crowd out the rest. This
// flag mutates quick inputs more often, and drops none. It goes first, so that the user's flags override it.
int __wrap_LLVMFuzzerInitialize(int *argc, char ***argv) {
    char **words = malloc((*argc + 2) * sizeof *words);
    if (!words) abort();
    words[0] = (*argv)[0];
    words[1] = "-entropic_scale_per_exec_time=1";
    memcpy(words + 2, *argv + 1, *argc * sizeof *words);
    *argv = words;
    *argc += 1;
    return __real_LLVMFuzzerInitialize(argc, argv);
}

//! Links `fuzz_targets/dynamodb_limiter.c` in front of libFuzzer, for that target alone.

const SOURCE: &str = "fuzz_targets/dynamodb_limiter.c";
const HOOKS: &str = "cmp1 cmp2 cmp4 cmp8 const_cmp1 const_cmp2 const_cmp4 const_cmp8 switch pc_indir";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    // Other systems' linkers have no `--wrap`.
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let hooks = HOOKS.split(' ').map(|hook| format!("__sanitizer_cov_trace_{hook}"));
    let wraps = hooks.chain(["LLVMFuzzerInitialize".into()]).map(|name| format!("-Wl,--wrap={name}"));
    let objects = cc::Build::new().file(SOURCE).compile_intermediates();
    for argument in wraps.chain(objects.iter().map(|object| object.display().to_string())) {
        println!("cargo::rustc-link-arg-bin=dynamodb_limiter={argument}");
    }
}

//! Links `dynamodb_limiter` without libFuzzer's hooks on comparisons and indirect calls.
//!
//! cargo-fuzz puts them in every crate. In this target they would take a third of the time, to record operands
//! that are nearly all the SDK's. Edges are still counted, and `dynamodb_decisions` runs the same limiter with its hooks.

use std::path::PathBuf;
use std::{env, fs};

const HOOKS: [&str; 10] = [
    "cmp1",
    "cmp2",
    "cmp4",
    "cmp8",
    "const_cmp1",
    "const_cmp2",
    "const_cmp4",
    "const_cmp8",
    "switch",
    "pc_indir",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Other systems' linkers have no `--wrap`.
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    // In C, since Rust would be instrumented too.
    let mut code = String::new();
    for hook in HOOKS {
        println!("cargo::rustc-link-arg-bin=dynamodb_limiter=-Wl,--wrap=__sanitizer_cov_trace_{hook}");
        code += &format!("void __wrap___sanitizer_cov_trace_{hook}(void) {{}}\n");
    }
    let source = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("empty_hooks.c");
    fs::write(&source, code).unwrap();
    cc::Build::new().file(source).compile("empty_hooks");
}

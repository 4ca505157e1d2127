//! Compiles the libraries that give another process a virtual clock, and `redis-server` a fixed hash seed.

/// Each is the `preload.c` in a folder of this name.
const LIBRARIES: [&str; 2] = ["clock", "redis"];

fn main() {
    for name in LIBRARIES {
        println!("cargo::rerun-if-changed=src/{name}/preload.c");
        #[cfg(feature = "clock")]
        preload::build(name);
    }
}

#[cfg(feature = "clock")]
mod preload {
    use std::error::Error;
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    /// Leaves an empty library where none can be built. Other processes then run on the real clock.
    pub(crate) fn build(name: &str) {
        let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        let library = folder.join(format!("{name}.so"));
        if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
            match compile(&format!("src/{name}/preload.c"), &library) {
                Ok(()) => return,
                Err(error) => println!("cargo::warning=no other process's clock can be set: {error}"),
            }
        }
        fs::write(library, []).expect("OUT_DIR is writable");
    }

    fn compile(source: &str, library: &Path) -> Result<(), Box<dyn Error>> {
        let mut build = cc::Build::new();
        // The default on ARM calls helpers in libgcc.
        build.debug(false).pic(true).opt_level(2).flag_if_supported("-mno-outline-atomics");
        let mut compiler = build.try_get_compiler()?.to_command();
        // It takes the C library of the process that loads it, which need not be the target's.
        let status = compiler.args(["-shared", "-nostdlib", source, "-o"]).arg(library).status()?;
        if status.success() { Ok(()) } else { Err(format!("the C compiler ended with {status}").into()) }
    }
}

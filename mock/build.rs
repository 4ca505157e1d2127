//! Compiles the library that gives `redis-server` a virtual clock and a fixed hash seed.

const SOURCES: [&str; 2] = ["src/redis/clock.c", "src/redis/seed.c"];

fn main() {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    #[cfg(feature = "redis")]
    redis_clock::build();
}

#[cfg(feature = "redis")]
mod redis_clock {
    use std::error::Error;
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    /// Leaves an empty library where none can be built. Redis then runs on the real clock.
    pub(crate) fn build() {
        let library = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("clock.so");
        if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
            match compile(&library) {
                Ok(()) => return,
                Err(error) => println!("cargo::warning=Redis will have no virtual clock: {error}"),
            }
        }
        fs::write(library, []).expect("OUT_DIR is writable");
    }

    fn compile(library: &Path) -> Result<(), Box<dyn Error>> {
        let mut compiler = cc::Build::new().debug(false).pic(true).try_get_compiler()?.to_command();
        // It takes the C library of the server that loads it, which need not be the target's.
        compiler.args(["-shared", "-nostdlib"]).args(super::SOURCES).arg("-o").arg(library);
        let status = compiler.status()?;
        if status.success() { Ok(()) } else { Err(format!("the C compiler ended with {status}").into()) }
    }
}

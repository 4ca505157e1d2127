//! The other tests here, again with Valkey as `redis-server`.
#![cfg(target_os = "linux")]

use std::env;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::rig::{on_path, skip};

#[test]
fn valkey_follows_the_clock_and_is_logged_as_redis_is() {
    let named = env::var_os("VALKEY_SERVER").filter(|path| !path.is_empty());
    let found = named.map(|path| std::fs::canonicalize(path).expect("VALKEY_SERVER names a file"));
    let why = "valkey-server is not on PATH, and VALKEY_SERVER is not set";
    let Some(valkey) = found.or_else(|| on_path("valkey-server")).or_else(|| skip(why)) else { return };
    let folder = tempfile::tempdir().unwrap();
    symlink(valkey, folder.path().join("redis-server")).unwrap();
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths([folder.path().into()].into_iter().chain(env::split_paths(&path))).unwrap();
    let mut tests = Command::new(env::current_exe().unwrap());
    // Under `CI` a test fails, and is not skipped, if the clock does not take hold.
    let output = tests.args(["--skip", "valkey::"]).env("PATH", path).env("CI", "true").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

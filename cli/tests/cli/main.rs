//! The `ratetwin` command, run as its users run it.

#[test]
fn it_tells_its_version() {
    let output =
        std::process::Command::new(env!("CARGO_BIN_EXE_ratetwin")).arg("--version").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), format!("ratetwin {}\n", env!("CARGO_PKG_VERSION")));
}

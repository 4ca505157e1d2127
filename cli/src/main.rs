//! The `ratetwin` command.
fn main() {}

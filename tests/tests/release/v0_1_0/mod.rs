//! Programs written against 0.1.0, and data that it stored. Nothing here uses code from outside this folder.

mod harness;
mod limiter;
mod mock;
mod reference;
mod stored;
mod subjects;

use std::io::Write;

use ratetwin_mock::redis::RedisError;

/// A Redis, unless none is installed. The test is then skipped aloud, or fails in CI.
fn installed<T>(started: Result<T, RedisError>) -> Option<T> {
    match started {
        Err(error @ RedisError::NotInstalled) => {
            assert!(std::env::var_os("CI").is_none(), "{error}");
            let _ = writeln!(std::io::stderr(), "skipped: {error}");
            None
        }
        started => Some(started.unwrap()),
    }
}

/// Compiles only while each of the types has the bounds.
macro_rules! implement {
    ([$($bounds:tt)+]: $($type:ty),+ $(,)?) => {
        const _: () = {
            const fn has<T: $($bounds)+>() {}
            $(has::<$type>();)+
        };
    };
}
use implement;

//! Captures `tracing` events as text.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static TEXT: RefCell<String> = const { RefCell::new(String::new()) };
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.with_borrow_mut(|text| text.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts capturing. The subscriber is global, because scoped ones race over which events are enabled.
/// For the same reason, every test that can cause an event calls this first.
pub(crate) fn capture() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let format = tracing_subscriber::fmt().without_time().with_target(false);
        format.with_max_level(tracing::Level::TRACE).with_writer(|| ThisThread).init();
    });
    TEXT.take();
}

/// This thread's events since the last call, one a line.
pub(crate) fn take() -> Vec<String> {
    TEXT.take().lines().map(|line| line.trim().to_owned()).collect()
}

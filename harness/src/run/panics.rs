//! Turning a subject's panic into a message, without printing it a thousand times while shrinking.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Panics outside [`catch_panic`] still reach whatever hook was there before.
fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if CATCHING.try_with(Cell::get).unwrap_or(false) {
            LOCATION.set(info.location().map(|location| format!("{}:{}", location.file(), location.line())));
        } else {
            previous(info);
        }
    }));
}

#[inline]
pub(crate) fn catch_panic<T>(action: impl FnOnce() -> T) -> Result<T, Box<str>> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_catching = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(action));
    CATCHING.set(was_catching);
    result.map_err(|payload| describe(&*payload))
}

#[cold]
fn describe(payload: &(dyn std::any::Any + Send)) -> Box<str> {
    let message =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    let message = message.unwrap_or("a panic with no message");
    LOCATION
        .take()
        .map_or_else(|| message.into(), |location| format!("panicked at {location}: {message}").into())
}

pub(crate) async fn catch_future<T>(future: impl Future<Output = T>) -> Result<T, Box<str>> {
    let mut future = pin!(future);
    std::future::poll_fn(|context| match catch_panic(|| future.as_mut().poll(context)) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

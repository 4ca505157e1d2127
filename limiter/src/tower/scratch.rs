//! A string for each thread, which spares a request the allocations for its key and its fields.

use std::cell::RefCell;

const KEPT_BYTES: usize = 1 << 10;

thread_local! {
    static TEXT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `action` on an empty string.
#[inline(always)]
pub(super) fn with_text<T>(action: impl FnOnce(&mut String) -> T) -> T {
    TEXT.with(|shared| {
        // A user's limiter may itself call a service that has this layer.
        let (mut borrowed, mut own) = (shared.try_borrow_mut(), String::new());
        let text = borrowed.as_deref_mut().unwrap_or(&mut own);
        text.clear();
        text.shrink_to(KEPT_BYTES);
        action(text)
    })
}

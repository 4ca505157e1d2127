//! Keeping keys short.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

const LONGEST_UNFOLDED: usize = 256;
const DIGEST_MARK: &str = "sha256:";

/// Folds a key of more than 256 bytes into `sha256:` and the 64 hex digits of its digest.
///
/// A shorter key stays readable, unless it starts with `sha256:` itself. That is folded too, so
/// that nobody can spend another key's budget by sending its digest.
///
/// ```
/// use ratetwin_limiter::fold_key;
///
/// assert_eq!(fold_key("alice"), "alice");
/// assert_eq!(fold_key(&"x".repeat(5_000)).len(), 71);
/// ```
#[inline]
pub fn fold_key(key: &str) -> Cow<'_, str> {
    if key.len() <= LONGEST_UNFOLDED && !key.starts_with(DIGEST_MARK) {
        return Cow::Borrowed(key);
    }
    Cow::Owned(digest(key))
}

fn digest(key: &str) -> String {
    let hex: String = Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{DIGEST_MARK}{hex}")
}

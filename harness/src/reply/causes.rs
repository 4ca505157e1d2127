//! An error's message, followed by those of its causes.

use std::any::Any;
use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

/// Also ends a chain that loops.
const MOST_CAUSES: usize = 32;
const SEPARATOR: &str = ": ";

pub(super) fn chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    join(error.to_string(), causes.take(MOST_CAUSES).map(ToString::to_string))
}

/// anyhow and its like add their causes under `{:#}`. Any other use of that flag is left out.
pub(super) fn displayed(error: &dyn Display) -> String {
    let (message, alternate) = (error.to_string(), format!("{error:#}"));
    let causes = alternate.strip_prefix(&message).and_then(|rest| rest.strip_prefix(SEPARATOR));
    join(message, causes.into_iter().flat_map(|causes| causes.split(SEPARATOR)))
}

/// Stable Rust cannot ask whether a value is an [`Error`], only whether it is of one type or another.
pub(super) fn as_error(value: &dyn Any) -> Option<&(dyn Error + 'static)> {
    macro_rules! try_as {
        (|$found:ident| $error:expr; $($type:ty),*) => {$(
            if let Some($found) = value.downcast_ref::<$type>() {
                return Some($error);
            }
        )*};
    }
    try_as!(|pointer| &**pointer; Box<dyn Error>, Box<dyn Error + Send>, Box<dyn Error + Send + Sync>);
    try_as!(|pointer| &**pointer; Arc<dyn Error>, Arc<dyn Error + Send + Sync>);
    try_as!(|error| error; std::io::Error, ratetwin_limiter::Error);
    #[cfg(feature = "dynamodb")]
    {
        use aws_sdk_dynamodb::error::SdkError;
        use aws_sdk_dynamodb::operation as op;
        try_as!(|error| error;
            aws_sdk_dynamodb::Error,
            SdkError<op::batch_get_item::BatchGetItemError>,
            SdkError<op::batch_write_item::BatchWriteItemError>,
            SdkError<op::delete_item::DeleteItemError>,
            SdkError<op::get_item::GetItemError>,
            SdkError<op::put_item::PutItemError>,
            SdkError<op::query::QueryError>,
            SdkError<op::scan::ScanError>,
            SdkError<op::transact_get_items::TransactGetItemsError>,
            SdkError<op::transact_write_items::TransactWriteItemsError>,
            SdkError<op::update_item::UpdateItemError>
        );
    }
    None
}

/// Many errors quote their cause as well as returning it.
fn join(mut message: String, causes: impl Iterator<Item = impl AsRef<str>>) -> String {
    for cause in causes {
        if !quotes(&message, cause.as_ref()) {
            message.extend([SEPARATOR, cause.as_ref()]);
        }
    }
    message
}

/// Whether `part` is in `message` as whole words: "port 5432" does not quote "54".
fn quotes(message: &str, part: &str) -> bool {
    part.is_empty()
        || message.match_indices(part).any(|(at, _)| {
            !message[..at].ends_with(char::is_alphanumeric)
                && !message[at + part.len()..].starts_with(char::is_alphanumeric)
        })
}

//! The errors of transactions that a fault cancels.

use dynoxide::DynoxideError;
use dynoxide::errors::CancellationReason;

use crate::ThrottleCode;

/// A transaction of so many `items`, of which only the one at `place` has a reason.
pub(super) fn cancelled(items: usize, place: usize, reason: CancellationReason) -> DynoxideError {
    let mut reasons = vec![CancellationReason { code: "None".into(), message: None, item: None }; items];
    if let Some(slot) = reasons.get_mut(place) {
        *slot = reason;
    }
    let codes: Vec<&str> = reasons.iter().map(|reason| reason.code.as_str()).collect();
    let summary = format!(
        "Transaction cancelled, please refer cancellation reasons for specific reasons [{}]",
        codes.join(", ")
    );
    DynoxideError::TransactionCanceledException(summary, reasons)
}

pub(super) fn throttled(items: usize, place: u32, code: ThrottleCode) -> DynoxideError {
    // Each is the first sentence of DynamoDB's message.
    let message = match code {
        ThrottleCode::ThrottlingError => "Throughput exceeds the current capacity of your table or index.",
        ThrottleCode::ProvisionedThroughputExceeded => {
            "The level of configured provisioned throughput for the table was exceeded."
        }
    };
    let reason = CancellationReason { code: code.name().into(), message: Some(message.into()), item: None };
    cancelled(items, (place as usize).min(items.saturating_sub(1)), reason)
}

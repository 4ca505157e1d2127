//! What the harness must know of each kind of fault.

use ratetwin_mock::Fault;

/// Whether the request may take effect without its caller hearing so.
pub(crate) fn loses_reply(fault: &Fault) -> bool {
    matches!(
        fault,
        Fault::Dropped { applied: true }
            | Fault::ServerError { applied: true, .. }
            | Fault::Timeout { applied: true, .. }
            | Fault::LandsLate { .. }
    )
}

/// Whether, over a socket, the fault closes the connection.
pub(crate) fn cuts_connection(fault: &Fault) -> bool {
    matches!(fault, Fault::Dropped { .. } | Fault::Timeout { .. } | Fault::LandsLate { .. })
}

/// The virtual time that a fault takes.
pub(crate) fn delay_ms(fault: &Fault) -> u64 {
    delay_mut(&mut fault.clone()).map_or(0, |ms| *ms)
}

pub(crate) fn delay_mut(fault: &mut Fault) -> Option<&mut u64> {
    match fault {
        Fault::Timeout { ms, .. }
        | Fault::LandsLate { ms }
        | Fault::SlowRequest { ms }
        | Fault::SlowReply { ms } => Some(ms),
        _ => None,
    }
}

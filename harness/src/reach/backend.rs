//! What a run reached in its backend.

use ratetwin_mock::{Access, Exchange, Expiry, Fault, Outcome};

use super::{Event, Reached};
use crate::history::{Run, may_have_written};
use crate::info::SubjectInfo;
use crate::judge::Evidence;
use crate::judge::hot_partition::{RefusalCause, cause};
use crate::scenario::loses_reply;

pub(super) fn observe(reached: &mut Reached, run: &Run, info: &SubjectInfo) {
    for exchange in run.history.requests.iter().map(|request| &request.exchange) {
        observe_request(reached, exchange);
        reached
            .note(Event::LateReply, exchange.fault.as_ref().is_some_and(|fault| info.is_late_reply(fault)));
    }

    let evidence = Evidence::new(run, info);
    let mut outage_from = None;
    for (index, record) in evidence.records.iter().enumerate() {
        let Some(limit) = evidence.limits(record).next() else { continue };
        let refused = record.outcome.answer().is_some_and(|answer| answer.allowed == Some(false));
        reached.note(
            Event::ThrottledRefusal,
            matches!(cause(&evidence, index), Some(RefusalCause::Throttled(_))),
        );
        reached.note(Event::Remembered, refused && evidence.requests(index).next().is_none());
        for exchange in evidence.requests(index) {
            let Some(applied) = exchange.applied else { continue };
            let arrival = record.now + applied.at.elapsed_ms.saturating_sub(record.began_ms);
            reached.note(
                Event::LateAcrossBoundary,
                arrival > record.now
                    && limit.first_period(record.now).is_some_and(|period| arrival > period.last),
            );
            reached.note(
                Event::LateWrite,
                may_have_written(exchange) && applied.order >= record.applied.end.into(),
            );
            if exchange.outcome == Outcome::ConditionFailed && exchange.fault != Some(Fault::ConditionFails) {
                let got_there_first = |rival: &Exchange| {
                    rival.applied.is_some_and(|theirs| {
                        (record.applied.start.into()..applied.order).contains(&theirs.order)
                    }) && rival.changes.iter().any(|change| exchange.entries.contains(&change.entry))
                };
                let has_rival =
                    evidence.overlapping(index).any(|other| evidence.requests(other).any(got_there_first));
                reached.note(if has_rival { Event::Rival } else { Event::CapReached }, true);
            }
        }
        let is_down = evidence.requests(index).all(|exchange| exchange.applied.is_none())
            && record.outcome.answer().is_none();
        let from = *outage_from.get_or_insert(record.began_ms);
        let is_long = is_down && record.began_ms - from > limit.length_ms;
        reached.note(Event::LongOutage, is_long);
        outage_from = outage_from.filter(|_| is_down && !is_long);
    }
}

fn observe_request(reached: &mut Reached, exchange: &Exchange) {
    reached.note(Event::Requests, true);
    reached.note(Event::StaleRead, exchange.stale);
    reached.note(Event::Malformed, exchange.met_malformed);
    reached.note(Event::NoTtl, exchange.changes.iter().any(|change| change.expiry == Expiry::Unknown));
    let Some(fault) = &exchange.fault else { return };
    reached.note(Event::LostReply, loses_reply(fault) && may_have_written(exchange));
    match fault {
        Fault::Throttle { exception, reasons } => {
            reached.note(
                if exchange.access == Access::Read { Event::ReadThrottle } else { Event::WriteThrottle },
                true,
            );
            reached.note(
                if fault.is_key_range_throttle() { Event::KeyRangeThrottle } else { Event::OtherThrottle },
                true,
            );
            reached.note(Event::NoReason, reasons.is_empty());
            reached.note(Event::SeveralReasons, reasons.len() > 1);
            reached.note(Event::HotPartition, exchange.hot_partition);
            reached.note_throttle(*exception, reasons);
        }
        Fault::TransactionThrottled { .. } => reached.note(Event::TransactionThrottled, true),
        Fault::ConditionFails => reached.note(Event::Forced, true),
        Fault::ServerError { .. } => reached.note(Event::ServerError, true),
        Fault::Timeout { .. } | Fault::LandsLate { .. } => reached.note(Event::Timeout, true),
        Fault::Dropped { .. } => reached.note(Event::Dropped, true),
        Fault::MissingTable => reached.note(Event::MissingTable, true),
        Fault::FlushScripts => reached.note(Event::ScriptsFlushed, true),
        _ => {}
    }
}

//! With no backend, a whole case is written ahead, so that it costs one round trip.

use std::ops::Range;

use super::burst::bursts;
use super::connection::Connection;
use super::wire;
use crate::history::Record;
use crate::run::{Job, RunError, Timeline};
use crate::scenario::KeyId;

pub(super) async fn write_ahead(connection: &Connection<'_>, mut lines: Vec<u8>) -> Result<(), RunError> {
    let job = connection.job;
    // The first `open` goes alone, or an adapter that leaves it unanswered would seem to hang in a call.
    let opens_alone = connection.is_first_case();
    if opens_alone {
        connection.write(std::mem::take(&mut lines));
        connection.opened().await?;
    }
    let (mut records, requests) = plan(job, &mut lines);
    connection.write(lines);
    if !opens_alone {
        connection.opened().await.inspect_err(|_| connection.break_off())?;
    }

    for calls in requests {
        let (made, op) = (calls.end, job.scenario.steps[records[calls.start].step as usize].op);
        let outcomes = connection.outcomes(op, calls.len()).await;
        records[calls].iter_mut().zip(outcomes).for_each(|(record, outcome)| record.outcome = outcome);
        if connection.is_over() || job.timeouts.is_stopped() || job.is_too_slow(made) {
            connection.break_off();
            records.truncate(made);
            break;
        }
    }
    job.watch.journal().history.records = records;
    Ok(())
}

/// Writes every request of the case. Gives the records, and which of them each request answers.
fn plan(job: &Job<'_>, lines: &mut Vec<u8>) -> (Vec<Record>, Vec<Range<usize>>) {
    let mut timeline = Timeline::new(job.scenario, job.start_ms);
    let (mut records, mut requests) = (std::mem::take(&mut job.watch.journal().history.records), Vec::new());
    let mut write = |calls: &[(usize, KeyId)], at: u64| {
        timeline.go_to(at);
        let (first, count) = (records.len(), calls.len() as u32);
        let ticks = timeline.tick(2 * count)..;
        records.extend(
            ticks.zip(calls).map(|(tick, &(step, key))| timeline.record(step, key, tick..tick + count)),
        );
        let call_of = |record: &Record| job.call(record.step as usize, record.key, record.now);
        wire::write_request(lines, &Vec::from_iter(records[first..].iter().map(call_of)));
        requests.push(first..records.len());
    };
    for group in job.scenario.groups() {
        let (step, at) = (group.start, job.scenario.steps[group.start].at);
        match group.len() {
            1 => job.keys.calls(job.scenario, step).for_each(|(key, at)| write(&[(step, key)], at)),
            _ => bursts(job, group).iter().for_each(|calls| write(calls, at)),
        }
    }
    (records, requests)
}

//! With no backend, a whole case is written ahead, so that it costs one round trip.

use std::ops::Range;

use super::connection::Connection;
use super::wire;
use crate::Ability;
use crate::history::Record;
use crate::run::{RunError, Timeline, bursts};
use crate::scenario::KeyId;

pub(super) async fn write_ahead(connection: &Connection<'_>, mut lines: Vec<u8>) -> Result<(), RunError> {
    let job = connection.job;
    // The first `open` goes alone, or an adapter that leaves it unanswered would seem to hang in a call.
    let opens_alone = connection.is_first_case();
    if opens_alone {
        connection.write(std::mem::take(&mut lines));
        connection.opened().await?;
    }
    let (mut records, requests) = plan(connection, &mut lines);
    connection.write(lines);
    if !opens_alone {
        connection.opened().await.inspect_err(|_| connection.break_off())?;
    }

    let mut ops = Vec::new();
    for calls in requests {
        let made = calls.end;
        ops.clear();
        ops.extend(records[calls.clone()].iter().map(|record| job.scenario.steps[record.step as usize].op));
        let outcomes = connection.outcomes(&ops).await;
        records[calls].iter_mut().zip(outcomes).for_each(|(record, outcome)| record.outcome = outcome);
        if connection.is_over() || (made < records.len() && job.must_end()) {
            connection.break_off();
            records.truncate(made);
            break;
        }
    }
    job.watch.journal().history.records = records;
    Ok(())
}

/// Writes every request of the case. Gives the records, and which of them each request answers.
fn plan(connection: &Connection<'_>, lines: &mut Vec<u8>) -> (Vec<Record>, Vec<Range<usize>>) {
    let (job, names_ops) = (connection.job, connection.info.can(Ability::Overlap));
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
        wire::write_request(lines, &Vec::from_iter(records[first..].iter().map(call_of)), names_ops);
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

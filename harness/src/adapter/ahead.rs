//! With no backend, a whole case is written ahead, so that it costs one round trip.

use std::ops::Range;

use super::connection::Connection;
use super::{bursts, wire};
use crate::history::Record;
use crate::run::{Job, Pace, RunError, Timeline};

pub(super) async fn write_ahead(
    connection: &Connection<'_>,
    job: &Job<'_>,
    mut lines: Vec<u8>,
) -> Result<(), RunError> {
    // The first `open` goes alone, or an adapter that leaves it unanswered would seem to hang in a call.
    let opens_alone = connection.is_first_case();
    if opens_alone {
        connection.send(std::mem::take(&mut lines));
        connection.opened().await?;
    }
    let (mut records, requests) = plan(job, &mut lines);
    connection.send(lines);
    if !opens_alone {
        connection.opened().await.inspect_err(|_| connection.break_off())?;
    }

    let mut pace = Pace::new();
    for calls in requests {
        let made = calls.end;
        match &mut records[calls] {
            [only] => only.outcome = connection.outcome(job.scenario.steps[only.step as usize].op).await,
            burst => {
                let outcomes = connection.burst_outcomes(burst.len()).await;
                burst.iter_mut().zip(outcomes).for_each(|(record, outcome)| record.outcome = outcome);
            }
        }
        if connection.is_over() || job.timeouts.is_stopped() || pace.gives_up(job, made) {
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
    let call_of = |record: &Record| job.call(record.step as usize, record.key, record.now);
    for group in job.scenario.groups() {
        if group.len() == 1 {
            for (key, at) in job.keys.calls(job.scenario, group.start) {
                let record = timeline.instant_call(group.start, key, at);
                wire::write_call(lines, call_of(&record));
                requests.push(records.len()..records.len() + 1);
                records.push(record);
            }
            continue;
        }
        timeline.go_to(job.scenario.steps[group.start].at);
        for calls in bursts(job, group) {
            let (first, hits) = (records.len(), calls.len() as u32);
            let ticks = timeline.tick(2 * hits)..;
            records.extend(
                ticks.zip(calls).map(|(tick, (step, key))| timeline.record(step, key, tick..tick + hits)),
            );
            match &records[first..] {
                [only] => wire::write_call(lines, call_of(only)),
                burst => wire::write_burst(lines, &burst.iter().map(call_of).collect::<Vec<_>>()),
            }
            requests.push(first..records.len());
        }
    }
    (records, requests)
}

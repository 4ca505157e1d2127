//! The runner for synchronous subjects: plain calls, and real threads where calls overlap.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::thread;

use futures_util::FutureExt;

use super::{BlockingClients, Call, Job, OnRealClock, SharedCall, Timeline, catch_panic, in_time};
use crate::Setup;
use crate::history::Record;
use crate::info::SubjectInfo;
use crate::reply::Outcome;

pub(crate) fn directly(
    job: &Job<'_>,
    info: &SubjectInfo,
    setups: &[Setup],
    clients: &mut dyn BlockingClients,
) {
    if info.is_in_real_time(job.scenario) {
        let send = async |calls: &[Call<'_>]| {
            vec![catch_panic(|| clients.call(0, calls[0])).unwrap_or_else(Outcome::Crashed)]
        };
        let mut store = OnRealClock { setups, sleep: async |nap| thread::sleep(nap), send };
        return in_time(job, info, &mut store).now_or_never().expect("nothing in it waits to be woken");
    }
    let mut timeline = Timeline::new(job.scenario, job.start_ms);
    job.watch.journal().opened = true;
    let mut next = 0;
    for race in job.scenario.groups().filter(|group| group.len() > 1) {
        if !one_by_one(job, setups, clients, &mut timeline, next..race.start) {
            return;
        }
        timeline.go_to(job.scenario.steps[race.start].at);
        (0..).zip(setups).for_each(|(client, setup)| setup.set_clock(timeline.now(client)));
        let mut records = Vec::new();
        clients.lend(&mut |call| records = on_threads(job, call, &mut timeline, race.clone()));
        let has_crashed = records.iter().any(|record| matches!(record.outcome, Outcome::Crashed(_)));
        job.watch.journal().history.records.append(&mut records);
        if has_crashed {
            return;
        }
        next = race.end;
    }
    one_by_one(job, setups, clients, &mut timeline, next..job.scenario.steps.len());
}

/// False if the subject crashed, after which its state means nothing, or if the case must end.
fn one_by_one(
    job: &Job<'_>,
    setups: &[Setup],
    clients: &mut dyn BlockingClients,
    timeline: &mut Timeline<'_>,
    steps: Range<usize>,
) -> bool {
    let mut unanswered = None;
    let calls = || {
        for step in steps {
            let client = job.scenario.steps[step].client;
            for (key, at) in job.keys.calls(job.scenario, step) {
                if job.must_end() {
                    return false;
                }
                timeline.go_to(at);
                let (now, tick) = (timeline.now(client), timeline.tick(2));
                setups[usize::from(client)].set_clock(now);
                unanswered = Some((step, key, tick));
                let outcome = clients.call(client.into(), job.call(step, key, now));
                let record = Record { outcome, ..timeline.record(step, key, tick..tick + 1) };
                job.watch.journal().history.records.push(record);
            }
        }
        true
    };
    catch_panic(calls).unwrap_or_else(|panic| {
        let record = unanswered.map(|(step, key, tick)| timeline.record(step, key, tick..tick + 1));
        let crashed = record.map(|record| Record { outcome: Outcome::Crashed(panic), ..record });
        job.watch.journal().history.records.extend(crashed);
        false
    })
}

fn on_threads(
    job: &Job<'_>,
    call: &SharedCall<'_>,
    timeline: &mut Timeline<'_>,
    group: Range<usize>,
) -> Vec<Record> {
    let calls: u64 = job.scenario.steps[group.clone()].iter().map(|step| step.calls()).sum();
    let ticks = AtomicU32::new(timeline.tick(2 * calls as u32));
    let yet_to_start = AtomicUsize::new(group.len());
    let timeline = &*timeline;
    let lane = |step: usize| {
        // A sleeping barrier wakes its threads too far apart for them to race.
        yet_to_start.fetch_sub(1, Ordering::SeqCst);
        while yet_to_start.load(Ordering::SeqCst) > 0 {
            thread::yield_now();
        }
        let make = |(key, _)| {
            let mut record = timeline.record(step, key, 0..0);
            record.ticks.start = ticks.fetch_add(1, Ordering::SeqCst);
            record.outcome =
                catch_panic(|| call(job.call(step, key, record.now))).unwrap_or_else(Outcome::Crashed);
            record.ticks.end = ticks.fetch_add(1, Ordering::SeqCst);
            job.watch.beat();
            record
        };
        job.keys.calls(job.scenario, step).take_while(|_| !job.must_end()).map(make).collect::<Vec<Record>>()
    };
    let mut records: Vec<Record> = thread::scope(|scope| {
        let others: Vec<_> = group.clone().skip(1).map(|step| scope.spawn(move || lane(step))).collect();
        let own = lane(group.start);
        own.into_iter()
            .chain(others.into_iter().flat_map(|other| other.join().expect("a lane catches panics")))
            .collect()
    });
    records.sort_unstable_by_key(|record| record.ticks.start);
    records
}

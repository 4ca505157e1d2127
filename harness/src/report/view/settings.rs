//! What holds for a whole scenario, in one line.

use crate::report::Failure;
use crate::scenario::{Caps, Op, Scenario};
use crate::text::{counted, grouped, span};
use crate::{Ability, Algorithm};

pub(super) fn describe(failure: &Failure) -> String {
    let (scenario, profile) = (&*failure.run.scenario, &failure.info.profile);
    let mut parts = Vec::new();
    if failure.info.attempt() == Op::Check {
        parts.extend(only_policy(scenario).map(|caps| format!("policy {}", policy(caps))));
    } else {
        parts.push(format!("window {}, limit {}", span(scenario.window_ms), scenario.limit));
    }
    let tokens = scenario.bucket_size();
    parts.extend(
        match profile.algorithm {
            Algorithm::TokenBucket => Some(format!("a bucket of {tokens}")),
            Algorithm::SlidingLog => Some("a sliding log".into()),
            Algorithm::SlidingCounter => Some("a sliding counter".into()),
            Algorithm::Any => Some(format!("any algorithm, with a burst of {tokens}")),
            Algorithm::Own(_) => Some(format!("its own model, with a bucket of {tokens}")),
            _ => scenario.bucket_size.map(|size| format!("a bucket of {size}, which a fixed window ignores")),
        }
        .filter(|_| failure.info.attempt() == Op::Hit),
    );
    parts.extend(
        failure
            .info
            .can(Ability::Block)
            .then(|| format!("a refusal blocks for {}", span(scenario.block_ms()))),
    );
    parts.extend(profile.variant().map(String::from));
    parts.extend(
        profile.clock_slack_ms.filter(|&ms| ms > 1).map(|ms| format!("its clock may be {} off", span(ms))),
    );
    parts.extend(profile.capacity.map(|keys| format!("capacity {}", counted(keys, "key"))));
    parts.extend(profile.ceiling.map(|keys| format!("ceiling {}", counted(keys, "key"))));

    for (client, &skew_ms) in scenario.skew_ms.iter().enumerate().filter(|&(_, &skew_ms)| skew_ms != 0) {
        let side = if skew_ms > 0 { "ahead" } else { "behind" };
        parts.push(format!("client {client}'s clock is {} {side}", span(skew_ms.unsigned_abs())));
    }
    let table = scenario.table;
    parts.extend(table.stale_ms.map(|ms| format!("inconsistent reads lag by {}", span(ms))));
    parts.extend(table.delete_after_ms.map(|ms| format!("items are deleted {} after they expire", span(ms))));
    parts.extend(table.partitions.map(|partitions| {
        let (writes, reads) = (partitions.write_units, partitions.read_units);
        let count = counted(partitions.count.get().into(), "partition");
        format!("{count} of {writes} write and {reads} read units a second")
    }));
    parts.push(size(failure));
    parts.join("; ")
}

/// The policy of every check, if they all have the same.
pub(super) fn only_policy(scenario: &Scenario) -> Option<Caps> {
    let mut policies = scenario.steps.iter().filter(|step| step.op == Op::Check).map(|step| step.caps());
    let first = policies.next()?;
    policies.all(|caps| caps == first).then_some(first)
}

pub(super) fn policy(caps: Caps) -> String {
    let caps: Vec<String> = caps.written().map(|(window, cap)| format!("{}={cap}", window.name())).collect();
    if caps.is_empty() { "with no caps".into() } else { caps.join(" ") }
}

/// How the scenario came to be, such as "2 calls, shrunk from 40".
fn size(failure: &Failure) -> String {
    let calls = counted(failure.calls(), "call");
    if failure.found_calls > failure.calls() {
        format!("{calls}, shrunk from {}", grouped(failure.found_calls))
    } else {
        calls
    }
}

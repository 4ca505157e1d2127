//! The usual causes of a service's failure, in the terms of its options and its middleware.

use super::holds;
use crate::campaign::cases::Counterexample;
use crate::campaign::trials::Trials;
use crate::history::{Record, Run};
use crate::judge::Problem;
use crate::message::{Defect, Ending, Meaning};
use crate::scenario::{Scenario, Step};
use crate::text::{counted, grouped};
use crate::{KeyKind, Rule};

const ROUNDED_DOWN: &str = "Retry-After seems to be rounded down. That breaks no RFC, but a client that \
    obeys it is refused again. Round it up, or pass over this with --ignore honest-wait";
/// With more keys than this in a shrunk case, it is their number that matters.
const FLOOD_KEYS: usize = 16;

struct Failed<'a> {
    run: &'a Run,
    index: usize,
    trials: Trials<'a>,
}

fn is_allowed(record: &Record) -> bool {
    record.outcome.answer().is_some_and(|said| said.allowed == Some(true))
}

pub(super) fn cause(found: &Counterexample, trials: Trials<'_>) -> Option<String> {
    let failed = Failed { run: &found.run, index: found.violation.record, trials };
    let wait_ms = failed.wrong().outcome.answer().and_then(|said| said.wait_ms());
    match (&found.violation.problem, found.violation.rule) {
        (Problem::Unanswered, _) => failed.error(),
        (Problem::StillRefused { .. }, _) if wait_ms.is_some_and(|ms| ms <= 1_000.0) => {
            Some(ROUNDED_DOWN.into())
        }
        (Problem::StillRefused { .. }, _) => {
            Some("Retry-After is too short, so a client that obeys it is refused again".into())
        }
        (Problem::Wait(legal), _) => failed.wrong_wait(wait_ms?, legal.waits?),
        (Problem::NoneRemained { .. }, _) => Some(
            "what remains is too high; it must leave out the request that it is sent with, and be rounded \
             down"
                .into(),
        ),
        (Problem::Field(Defect::OtherLimit { said, .. }), _) => Some(format!(
            "if the service is meant to allow {said}, give that as --limit, or as --bucket-size if it is the \
             size of a burst"
        )),
        (Problem::Field(Defect::Malformed { meaning, .. }), _) => Some(format!(
            "to pass over this field, add --ignore {}",
            match meaning {
                Meaning::Limit => "agreement",
                Meaning::Remaining => "honest-remaining",
                Meaning::Wait => "honest-wait",
            }
        )),
        (_, Rule::NoFalseRefusal) => failed.false_refusal(),
        (_, Rule::NoOverAdmission) => failed.over_admission(),
        _ => None,
    }
}

impl Failed<'_> {
    fn wrong(&self) -> &Record {
        &self.run.history.records[self.index]
    }

    /// The calls on its key before the wrong one.
    fn earlier(&self) -> impl Iterator<Item = &Record> + Clone {
        self.run.history.records[..self.index].iter().filter(|record| record.key == self.wrong().key)
    }

    fn key_option(&self) -> String {
        format!("--key {}", self.trials.standard.info.service.as_ref().map_or("", |service| &service.key))
    }

    /// The least and the most that a burst on a new key is meant to be allowed.
    fn burst(&self) -> (u64, u64) {
        let (limit, size) = (self.run.scenario.limit, self.run.scenario.bucket_size());
        (limit.min(size), limit.max(size))
    }

    /// A new key's hits at one instant, made by these clients in turn.
    fn probe(&self, hits: u64, clients: u8) -> Option<Run> {
        let first = Step { at: 0, ..self.trials.standard.info.ordinary_scenario().steps.remove(0) };
        let steps = (0..hits).map(|nth| Step { client: (nth % u64::from(clients)) as u8, ..first.clone() });
        self.trials.run(Scenario {
            steps: steps.collect(),
            earlier: Vec::new(),
            ..Scenario::clone(&self.run.scenario)
        })
    }

    fn error(&self) -> Option<String> {
        let admitted = self.earlier().filter(|record| is_allowed(record)).count() as u64;
        let is_at_the_limit = admitted >= self.burst().0;
        Some(match self.run.history.messages.get(self.index)?.ending {
            _ if !matches!(self.wrong().outcome, crate::reply::Outcome::Failed { .. }) => return None,
            Ending::Status(status @ 400..)
                if is_at_the_limit && status != 500 || admitted > 0 && [403, 429, 503].contains(&status) =>
            {
                format!(
                    "status {status} began after {}. If that is how the service refuses, add --refused-status {status}",
                    counted(admitted, "admitted request")
                )
            }
            Ending::Closed if is_at_the_limit => {
                "the connection was closed just at the limit. If that is how the service refuses, add \
                 --refused-status 444"
                    .into()
            }
            Ending::Status(status @ (404 | 405)) if admitted == 0 => {
                format!("the first request got status {status}; check the URL and --method")
            }
            Ending::Status(status @ 400..500) if admitted == 0 => format!(
                "the first request got status {status}. Give what the route needs with --header or --body; \
                 or if the limiter counts such requests, as on a login, add --admitted-status {status}"
            ),
            _ => return None,
        })
    }

    fn wrong_wait(&self, told_ms: f64, (soonest_ms, latest_ms): (u64, Option<u64>)) -> Option<String> {
        if told_ms < soonest_ms as f64 {
            let is_near = soonest_ms as f64 - told_ms <= 1_000.0;
            let shorter = "Retry-After is far too short: it is in the wrong unit, or the service's window is \
                shorter than --window";
            let coarse = "Or if the service's clock counts whole seconds, declare a `clock_slack_ms` of 1000";
            return Some(if is_near { format!("{ROUNDED_DOWN}. {coarse}") } else { shorter.into() });
        }
        let latest_ms = latest_ms?;
        let cause = match told_ms / 1_000.0 {
            1e9.. => "Retry-After looks like a Unix time, and must be the seconds from now",
            seconds if told_ms > 50.0 * latest_ms as f64 && seconds <= latest_ms as f64 + 1_000.0 => {
                "Retry-After looks like milliseconds, and must be seconds"
            }
            _ => "Retry-After is longer than needed",
        };
        let slack_ms = ((told_ms as u64).saturating_sub(soonest_ms)).min(86_400_000).next_multiple_of(1_000);
        let how = match cause.contains("looks like") {
            true => "no `retry_slack_ms` should excuse that".into(),
            false => format!("if that is intended, add --profile '{{\"retry_slack_ms\":{slack_ms}}}'"),
        };
        Some(format!("{cause}; {how}"))
    }

    fn false_refusal(&self) -> Option<String> {
        let (earlier, wrong) = (self.earlier(), self.wrong());
        let has_keys = self.trials.standard.info.profile.keys != KeyKind::One;
        let has_other_keys =
            self.run.history.records[..self.index].iter().any(|record| record.key != wrong.key);
        if has_keys && (has_other_keys || earlier.clone().next().is_none()) {
            return Some(format!(
                "two new keys seem to share one count. `{}` may name the wrong thing: it must be what the \
                 service tells callers apart by (address, forwarded-for, header:NAME, query:NAME or none). \
                 If it is right, the service cuts its keys short or does not trust the header",
                self.key_option()
            ));
        }
        let token_ms = self.run.scenario.window_ms / self.run.scenario.limit;
        let admitted = earlier.clone().filter(|record| is_allowed(record)).count() as u64;
        if earlier.clone().all(|record| wrong.now - record.now < token_ms.max(100)) {
            return (admitted > 0).then(|| {
                format!(
                    "a burst stops after {}, short of {}. If the service is a bucket of that size, add \
                 --bucket-size {admitted} (nginx's is `burst` + 1). Otherwise its limit is too low, or it \
                 counts a request more than once",
                    counted(admitted, "request"),
                    self.burst().0
                )
            });
        }
        Some(
            "a key is still refused after it has rested. The service's window may be longer than --window, \
            in the wrong unit or never end, or it may have a second, longer limit. If a refusal bars a key \
            for a time, give that as --block"
                .into(),
        )
    }

    fn over_admission(&self) -> Option<String> {
        let (scenario, (_, most)) = (&self.run.scenario, self.burst());
        if self.run.keys.len() > FLOOD_KEYS && scenario.steps.iter().any(|step| step.flood.is_some()) {
            let keys = self.run.keys.len() as u64 - 1;
            return Some(format!(
                "a key's count is lost by the time that {} other keys have come. If the service is meant to \
                 keep only so many, declare how many with --profile '{{\"capacity\":N}}'",
                grouped(keys)
            ));
        }
        let hits = 3 * most + 3;
        let allowed =
            |run: &Run| run.history.records.iter().take_while(|record| is_allowed(record)).count() as u64;
        let kept = self.probe(hits, 1)?;
        let on_one = allowed(&kept);
        let has_kept = kept.history.messages.iter().any(|message| message.is_kept);
        let on_many = if has_kept { self.probe(hits, 2).map_or(on_one, |run| allowed(&run)) } else { on_one };
        Some(if on_one < on_many && on_one <= most {
            "the limit holds on one connection, and not across several. The key may include the caller's \
             source port, or each worker process may count by itself"
                .into()
        } else if on_many < on_one && on_many <= most {
            "the limit holds for new connections, and not for requests on one that is kept open".into()
        } else if on_one == hits {
            let port = if has_kept { "" } else { "its key may include the caller's source port, " };
            format!(
                "the service refused none of {hits} requests at once. Its limit may be far higher than \
                 --limit, {port}the limiter may not cover this route or may exempt loopback, or it may count \
                 only some replies"
            )
        } else if on_one > most {
            let cause = if on_one == most + 1 {
                "Look for > in place of >=; nginx allows `burst` + 1. "
            } else {
                "Several worker processes may each count by itself. "
            };
            format!(
                "it allows {on_one} requests at once. {cause}If that is intended, give --limit {on_one}, or \
                 --bucket-size {on_one} for a burst"
            )
        } else if scenario.has_overlap() {
            "the limit holds for requests one at a time, and not for those that overlap: it reads a count \
             and then writes it"
                .into()
        } else if holds(self.trials.standard, &kept) && scenario.span_ms() > 0 {
            "a new key's burst is held to the limit, but later a key gets too many: the service's window may \
             be shorter than --window, or its bucket may fill past its size"
                .into()
        } else {
            return None;
        })
    }
}

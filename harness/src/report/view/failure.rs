//! One failure as a table of calls, with what goes above and below it.

use std::fmt::Write;

use super::fold::{self, Fold};
use super::keys::Labels;
use super::place::{self, Place};
use super::requests::{self, Sent};
use super::settings;
use crate::Rule;
use crate::judge::hot_partition::{self, RefusalCause};
use crate::judge::{Evidence, Legal, Problem, explain};
use crate::message::Message;
use crate::reply::Outcome;
use crate::report::violation::{allows, spendable};
use crate::report::words::{gist, message};
use crate::report::{Failure, Reruns};
use crate::scenario::Op;
use crate::text::{counted, excerpt, span, visible};

const LOG_LINES: usize = 12;
const LOG_LINE_CHARS: usize = 300;
const MESSAGE_CHARS: usize = 300;

pub(crate) struct FailureView {
    pub(crate) rule: Rule,
    pub(crate) sentence: String,
    pub(crate) settings: String,
    pub(crate) rows: Vec<Row>,
    /// How to read the table, and what else bears on it.
    pub(crate) notes: Vec<String>,
    pub(crate) flaky: Option<String>,
    pub(crate) hint: Option<String>,
    pub(crate) log: Vec<String>,
    pub(crate) is_service: bool,
    pub(crate) file: Option<String>,
    pub(crate) replay: Option<String>,
}

pub(crate) enum Row {
    Call(Box<Call>),
    Fold(Fold),
}

pub(crate) struct Call {
    /// Its place among the history's records. Reports number calls from 1.
    pub(crate) index: usize,
    pub(crate) time: u64,
    pub(crate) place: Place,
    /// Empty where there is only one.
    pub(crate) client: String,
    /// The operation and the key.
    pub(crate) name: String,
    /// The cost, and the policy where it changes between calls.
    pub(crate) arguments: String,
    pub(crate) fault: String,
    pub(crate) allows: String,
    pub(crate) said: String,
    /// The text of an error or a crash, which is too long for a cell.
    pub(crate) message: Option<String>,
    /// For a service, the request and then each part of the reply.
    pub(crate) http: Vec<String>,
    pub(crate) legal: Option<Legal>,
    pub(crate) is_wrong: bool,
    /// What the broken rule wanted of this call, where that is not an answer.
    pub(crate) wanted: Option<String>,
    /// Whether an earlier call was still in flight when it began.
    pub(crate) joins: bool,
    pub(crate) requests: Vec<Sent>,
}

impl Row {
    pub(crate) fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            Self::Fold(_) => None,
        }
    }

    /// Whether it began while a call of an earlier row was in flight.
    pub(crate) fn joins(&self) -> bool {
        match self {
            Self::Call(call) => call.joins,
            Self::Fold(fold) => fold.joins,
        }
    }
}

impl FailureView {
    pub(crate) fn new(failure: &Failure) -> Self {
        let (run, wrong) = (&failure.run, failure.violation.record);
        let shown = fold::shown_calls(run, wrong);
        let labels = Labels::new(run, &shown);
        let rows = rows(failure, &shown, &labels);
        let overlap = rows
            .iter()
            .any(Row::joins)
            .then(|| "Some calls overlap, and may take effect in any order.".to_owned());
        let has_bounds = rows
            .iter()
            .filter_map(Row::call)
            .any(|call| call.legal.as_ref().is_some_and(|it| it.bounds.is_some()));
        let bounds = has_bounds
            .then(|| "\"has\" is the least and the most that the key may spend before the call.".to_owned());
        let timed = (run.history.is_timed).then(|| {
            "Time was passing, so each call happened at some moment between its sending and its reply."
                .to_owned()
        });
        let denied =
            if let Problem::Answer { denied, .. } = failure.violation.problem { denied } else { None };
        let denied = denied.map(|call| {
            format!("Call {} said that it had counted nothing, but a write of its had applied.", call + 1)
        });
        let log: Vec<&str> = run.history.log.trim_end().lines().collect();
        let log = &log[log.len().saturating_sub(LOG_LINES)..];
        Self {
            rule: failure.rule(),
            sentence: visible(&failure.sentence()),
            settings: settings::describe(failure),
            notes: [bounds, timed, overlap, labels.late_difference(run, &shown, wrong), denied]
                .into_iter()
                .flatten()
                .chain(super::needs(failure))
                .collect(),
            rows,
            is_service: failure.info.service.is_some(),
            flaky: failure.is_flaky().then(|| flaky(failure)),
            hint: failure.hint.as_deref().map(visible),
            log: log.iter().map(|line| excerpt(&line.replace('\t', "    "), LOG_LINE_CHARS)).collect(),
            file: failure.file.as_ref().map(|file| visible(&file.to_string_lossy())),
            replay: failure.replay.as_deref().map(on_one_line),
        }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> + Clone {
        self.rows.iter().filter_map(Row::call)
    }
}

fn exchange(message: &Message) -> Vec<String> {
    let connection = if message.is_kept { "same connection" } else { "new connection" };
    let mut parts = message.reply();
    let last = parts.len() - 1;
    parts[..last].iter_mut().for_each(|part| part.push(','));
    parts.insert(0, format!("{} ({connection}) →", message.request));
    parts
}

fn flaky(failure: &Failure) -> String {
    let Reruns { runs, failures } = failure.reruns;
    let is_race = failure.run.scenario.has_overlap() && !failure.info.schedules_races();
    let advice = if is_race {
        "its race is not scheduled, so a replay runs it many times"
    } else if failure.scenario().flaky {
        "it is marked `flaky`, so a replay runs it many times"
    } else {
        "a replay may pass"
    };
    format!("when this scenario was run again, it failed in {failures} of {}; {advice}", counted(runs, "run"))
}

fn rows(failure: &Failure, shown: &[usize], labels: &Labels) -> Vec<Row> {
    let run = &failure.run;
    let evidence = Evidence::new(run, &failure.info);
    let joins = fold::joins(evidence.records);
    let one_policy = settings::only_policy(&run.scenario).is_some();
    let has_clients = run.scenario.clients() > 1 && failure.info.service.is_none();
    let requests = requests::by_call(failure, shown, labels, joins.contains(&true));
    let details = explain(&evidence, shown).into_iter().zip(place::of_calls(&evidence, shown)).zip(requests);

    let (mut rows, mut next) = (Vec::new(), 0);
    for (&index, ((legal, place), requests)) in shown.iter().zip(details) {
        rows.extend(Fold::new(run, next..index, &joins).map(Row::Fold));
        next = index + 1;

        let record = &evidence.records[index];
        let step = run.step(record);
        let took = (record.duration_ms() > 0).then(|| format!(" (after {})", span(record.duration_ms())));
        let message = message(&record.outcome);
        // A forced refusal follows from no count, so the judge has nothing to say of it.
        let is_forced = matches!(hot_partition::cause(&evidence, index), Some(RefusalCause::Forced(_)));
        let legal = legal.or_else(|| is_forced.then(Legal::default));
        let mut call = Call {
            index,
            time: record.now,
            place,
            client: if has_clients { step.client.to_string() } else { String::new() },
            name: format!("{} {}", step.op.name(), labels.label(record.key)).trim_end().into(),
            arguments: match step.op {
                Op::Check if !one_policy => settings::policy(step.caps()),
                Op::Hit if step.cost > 1 => format!("cost {}", step.cost),
                _ => String::new(),
            },
            fault: requests::faults_met(&evidence, index),
            allows: legal.as_ref().map(|legal| allows(legal, &evidence, index)).unwrap_or_default(),
            said: gist(step.op, &record.outcome) + &took.unwrap_or_default(),
            message: message.map(|message| excerpt(message, MESSAGE_CHARS)),
            http: run.history.messages.get(index).map(exchange).unwrap_or_default(),
            legal,
            is_wrong: false,
            wanted: None,
            joins: joins[index],
            requests,
        };
        if matches!(record.outcome, Outcome::Failed { .. }) && !call.fault.is_empty() {
            call.allows = "an error".into();
        }
        if index == failure.violation.record {
            call.blame(failure);
        }
        if let Some(bounds) = call.legal.as_ref().and_then(|legal| legal.bounds) {
            call.allows += &format!(" (has {})", spendable(bounds));
        }
        rows.push(Row::Call(Box::new(call)));
    }
    rows.extend(Fold::new(run, next..evidence.records.len(), &joins).map(Row::Fold));
    rows
}

impl Call {
    fn blame(&mut self, failure: &Failure) {
        let expected = visible(&failure.expected());
        self.is_wrong = true;
        if failure.rule() == Rule::NoUnprovokedError {
            // The sentence quotes it.
            self.message = None;
        }
        if let Problem::Answer { legal, .. } = &failure.violation.problem {
            (self.allows, self.legal) = (expected, Some(legal.clone()));
        } else if matches!(failure.violation.problem, Problem::Field(_))
            || matches!(
                failure.rule(),
                Rule::AtMostOnce | Rule::Expiry | Rule::Deadline | Rule::QuietWhenRemembered
            )
        {
            // These are about what the call did, and its answer may well be right.
            self.wanted = Some(expected);
        } else {
            self.allows = expected;
        }
    }
}

/// A command with a line break or a control character in it is spelt out for `printf`, which a POSIX
/// shell turns back into the same command.
fn on_one_line(command: &str) -> String {
    if visible(command) == command {
        return command.into();
    }
    let mut format = String::new();
    for byte in command.bytes() {
        if (byte == b' ' || byte.is_ascii_graphic()) && !br"'\%".contains(&byte) {
            format.push(byte.into());
        } else {
            let _ = write!(format, "\\{byte:03o}");
        }
    }
    format!("eval \"$(printf '{format}')\"")
}

//! The terminal report.

use std::fmt;

use super::{Failure, SubjectReport, said};
use crate::judge::{Evidence, explain};
use crate::text::excerpt;

impl fmt::Display for SubjectReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, verdict) = (excerpt(&self.name, 200), self.verdict().name());
        writeln!(
            f,
            "{name}: {verdict}, {} cases, {} calls, {:.2?}, seed {}",
            self.cases, self.calls, self.elapsed, self.seed
        )?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "{problem}"))?;
        self.missed.iter().try_for_each(|missed| writeln!(f, "not reached: {missed}"))?;
        self.failures.iter().try_for_each(|failure| failure.fmt(f))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {} (shrunk from {} calls)", self.rule(), self.sentence(), self.found_calls)?;
        let evidence = Evidence::new(&self.run, &self.traits);
        let rows: Vec<usize> = (self.violation.record.saturating_sub(20)
            ..evidence.records.len().min(self.violation.record + 5))
            .collect();
        for (&index, possible) in rows.iter().zip(explain(&evidence, &rows)) {
            let record = &evidence.records[index];
            let (op, key) = (self.run.step(record).op, excerpt(self.run.keys.text(record.key), 40));
            let expected = possible.map(|possible| possible.describe(&evidence, index)).unwrap_or_default();
            writeln!(
                f,
                "{} @{} {}({key}) | {expected} | {}",
                index + 1,
                record.now,
                op.name(),
                said(op, &record.outcome)
            )?;
            for exchange in evidence.requests(index) {
                writeln!(
                    f,
                    "    {} {:?} {:?} {:?}",
                    exchange.operation, exchange.entries, exchange.fault, exchange.outcome
                )?;
            }
        }
        write!(f, "{}", excerpt(&self.scenario.to_json(), 3_000).replace("\\n", "\n"))?;
        self.hint.iter().chain(&self.replay).try_for_each(|line| writeln!(f, "{line}"))
    }
}

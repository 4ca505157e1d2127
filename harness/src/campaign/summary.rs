//! What a finished campaign may claim, and what it must own up to.

use super::cases::Tally;
use super::run::CampaignRun;
use crate::adapter::wire::REPLY_FIELDS;
use crate::info::{LONGEST_REPLY_TIMEOUT_MS, ServiceClock};
use crate::report::{Fit, Mode, Skip, SubjectReport};
use crate::text::{counted, grouped, span, unknown};
use crate::{Ability, Algorithm, Rule, lock};

impl CampaignRun<'_> {
    fn skips(&self) -> Vec<Skip> {
        let (info, mut skips) = (&self.standard.info, Vec::new());
        for &ability in Ability::ALL.iter().filter(|&&ability| !info.can(ability) && info.service.is_none()) {
            let why = match ability {
                Ability::Peek | Ability::Refund | Ability::Cost if info.can(Ability::Policy) => {
                    "it does not apply to a policy"
                }
                Ability::BucketSize | Ability::Block if info.offers(ability) => {
                    "it does not apply to a policy"
                }
                Ability::BucketSize if info.profile.algorithm != Algorithm::TokenBucket => continue,
                Ability::Block => continue,
                Ability::Peek | Ability::Refund if info.offers(ability) => {
                    "its twin has no count to read or take from"
                }
                Ability::Overlap if !info.has_other_calls_on_keys() => continue,
                Ability::Overlap => "it is not offered, so no peek, refund or forget was made to race",
                _ => "it is not offered",
            };
            skips.push(Skip::new(ability.name(), why));
        }
        // A shrunk scenario may break a rule that no case as generated had put to the test.
        for &rule in Rule::ALL
            .iter()
            .filter(|&&rule| self.report.failures.iter().all(|failure| failure.rule() != rule))
        {
            let ignored = self.campaign.ignored.has(rule).then_some(Skip::IGNORED);
            skips.extend(
                ignored.or(self.tally.coverage.why_skipped(rule)).map(|why| Skip::new(rule.name(), why)),
            );
        }
        if info.profile.real_clock || info.has_clock(ServiceClock::Real) {
            let why = match self.tally.reached.has_waited() {
                true => "its clock cannot be controlled, so only short windows were waited out, in real time",
                false => "its clock cannot be controlled",
            };
            skips.push(Skip::new("clock moves", why));
        }
        if let Some(most) = self.cost_max {
            skips.push(Skip::new(format!("costs over {most}"), "a hit's time grows with its cost"));
        }
        if let Some(most) = info.largest_case.filter(|_| self.report.mode == Mode::Search) {
            skips.push(Skip::new(
                format!("floods and runs of over {} calls", grouped(most.into())),
                "its largest case is capped",
            ));
        }
        if info.profile.reply_timeout_ms > Some(LONGEST_REPLY_TIMEOUT_MS) {
            skips.push(Skip::new(
                "late replies",
                "they are waited for in real time, so `reply_timeout_ms` must be 2000 or less",
            ));
        }
        skips
    }

    /// Why a run that found nothing has not earned a pass, if it has not.
    fn shortfall(&self) -> Option<&'static str> {
        let Tally { cases, coverage, reached, passed_over, .. } = &self.tally;
        let is_checked = |&rule: &Rule| !self.campaign.ignored.has(rule) && coverage.could_apply(rule);
        Some(match cases {
            0 if self.report.unfit.is_empty() || self.report.mode != Mode::Replay => "no case ran",
            0 => "no scenario fits this subject",
            _ if !Rule::ALL.iter().any(is_checked) => "every rule that applies is ignored",
            _ if self.report.mode != Mode::Replay && self.tally.only_refused(&self.standard.info) => {
                "no call was allowed, and a bucket that starts empty need not have filled"
            }
            _ if self.report.mode != Mode::Replay
                && self.standard.info.has_opaque_backend()
                && !reached.has_requests() =>
            {
                "no call went through the proxy; connect to the address that each opening gives, not to the server"
            }
            _ if self.report.mode != Mode::Replay
                && self.standard.info.service.is_some()
                && !reached.has_refusals() =>
            {
                "no request was refused; it may hold each until its turn, or answer too slowly to reach its limit"
            }
            // A replay claims nothing beyond its scenarios.
            _ if self.report.mode == Mode::Replay || reached.extent.count > 1 => return None,
            _ if !passed_over.is_empty() => {
                "a waived fault shows in every case that has a refusal or a count over 1"
            }
            _ => "no call was refused and no count was over 1, so the store need not be counting at all",
        })
    }

    /// A service that is never seen to let a key back in has not earned a pass, unless its profile asks for no more.
    fn unseen_rest(&self) -> Option<String> {
        let info = &self.standard.info;
        let was_due = info.has_clock(ServiceClock::Real) && self.report.mode != Mode::Replay;
        let rest_ms = was_due.then(|| info.rest_ms()).filter(|&ms| ms <= info.profile.span_max_ms)?;
        let remedy = match info.can_wait_out_a_rest() {
            true => "Give the run more cases or more time".into(),
            false => format!(
                "Give the service a shorter window, or the run --time {}s",
                2 * rest_ms.div_ceil(1_000) + 30
            ),
        };
        (!self.tally.reached.has_waited()).then(|| {
            format!(
                "bursts were checked, but no window was waited out: in real time, a key may take {} to be as new.\n\
                 {remedy}.\nTo settle for bursts, add --profile '{{\"span_max_ms\":1000}}'",
                span(rest_ms - rest_ms % 1_000)
            )
        })
    }

    pub(super) fn finish(mut self) -> SubjectReport {
        self.pool.close_sessions();
        self.report.skipped = self.skips();
        let info = &self.standard.info;
        for (field, is_judged) in [("count", info.has_count()), ("reset_at", info.profile.is_fixed_window())]
        {
            if !is_judged && self.tally.reached.extent.disregard(field) {
                self.report
                    .skipped
                    .push(Skip::new(field, "not judged, since libraries of this algorithm differ on it"));
            }
        }
        let shortfall =
            self.shortfall().map(|why| format!("nothing was checked: {why}")).or_else(|| self.unseen_rest());
        self.report.clock = info.service.as_ref().map(|service| service.clock);
        let narrowest =
            self.designs.as_ref().map(|designs| lock(designs).first().map_or(info, |it| &it.info).clone());
        self.report.fits = narrowest.as_ref().map(Fit::new);
        let (tally, info, mut report) = (self.tally, self.standard.info, self.report);
        if tally.undecided > 0 {
            report
                .problems
                .push(format!("the judge ran out of budget on {}", counted(tally.undecided, "case")));
        }
        if report.problems.is_empty() && report.failures.is_empty() {
            report.problems.extend(shortfall);
        }
        if report.mode == Mode::Search
            && self.campaign.focus.is_none()
            && report.failures.is_empty()
            && tally.cases > 0
        {
            report.missed = tally.reached.missed(&info);
        }
        for (fault, waiver) in report.waived.iter_mut().enumerate() {
            waiver.cases = tally.passed_over.get(&fault).copied().unwrap_or(0);
        }
        let fields = tally
            .unknown_fields
            .iter()
            .map(|name| unknown(name, "a field of a reply", REPLY_FIELDS.iter().copied()));
        let seen = tally.warnings.iter().map(|&warning| warning.into());
        report.warnings.splice(0..0, info.warnings.iter().cloned().chain(fields).chain(seen));
        (report.cases, report.calls, report.digest) = (tally.cases, tally.calls, tally.digest);
        (report.reached, report.races, report.profile) = (tally.reached, tally.races, info.declared());
        (report.elapsed, report.interrupted) = (self.began.elapsed(), self.campaign.timeouts.is_stopped());
        report
    }
}

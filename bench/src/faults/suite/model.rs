//! The suite's assertions on each answer.

use std::collections::{BTreeMap, HashMap};

use ratetwin::__bare::{Method, Request, Response, Said};
use ratetwin::{Policy, PolicyCharges, Window};

use super::spec::Design;
use super::usage::{Counted, Key, Meter, Time};

/// An error says which assertion failed.
pub(super) type Checked = Result<(), &'static str>;

fn ensure(holds: bool, otherwise: &'static str) -> Checked {
    holds.then_some(()).ok_or(otherwise)
}

/// A field that the store left out is not wrong.
fn is_within(said: Option<f64>, least: u64, most: u64) -> bool {
    said.is_none_or(|said| (least as f64..=most as f64).contains(&said))
}

#[derive(Clone)]
pub(super) struct Model<'a> {
    pub(super) meter: Meter<'a>,
    /// Every key that has been touched.
    pub(super) keys: HashMap<String, Key>,
    pub(super) latest: u64,
    /// For each length of window, the last hit that gave the store a chance to drop old entries.
    pub(super) swept: BTreeMap<u64, u64>,
    /// Until then, the store may hold what a hit from the past left behind.
    pub(super) untidy_until: u64,
}

impl Model<'_> {
    /// Checks one answer, and moves on.
    pub(super) fn step(&mut self, request: Request<'_>, response: &Response) -> Checked {
        let (meter, touched) = (self.meter, self.keys.len());
        let time = Time { now: request.now, latest: self.latest };
        let key = match self.keys.get_mut(request.key) {
            Some(key) => key,
            None => self.keys.entry(request.key.into()).or_default(),
        };
        let Ok(said) = response else {
            let is_turned_away = touched >= meter.spec.ceiling && meter.used(key, time).0 == 0;
            let is_too_costly =
                matches!(request.method, Method::Hit(cost) if cost > meter.settings.bucket_size);
            return ensure(is_turned_away || is_too_costly && meter.spec.design != Design::Fixed, "an error");
        };
        let window_ms = meter.settings.window_ms;
        if let Method::Check(policy) = request.method {
            let reached = policy.caps().take(if said.allowed == Some(true) { usize::MAX } else { 1 });
            self.swept.extend(reached.map(|(window, _)| (window.length_ms(), time.now)));
        } else if let Method::Hit(_) = request.method {
            self.swept.insert(window_ms, time.now);
        }
        if time.now + meter.spec.skew_ms < time.latest {
            self.untidy_until = time.latest + window_ms + meter.spec.retain_ms;
        }
        match request.method {
            Method::Forget => *key = Key::default(),
            Method::Reset => self.keys.values_mut().for_each(|key| *key = Key::default()),
            Method::Size => {
                let swept = |length| self.swept.get(&length).copied().unwrap_or(0);
                let entries: usize = self.keys.values().map(|key| meter.entries(key, swept)).sum();
                let is_unknown =
                    swept(window_ms) < self.untidy_until || self.keys.values().any(|key| key.is_unknown);
                ensure(is_unknown || is_within(said.count, 0, entries as u64), "too many entries")?;
            }
            _ if key.is_unknown => {}
            Method::Hit(cost) => hit(meter, key, time, cost, said)?,
            Method::Check(policy) => check(meter, key, time, policy, said)?,
            Method::Peek if key.blocked_until.is_some() => {}
            Method::Peek => {
                let (least, most) = meter.used(key, time);
                ensure(is_within(said.count, least, most), "a wrong peek")?;
            }
            Method::Refund => {
                let window = meter.window(key, window_ms, time.now);
                if window.count > 0 {
                    key.keep(Counted { count: window.count - 1, ..window });
                }
            }
        }
        Ok(())
    }
}

fn hit(meter: Meter<'_>, key: &mut Key, time: Time, cost: u64, said: &Said) -> Checked {
    let (spec, size, now) = (meter.spec, meter.settings.bucket_size, time.now);
    let (slack, is_fixed) = (spec.clock_slack_ms, spec.design == Design::Fixed);
    let (is_late, is_refused) = (now < time.latest, said.allowed == Some(false));
    let is_promised = key.promise.take().is_some_and(|(from, promised)| from <= now && cost <= promised);
    ensure(!is_promised || !is_refused || is_late, "refused after its wait")?;

    if let Some(until) = key.blocked_until {
        if now + slack < until || now <= until + slack && is_refused {
            return in_block(meter, key, now, cost, said);
        }
        *key = Key::default();
    }
    let window = meter.window(key, meter.settings.window_ms, now);
    if is_fixed && is_left_open(meter, key, window, time, cost) {
        key.is_unknown = true;
        return Ok(());
    }

    let (least, most) = meter.used(key, time);
    let is_allowed = said.allowed.unwrap_or(least + cost <= size);
    ensure(!is_allowed || least + cost <= size, "allowed over the limit")?;
    ensure(is_allowed || most + cost > size, "refused under the limit")?;
    let charged = if is_allowed || spec.charges_refusals && spec.design != Design::Any { cost } else { 0 };
    if is_fixed {
        key.keep(Counted { count: window.count + charged, ..window });
    } else {
        key.add(time, cost, charged);
    }
    if spec.blocks && !is_allowed && cost <= size {
        key.blocked_until = Some(now + meter.settings.block_ms);
        return in_block(meter, key, now, cost, said);
    }

    if is_fixed || spec.design == Design::Log {
        // A refusal that is not charged may still show in its own count.
        let counts = |own| is_within(said.count, least + own, most + own);
        ensure(counts(charged) || counts(cost), "a wrong count")?;
    }
    if said.remaining.is_some_and(|remaining| is_allowed || remaining != 0.0) {
        let (least, most) = meter.used(key, time);
        let is_right = is_within(said.remaining, size.saturating_sub(most), size.saturating_sub(least));
        ensure(is_right, "a wrong `remaining`")?;
    }
    if is_fixed && window.until > time.latest {
        let (end, off) = (window.until - u64::from(spec.holds_its_end), spec.reset_slack_ms);
        ensure(is_within(said.reset_at, end.saturating_sub(off), end + off), "a wrong `reset_at`")?;
    }
    if let Some(wait) = said.retry_after_ms.filter(|_| cost <= size && !is_late) {
        let due = now.saturating_add(wait.ceil() as u64).min(u64::MAX / 2);
        ensure(meter.used(key, Time::at(due + slack)).0 + cost <= size, "too short a wait")?;
        let sooner = due.saturating_sub(spec.retry_slack_ms + slack + 2);
        ensure(sooner < now || meter.used(key, Time::at(sooner)).1 + cost > size, "too long a wait")?;
        key.promise = Some((due + slack, cost));
    }
    Ok(())
}

/// Whether correct fixed windows differ on where this hit counts.
fn is_left_open(meter: Meter<'_>, key: &Key, window: Counted, time: Time, cost: u64) -> bool {
    let spec = meter.spec;
    if !spec.from_first_hit {
        return spec.holds_its_end && window.count == 0 && time.now + 1 == window.until;
    }
    let is_open = key.windows.last().is_some_and(|last| last.until == window.until);
    let start = window.until - window.length - u64::from(spec.holds_its_end);
    let is_inside = is_open && start <= time.now && time.latest < window.until;
    time.now < time.latest && !is_inside || !is_open && !spec.charges_refusals && cost > meter.settings.limit
}

fn in_block(meter: Meter<'_>, key: &mut Key, now: u64, cost: u64, said: &Said) -> Checked {
    ensure(said.allowed == Some(false) && is_within(said.remaining, 0, 0), "allowed in a block")?;
    let (left, slack) = (key.blocked_until.unwrap_or(now).saturating_sub(now), meter.spec.clock_slack_ms);
    let wait = said.retry_after_ms.filter(|_| cost <= meter.settings.bucket_size);
    key.promise = wait.map(|wait| (now.saturating_add(wait.ceil() as u64 + slack), cost));
    let longest = left + slack + meter.spec.retry_slack_ms + 1;
    ensure(is_within(wait, left.saturating_sub(slack), longest), "a wrong wait in a block")
}

fn check(meter: Meter<'_>, key: &mut Key, time: Time, policy: Policy, said: &Said) -> Checked {
    let of = |key: &Key, window: Window| meter.window(key, window.length_ms(), time.now);
    let full = |key: &Key| {
        Vec::from_iter(policy.caps().filter(|&(window, cap)| of(key, window).count >= cap).map(|it| it.0))
    };
    let refusing = full(key);
    ensure(said.allowed == Some(refusing.is_empty()), "a wrong verdict")?;
    let in_order = meter.spec.design == Design::Policy(PolicyCharges::InOrder);
    let may_name = &refusing[..if in_order { refusing.len().min(1) } else { refusing.len() }];
    if let Some(named) = said.refused_by {
        ensure(may_name.contains(&named), "the wrong window")?;
        let (end, off) = (of(key, named).until, meter.spec.reset_slack_ms);
        let is_end = |at: Option<f64>| is_within(at, end.saturating_sub(off), end + off);
        let after_wait = said.reset_in_ms.map(|wait| time.now as f64 + wait);
        ensure(is_end(said.reset_at) && is_end(after_wait), "a wrong end of the window")?;
        let cap = policy.cap(named).unwrap_or(0);
        ensure(is_within(said.cap, cap, cap), "a wrong cap")?;
    }
    for (window, _) in policy.caps() {
        let is_charged = match meter.spec.design {
            Design::Policy(PolicyCharges::Each) => !refusing.contains(&window),
            _ => refusing.first().is_none_or(|first| in_order && window.length_ms() < first.length_ms()),
        };
        let counted = of(key, window);
        key.keep(Counted { count: counted.count + u64::from(is_charged), ..counted });
    }
    if said.retry_after_ms.is_some() {
        let needed = full(key).into_iter().map(|window| of(key, window).until - time.now).max().unwrap_or(0);
        let longest = needed + meter.spec.retry_slack_ms + 1;
        ensure(is_within(said.retry_after_ms, needed, longest), "a wrong wait")?;
    }
    Ok(())
}

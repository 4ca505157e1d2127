//! Reading `Retry-After`, and the limit and the remainder in each form that services send them.

use std::time::SystemTime;

use http::HeaderMap;
use sfv::{BareItem, Dictionary, Item, List, ListEntry, Parser};

use crate::message::{Defect, Meaning};
use crate::scenario::Scenario;

const RETRY_AFTER: &str = "Retry-After";
const POLICY: &str = "RateLimit-Policy";
const COMBINED: &str = "RateLimit";
const SEPARATE: [[&str; 2]; 2] =
    [["RateLimit-Limit", "RateLimit-Remaining"], ["X-RateLimit-Limit", "X-RateLimit-Remaining"]];
const AN_AMOUNT: &str = "a whole number, 0 or more";

/// What one reply's fields say.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Said {
    /// The highest that any field gives under the limit that is being checked.
    pub(super) remaining: Option<u64>,
    pub(super) wait_ms: Option<u64>,
    /// The fields that were looked at, as they came.
    pub(super) fields: Vec<(&'static str, String)>,
    pub(super) defects: Vec<Defect>,
    /// It lists policies, and none is for this window.
    pub(super) has_only_other_policies: bool,
}

#[derive(Clone)]
struct Policy {
    name: Option<String>,
    quota: u64,
    window_s: Option<u64>,
    counts_requests: bool,
}

struct Reader<'a> {
    headers: &'a HeaderMap,
    settings: &'a Scenario,
    said: Said,
}

/// `now_ms` is the service's clock as the reply came.
pub(super) fn read(headers: &HeaderMap, settings: &Scenario, is_refusal: bool, now_ms: u64) -> Said {
    let mut reader = Reader { headers, settings, said: Said::default() };
    // Some services send it with every reply, where it means nothing.
    if is_refusal {
        let expected = "a whole number of seconds or an HTTP date";
        reader.said.wait_ms =
            reader.parsed(RETRY_AFTER, Meaning::Wait, expected, |text| wait_ms(text, now_ms));
    }
    let expected = "a list of policies, such as `\"api\";q=40;w=60` or `40;w=60`";
    let policies =
        reader.parsed(POLICY, Meaning::Limit, expected, |text| each(text, policy)).unwrap_or_default();
    reader.check_policies(POLICY, &policies);
    reader.read_combined(&policies);
    SEPARATE.into_iter().for_each(|names| reader.read_separate(names, &policies));
    reader.said
}

fn wait_ms(text: &str, now_ms: u64) -> Option<u64> {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.parse().unwrap_or(u64::MAX).saturating_mul(1_000));
    }
    let date = httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some((date.as_millis() as u64).saturating_sub(now_ms))
}

/// Each member of a structured list, if all can be read.
fn each<T>(text: &str, read: impl Fn(&Item) -> Option<T>) -> Option<Vec<T>> {
    Parser::new(text).parse::<List>().ok()?.iter().map(|entry| read(item(entry)?)).collect()
}

fn item(entry: &ListEntry) -> Option<&Item> {
    if let ListEntry::Item(item) = entry { Some(item) } else { None }
}

fn amount(value: &BareItem) -> Option<u64> {
    i64::from(value.as_integer()?).try_into().ok()
}

fn name(value: &BareItem) -> Option<String> {
    value
        .as_string()
        .map(|text| text.as_str())
        .or(value.as_token().map(|text| text.as_str()))
        .map(String::from)
}

fn policy(item: &Item) -> Option<Policy> {
    let name = name(&item.bare_item);
    Some(Policy {
        quota: amount(if name.is_some() { item.params.get("q")? } else { &item.bare_item })?,
        window_s: item.params.get("w").map_or(Some(None), |seconds| amount(seconds).map(Some))?,
        counts_requests: item
            .params
            .get("qu")
            .and_then(self::name)
            .is_none_or(|unit| unit.starts_with("request")),
        name,
    })
}

/// The `X-` fields have no standard, and some services write their numbers as `4.0`.
fn loosely(item: &Item, is_loose: bool) -> Item {
    let thousandths = item.bare_item.as_decimal().map(|it| i64::from(it.as_integer_scaled_1000()));
    match thousandths
        .filter(|it| is_loose && it % 1_000 == 0)
        .and_then(|it| sfv::Integer::try_from(it / 1_000).ok())
    {
        Some(whole) => Item::with_params(whole, item.params.clone()),
        None => item.clone(),
    }
}

/// The two forms of `RateLimit`.
enum Combined {
    /// From draft 8: what remains under each policy, by name.
    Named(Vec<(String, u64)>),
    /// Draft 7: one limit, and perhaps what remains of it.
    Shown(u64, Option<u64>),
}

fn combined(text: &str) -> Option<Combined> {
    let named = each(text, |item| Some((name(&item.bare_item)?, amount(item.params.get("r")?)?)));
    named.map(Combined::Named).or_else(|| {
        let members = Parser::new(text).parse::<Dictionary>().ok()?;
        let member = |name: &str| members.get(name).map(|entry| amount(&item(entry)?.bare_item));
        Some(Combined::Shown(
            member("limit")??,
            member("remaining").map_or(Some(None), |left| left.map(Some))?,
        ))
    })
}

impl Reader<'_> {
    /// `None` if the field is absent, or malformed, which is noted.
    fn parsed<T>(
        &mut self,
        field: &'static str,
        meaning: Meaning,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let mut lines = Vec::from_iter(
            self.headers.get_all(field).iter().map(|it| String::from_utf8_lossy(it.as_bytes())),
        );
        // Two layers may each add the same line.
        lines.dedup();
        let text = (!lines.is_empty()).then(|| lines.join(", "))?;
        let value = parse(text.trim());
        self.said.fields.push((field, text));
        self.said.defects.extend(value.is_none().then_some(Defect::Malformed { field, meaning, expected }));
        value
    }

    fn is_the_limit(&self, quota: u64) -> bool {
        quota == self.settings.limit || quota == self.settings.bucket_size()
    }

    /// A window is given in whole seconds, rounded either way.
    fn has_the_window(&self, policy: &Policy) -> bool {
        let is_near = |seconds: u64| seconds.saturating_mul(1_000).abs_diff(self.settings.window_ms) < 1_000;
        policy.counts_requests && policy.window_s.is_none_or(is_near)
    }

    /// The policies that are the limit being checked, or failing that have its rate.
    fn matching(&self, policies: &[Policy]) -> Vec<Policy> {
        let (limit, window_ms) = (u128::from(self.settings.limit), u128::from(self.settings.window_ms));
        let is_exact = |it: &&Policy| self.has_the_window(it) && self.is_the_limit(it.quota);
        let has_the_rate = |it: &&Policy| {
            let off_ms =
                |seconds| (u128::from(it.quota) * window_ms / limit).abs_diff(u128::from(seconds) * 1_000);
            let slack_ms = if it.quota == self.settings.bucket_size() { 999 } else { 0 };
            it.counts_requests && it.window_s.is_some_and(|seconds| off_ms(seconds) <= slack_ms)
        };
        let exact = Vec::from_iter(policies.iter().filter(is_exact).cloned());
        if exact.is_empty() { policies.iter().filter(has_the_rate).cloned().collect() } else { exact }
    }

    /// A policy for this window with another quota is wrong, unless the right one is there too.
    fn check_policies(&mut self, field: &'static str, policies: &[Policy]) {
        if policies.is_empty() || !self.matching(policies).is_empty() {
            return;
        }
        match policies
            .iter()
            .find(|it| self.has_the_window(it) && (it.window_s.is_some() || policies.len() == 1))
        {
            Some(rival) => self.said.defects.push(Defect::OtherLimit { field, said: rival.quota }),
            None => self.said.has_only_other_policies = true,
        }
    }

    fn note_remaining(&mut self, remaining: Option<u64>) {
        self.said.remaining = self.said.remaining.max(remaining);
    }

    fn read_combined(&mut self, policies: &[Policy]) {
        let expected = "like `\"api\";r=12;t=17` or `limit=40, remaining=12, reset=17`";
        match self.parsed(COMBINED, Meaning::Remaining, expected, combined) {
            Some(Combined::Shown(limit, remaining)) => {
                self.read_shown(COMBINED, Some(limit), remaining, policies)
            }
            Some(Combined::Named(items)) => {
                let (ours, is_alone) = (self.matching(policies), policies.is_empty() && items.len() == 1);
                let is_ours =
                    |name: &String| is_alone || ours.iter().any(|it| it.name.as_ref() == Some(name));
                self.note_remaining(
                    items.iter().filter(|(name, _)| is_ours(name)).map(|&(_, left)| left).min(),
                );
            }
            None => {}
        }
    }

    fn read_separate(&mut self, [limit, remaining]: [&'static str; 2], policies: &[Policy]) {
        let is_loose = limit.starts_with("X-");
        let quotas = |text: &str| {
            let quotas = each(text, |item| policy(&loosely(item, is_loose)).filter(|it| it.name.is_none()));
            quotas.filter(|quotas| !quotas.is_empty())
        };
        let least =
            |text: &str| each(text, |item| amount(&loosely(item, is_loose).bare_item))?.into_iter().min();
        let quotas = self.parsed(limit, Meaning::Limit, AN_AMOUNT, quotas).unwrap_or_default();
        let left = self.parsed(remaining, Meaning::Remaining, AN_AMOUNT, least);
        // Up to draft 3, the policies follow the limit in its own field.
        let is_a_list = quotas.len() > 1 && quotas.iter().all(|it| it.window_s.is_none());
        let listed = Vec::from_iter(quotas.iter().filter(|it| is_a_list || it.window_s.is_some()).cloned());
        self.check_policies(limit, &listed);
        self.read_shown(limit, quotas.first().map(|first| first.quota), left, &[policies, &listed].concat());
    }

    /// Of several policies, these forms show the one that is nearest to running out.
    fn read_shown(
        &mut self,
        field: &'static str,
        limit: Option<u64>,
        left: Option<u64>,
        policies: &[Policy],
    ) {
        let ours = self.matching(policies);
        let is_among = |policies: &[Policy]| policies.iter().any(|it| Some(it.quota) == limit);
        match limit {
            _ if is_among(&ours) => self.note_remaining(left),
            _ if is_among(policies) => {}
            Some(said) if !self.is_the_limit(said) => {
                self.said.defects.push(Defect::OtherLimit { field, said })
            }
            None if ours.len() < policies.len() => {}
            _ => self.note_remaining(left),
        }
    }
}

#[cfg(test)]
mod tests;

//! Reading a profile from JSON, and refusing one that makes no sense.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Backend, SubjectInfo};
use crate::profile::{Named, Wire};
use crate::scenario::{END_OF_TIME_MS, MAX_AMOUNT, MAX_WINDOW_MS};
use crate::text::{excerpt, unknown};
use crate::{Ability, Algorithm, Anchor, Boundary, Charges, PolicyCharges, Profile};

/// A day. A longer slack would excuse nearly any answer.
const LONGEST_SLACK_MS: u64 = 86_400_000;

impl Named for Backend {
    const NAMES: &[(&str, Self)] =
        &[("dynamodb", Self::DynamoDb), ("redis", Self::Redis), ("tcp", Self::Tcp)];
}

impl SubjectInfo {
    pub(crate) fn fields() -> impl Iterator<Item = &'static str> {
        Profile::FIELDS.iter().copied().chain(["backend", "server"])
    }

    /// Each way in which it says that it differs from the contract, as an adapter would write it.
    pub(crate) fn declared(&self) -> Vec<(&'static str, Value)> {
        let mut declared = Vec::from_iter(self.backend.map(|backend| ("backend", backend.to_json())));
        declared.extend(self.server.as_deref().map(|server| ("server", server.into())));
        declared.extend(self.profile.other_prefixes(&[]).differences());
        declared.retain(|(name, _)| self.pinned.is_none() || !Self::PINNED_FIELDS.contains(name));
        let prefixes = &self.other_prefixes[..];
        declared.extend((!prefixes.is_empty()).then(|| ("other_prefixes", prefixes.into())));
        declared
    }

    /// Sets these fields of its profile, with a warning for each that there is not.
    pub(crate) fn declare(&mut self, fields: &Map<String, Value>) -> Result<(), String> {
        for (name, value) in fields {
            if !value.is_null() && Self::fields().all(|known| known != name) {
                self.warnings.push(unknown(name, "a profile field", Self::fields()));
            }
            self.declare_one(name, value).map_err(|expected| {
                format!(
                    "the profile's `{name}` is {}, and must be {expected}",
                    excerpt(&value.to_string(), 80)
                )
            })?;
        }
        Ok(())
    }

    /// The same over what the subject declares. With another algorithm, the old one's variant goes too.
    pub(crate) fn redeclare(&mut self, fields: &Map<String, Value>) -> Result<(), String> {
        let algorithm = fields.get("algorithm").and_then(|name| Algorithm::from_json(name).ok());
        if algorithm.is_some_and(|algorithm| algorithm != self.profile.algorithm) {
            self.profile = self.profile.with_design(Profile::new());
        }
        self.declare(fields)
    }

    fn declare_one(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match name {
            "backend" => self.backend = (!value.is_null()).then(|| Wire::from_json(value)).transpose()?,
            "server" => {
                self.server =
                    Option::deserialize(value).map_err(|_| "a string, such as \"127.0.0.1:5432\"")?;
            }
            "other_prefixes" => {
                let prefixes =
                    Option::deserialize(value).map_err(|_| "a list of strings, such as [\"stats\"]")?;
                self.other_prefixes = prefixes.unwrap_or_default();
            }
            "expiry_max_windows" if !value.is_null() => {
                let windows =
                    value.as_f64().filter(|windows| *windows >= 0.0).ok_or("a number, 0 or more")?;
                self.profile.expiry_max_windows = windows.ceil() as u64;
            }
            _ => self.profile.set(name, value)?,
        }
        Ok(())
    }

    /// Says why no run could earn a pass under this profile, if none could.
    pub(crate) fn validate(&self) -> Result<(), String> {
        self.validate_design()?;
        self.validate_ranges()?;
        let profile = &self.profile;
        Err(if profile.capacity == Some(0) {
            "a `capacity` of 0 would excuse any count; leave it out if the store holds any number of keys"
        } else if profile.ceiling == Some(0) {
            "a `ceiling` of 0 would excuse any error; leave it out if the store holds any number of keys"
        } else if profile.key_max_bytes == Some(0) {
            "a `key_max_bytes` of 0 would excuse any error; leave it out if keys may be of any length"
        } else if self.other_prefixes.iter().any(String::is_empty) {
            "an empty prefix in `other_prefixes` would excuse every entry"
        } else if profile.reply_timeout_ms == Some(0) {
            "`reply_timeout_ms` must be above 0; leave it out if the client waits for ever"
        } else if profile.cluster && self.backend != Some(Backend::Redis) {
            "`cluster` needs the Redis backend"
        } else if self.server.is_some() && !self.has_opaque_backend() {
            "`server` needs the `backend` \"tcp\""
        } else if profile.flood_aware && self.has_opaque_backend() {
            "`flood_aware` is about DynamoDB's throttles, which the TCP backend cannot make or see"
        } else if profile.flood_aware
            && !(self.has_plain_windows() && profile.policy_charges == PolicyCharges::InOrder)
        {
            "`flood_aware` takes only fixed windows with no block, and `policy_charges` \"in-order\""
        } else {
            return Ok(());
        }
        .into())
    }

    fn validate_design(&self) -> Result<(), String> {
        let Profile { algorithm, anchor, boundary, refill, starts, .. } = self.profile;
        let (is_fixed, is_bucket) = (self.profile.is_fixed_window(), algorithm == Algorithm::TokenBucket);
        let (bucket, fixed) = ("\"token-bucket\"", "\"fixed-window\"");
        let misfits = [
            (refill.is_some() && !is_bucket, "`refill`", bucket),
            (starts.is_some() && !is_bucket, "`starts`", bucket),
            (anchor == Anchor::PerKey && !is_fixed, "`anchor` \"per-key\"", fixed),
            (
                anchor == Anchor::FirstHit && !is_fixed && algorithm != Algorithm::SlidingCounter,
                "`anchor`",
                "\"fixed-window\" or \"sliding-counter\"",
            ),
            (boundary != Boundary::New && !is_fixed, "`boundary`", fixed),
        ];
        if let Some((_, field, takers)) = misfits.into_iter().find(|&(is_misfit, ..)| is_misfit) {
            return Err(format!(
                "the profile's {field} is only for the `algorithm` {takers}, and its algorithm is {:?}",
                algorithm.name()
            ));
        }
        if is_bucket && self.profile.charges == Some(Charges::All) {
            return Err(
                "the profile's `charges` is \"all\", and for a token bucket it must be \"admitted\"".into()
            );
        }
        Ok(())
    }

    fn validate_ranges(&self) -> Result<(), String> {
        let profile = &self.profile;
        let least_size = if self.can(Ability::BucketSize) { 1 } else { profile.limit_min };
        let ranges = [
            ("limit_min", profile.limit_min, 1, MAX_AMOUNT),
            ("limit_max", profile.limit_max, profile.limit_min, u64::MAX),
            ("bucket_size_max", profile.bucket_size_max, least_size, u64::MAX),
            ("fill_max_ms", profile.fill_max_ms.unwrap_or(1), 1, u64::MAX),
            ("time_min_ms", profile.time_min_ms, 0, END_OF_TIME_MS - 3 * MAX_WINDOW_MS),
            ("time_max_ms", profile.time_max_ms, profile.time_min_ms, u64::MAX),
            ("clock_slack_ms", profile.clock_slack_in_force(), 0, LONGEST_SLACK_MS),
            ("retry_slack_ms", profile.retry_slack_ms, 0, LONGEST_SLACK_MS),
        ];
        for (field, value, low, high) in ranges {
            let takes =
                if high == u64::MAX { format!("{low} or more") } else { format!("from {low} to {high}") };
            if !(low..=high).contains(&value) {
                return Err(format!("the profile's `{field}` is {value}, and must be {takes}"));
            }
        }
        if !self.can(Ability::Policy) && profile.nearest_window(1).is_none() {
            let fields = "`window_min_ms`, `window_max_ms` and `window_step_ms`";
            return Err(format!("its profile allows no window length: see {fields}"));
        }
        self.ordinary_scenario()
            .fits(self)
            .map_err(|why| format!("its profile allows no settings: even at its least, {why}"))
    }
}

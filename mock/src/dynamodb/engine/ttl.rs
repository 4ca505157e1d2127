//! A table's TTL setting, and when DynamoDB lets it change.

use dynoxide::actions::update_time_to_live::TimeToLiveSpecification;
use dynoxide::{DynoxideError, Result};

use crate::Moment;

const SETTLING_MS: u64 = 3_600_000;

#[derive(Default)]
pub(super) struct Ttl {
    attribute: Option<String>,
    changed: Changed,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Changed {
    #[default]
    Never,
    AtMs(u64),
    /// Whoever sets a table up after each restart cannot know this, and so may repeat the change once.
    BeforeRestart,
}

impl Ttl {
    pub(super) fn attribute(&self) -> Option<&str> {
        self.attribute.as_deref()
    }

    pub(super) fn check(&self, wanted: &TimeToLiveSpecification, now: Moment) -> Result<()> {
        let refusal = match (self.attribute(), self.changed) {
            (Some(current), _) if current != wanted.attribute_name => {
                format!(
                    "TimeToLive is active on a different AttributeName: current AttributeName is {current}"
                )
            }
            (_, Changed::BeforeRestart) => return Ok(()),
            (Some(_), _) if wanted.enabled => "TimeToLive is already enabled".into(),
            (None, _) if !wanted.enabled => "TimeToLive is already disabled".into(),
            (_, Changed::AtMs(at_ms)) if now.elapsed_ms.saturating_sub(at_ms) < SETTLING_MS => {
                "Time to live has been modified multiple times within a fixed interval".into()
            }
            _ => return Ok(()),
        };
        Err(DynoxideError::ValidationException(refusal))
    }

    pub(super) fn set(&mut self, wanted: TimeToLiveSpecification, now: Moment) {
        self.attribute = wanted.enabled.then_some(wanted.attribute_name);
        self.changed = Changed::AtMs(now.elapsed_ms);
    }

    pub(super) fn restart(&mut self) {
        if self.changed != Changed::Never {
            self.changed = Changed::BeforeRestart;
        }
    }
}

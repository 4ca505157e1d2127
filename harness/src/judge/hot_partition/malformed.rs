//! A `hardened` limiter that writes to an item whose count is malformed reports an error that may have counted.

use crate::judge::evidence::heard;
use crate::judge::{Evidence, Problem, Ruling};
use crate::reply::Outcome;

pub(in crate::judge) fn check(evidence: &Evidence<'_>) -> Ruling {
    let mut looked = false;
    for (index, record) in evidence.records.iter().enumerate().take_while(|_| evidence.profile.hardened) {
        if evidence.writes(index).any(|write| write.met_malformed && heard(write).is_some())
            && evidence.knows_requests(index)
        {
            if let Outcome::Answered(_) | Outcome::Failed { may_have_applied: false, .. } = record.outcome {
                return Ruling::Broken(index, Problem::MalformedUnreported);
            }
            looked = true;
        }
    }
    Ruling::held_if(looked, "no call met a malformed item")
}

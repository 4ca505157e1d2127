//! What `identify` prints.

use std::fmt;

use serde_json::Value;

use super::page::Page;
use super::wrap::wrap;
use super::{BAD, BOLD, FAINT, FAULT, GOOD, LABEL_WIDTH, WIDTH, write_case, write_doubts};
use crate::Algorithm;
use crate::report::view::{FailureView, SubjectView};
use crate::report::{Identification, Verdict};
use crate::text::visible;

impl Identification {
    /// The terminal report, coloured with ANSI escapes.
    pub fn to_ansi(&self) -> String {
        Page::render(true, |page| write(page, self))
    }
}

impl fmt::Display for Identification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Page::render(false, |page| write(page, self)))
    }
}

fn write(page: &mut Page, found: &Identification) {
    let view = SubjectView::new(&found.report);
    let (style, word) = match found.verdict() {
        Verdict::Pass => (GOOD, "FITS"),
        Verdict::Fail => (BAD, "NOTHING FITS"),
        Verdict::Inconclusive => (FAULT.bold(), "INCONCLUSIVE"),
    };
    page.styled(style, word).plain("  ").styled(BOLD, &view.name).plain("  ").plain(&view.effort).end_line();
    write_doubts(page, &view);
    let say = |page: &mut Page, label: &str, text: &str| {
        page.hanging(FAINT, &format!("  {label}"), LABEL_WIDTH, &wrap(text, WIDTH - LABEL_WIDTH));
    };
    if let Some(fit) = &found.fit {
        let caveat = if fit.profile.algorithm == Algorithm::Any {
            ": it fits only `any`, under which up to twice the limit would go unnoticed"
        } else {
            ""
        };
        say(page, "it is", &(fit.profile.design_in_words() + caveat));
        // These are for pasting, so they are never wrapped.
        page.hanging(
            FAINT,
            "  profile",
            LABEL_WIDTH,
            &[visible(&Value::from(fit.fields.clone()).to_string())],
        );
        page.hanging(FAINT, "  in Rust", LABEL_WIDTH, fit.rust.as_slice());
        match fit.nearest {
            Some(nearest) => {
                say(page, "nearest", &format!("{}, but for this case", nearest.design_in_words()))
            }
            None => say(page, "next", "check it under this profile, since only its answers were judged"),
        }
    }
    if let Some(failure) = found.difference() {
        if found.verdict() == Verdict::Fail {
            say(page, "why", "it fails even as `any`, the loosest twin, in this case");
        }
        page.end_line();
        write_case(page, &FailureView::new(failure));
    }
}

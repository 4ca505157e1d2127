//! `list`.

use std::fmt::Write;

use ratetwin::Rule;
use ratetwin_subjects::{BuiltIn, Kind};

type Section = (&'static str, fn(Kind) -> bool);

const SECTIONS: &[Section] = &[
    ("Production subjects, checked when none is named", |kind| kind == Kind::Production),
    ("Production subjects, checked when named", |kind| kind == Kind::OnRequest),
    ("Correct stores of other designs", |kind| kind == Kind::Correct),
    ("The zoo: one planted fault each", |kind| matches!(kind, Kind::Broken { .. })),
];

pub(crate) fn subjects_and_rules() -> String {
    let width = BuiltIn::all().map(|built_in| built_in.name().len()).max().unwrap_or(0);
    let mut text = String::new();
    for (title, holds) in SECTIONS {
        let _ = writeln!(text, "{title}:");
        for built_in in BuiltIn::all().filter(|built_in| holds(built_in.kind())) {
            let needs = if built_in.needs_redis() { " (needs redis-server)" } else { "" };
            let _ = writeln!(text, "  {:width$}  {}{needs}", built_in.name(), built_in.about());
        }
        text.push('\n');
    }
    text.push_str("Rules:\n");
    for rule in Rule::ALL {
        let _ = writeln!(text, "  {rule:width$}  {}", rule.statement());
    }
    text
}

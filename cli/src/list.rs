//! `list`.

use ratetwin::Rule;
use ratetwin_subjects::{BuiltIn, Kind};

const WIDTH: usize = 110;

/// A title, and the names under it with what is said of each.
type Section = (String, Vec<(String, String)>);

pub(crate) fn subjects_and_rules() -> String {
    let mut sections = vec![
        subjects("Production subjects, checked when none is named".into(), |kind| kind == Kind::Production),
        subjects("Production subjects, checked when named".into(), |kind| kind == Kind::OnRequest),
        subjects("Correct stores of other designs".into(), |kind| kind == Kind::Correct),
    ];
    sections.extend(Rule::ALL.iter().map(|&broken| {
        let title = format!("The zoo: planted faults that break \"{broken}\"");
        subjects(title, |kind| matches!(kind, Kind::Broken { rule, .. } if rule == broken))
    }));
    let rules = Rule::ALL.iter().map(|rule| (rule.name().into(), rule.statement().into()));
    sections.push(("Rules".into(), rules.collect()));
    sections.retain(|(_, entries)| !entries.is_empty());

    let names = sections.iter().flat_map(|(_, entries)| entries).map(|(name, _)| name.len());
    let name_width = names.max().unwrap_or(0);
    let section = |(title, entries): &Section| {
        let entries: String = entries.iter().map(|(name, about)| entry(name, about, name_width)).collect();
        format!("{title}:\n{entries}")
    };
    sections.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn subjects(title: String, belongs: impl Fn(Kind) -> bool) -> Section {
    let entry = |built_in: BuiltIn| {
        let needs = if built_in.needs_redis() { " (needs redis-server)" } else { "" };
        (built_in.name().into(), format!("{}{needs}", built_in.about()))
    };
    (title, BuiltIn::all().filter(|built_in| belongs(built_in.kind())).map(entry).collect())
}

/// A name, and beside it as many lines as `about` takes.
fn entry(name: &str, about: &str, name_width: usize) -> String {
    let mut text = String::new();
    let mut line = format!("  {name:name_width$} ");
    for word in about.split(' ') {
        if line.len() + 1 + word.len() > WIDTH {
            text += &(std::mem::replace(&mut line, " ".repeat(name_width + 3)) + "\n");
        }
        line += &format!(" {word}");
    }
    text + &line + "\n"
}

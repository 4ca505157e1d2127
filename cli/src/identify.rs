//! `identify`.

use ratetwin::{Campaign, Identification, Verdict};

use crate::arguments::Identify;
use crate::check::{campaign, subjects};
use crate::output::Output;

pub(crate) fn identify(arguments: Identify) -> Result<Verdict, String> {
    let subject = subjects(arguments.subject.as_slice(), &arguments.search)?.swap_remove(0);
    let mut output = Output::new([("--json", &arguments.json, Identification::to_json)], None)?;
    let (campaign, _) = campaign(&arguments.search, &output)?;
    let campaign = arguments.cases.into_iter().fold(campaign, Campaign::cases);
    let found = arguments.largest_case.into_iter().fold(campaign, Campaign::largest_case).identify(subject);
    output.print(&found.to_ansi());
    output.write_files(&found).map(|()| found.verdict())
}

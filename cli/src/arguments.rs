//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, CommandFactory, Parser, Subcommand};
use ratetwin::{Rule, Shard};
use ratetwin_subjects::BuiltIn;

use crate::service::ServiceOptions;

const EXAMPLES: &str = "\
Examples:
  ratetwin check                          check the production limiters
  ratetwin check zoo:late-boundary        see a failure
  ratetwin check -- python3 adapter.py    check a store in any language
  ratetwin check --url 'http://127.0.0.1:{port}/' --limit 5 --window 1m -- node server.js
                                          check a service, with no adapter
  ratetwin identify -- node adapter.js    learn which algorithm a store has
  ratetwin replay ratetwin-failures       run saved scenarios again
  ratetwin mock --faults faults.json      serve DynamoDB with faults

Exit status: 0 pass, 1 fail, 2 inconclusive or bad usage.";

const CHECK_EXAMPLES: &str = "\
Examples:
  ratetwin check dynamodb-limiter --time 10m --jobs
  ratetwin check --seed 7 --cases 100000 --shard 2/4 --junit report.xml
  ratetwin check zoo:dynamodb-sdk-retries --html report.html
  ratetwin check --keep-going --save failures -- node adapter.mjs
  ratetwin check --url 'http://127.0.0.1:{port}/login' --limit 5 --window 1m -- node server.js
  ratetwin check --url http://127.0.0.1:3000/api --limit 10 --window 2s --key header:X-Api-Key";

const IDENTIFY_EXAMPLES: &str = "\
Examples:
  ratetwin identify -- python3 adapter.py
  ratetwin identify --profile '{\"clock_slack_ms\":1000}' --json profile.json -- node adapter.js

Exit status: 0 a profile fits, 1 none does, 2 inconclusive or bad usage.";

const REPLAY_EXAMPLES: &str = "\
Examples:
  ratetwin replay corpus
  ratetwin replay failures/one.json --subject zoo:late-boundary
  ratetwin replay failures -- python3 adapter.py";

const MOCK_EXAMPLES: &str = "\
Examples:
  ratetwin mock
  ratetwin mock --port 8000 --faults faults.json";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  ratetwin completions bash > ~/.local/share/bash-completion/completions/ratetwin
  ratetwin completions fish > ~/.config/fish/completions/ratetwin.fish";

/// Finds the bugs in a rate limiter before traffic does.
#[derive(Parser)]
#[command(name = "ratetwin", version, after_help = EXAMPLES, max_term_width = 100)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check subjects against the twin on generated cases
    #[command(after_help = CHECK_EXAMPLES)]
    Check(Check),
    /// Find the narrowest profile that a subject fits
    #[command(after_help = IDENTIFY_EXAMPLES)]
    Identify(Identify),
    /// Run saved scenarios or fuzzer inputs again
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay(Replay),
    /// Serve the DynamoDB mock on loopback, and print its URL
    #[command(after_help = MOCK_EXAMPLES)]
    Mock(Mock),
    /// List the built-in subjects and the rules
    List,
    /// Print the JSON Schema of scenario files
    Schema,
    /// Print a completion script for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Check {
    /// Built-in subjects (see `list`); with none, every production one that needs no server
    #[arg(value_name = "SUBJECT", conflicts_with_all = ["command", "url"])]
    pub(crate) subjects: Vec<String>,
    /// How many cases each subject gets [default: by kind of subject, and fewer for a slow one]
    #[arg(long, value_name = "N")]
    pub(crate) cases: Option<u64>,
    /// How long to search on each subject, such as 30s or 10m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) time: Option<Duration>,
    /// Cap floods and runs at so many calls, for a slow store
    #[arg(long, value_name = "N")]
    pub(crate) largest_case: Option<u32>,
    /// Run only this machine's share of the cases, from 1/N to N/N
    #[arg(long, value_name = "I/N")]
    pub(crate) shard: Option<Shard>,
    /// Try every interleaving of three calls from two clients, with up to two faults
    #[arg(long, conflicts_with_all = ["cases", "url"])]
    pub(crate) exhaustive: bool,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// Scenario files, libFuzzer artifacts, or folders of them
    #[arg(value_name = "PATH", required = true)]
    pub(crate) paths: Vec<PathBuf>,
    /// A built-in subject [default: every production one that fits]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["command", "url"])]
    pub(crate) subject: Vec<String>,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
pub(crate) struct Identify {
    /// A built-in subject (see `list`)
    #[arg(value_name = "SUBJECT", conflicts_with_all = ["command", "url"])]
    #[arg(required_unless_present_any = ["command", "url"])]
    pub(crate) subject: Option<String>,
    /// How many cases a design must pass [default: as for `check`]
    #[arg(long, value_name = "N")]
    pub(crate) cases: Option<u64>,
    /// Cap floods and runs at so many calls, for a slow store
    #[arg(long, value_name = "N")]
    pub(crate) largest_case: Option<u32>,
    /// Write the profile as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) search: Search,
}

/// What every command that runs a subject takes.
#[derive(Args)]
pub(crate) struct Search {
    /// The same seed gives the same cases [default: random, and printed]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// How many threads; without a number, or with 0, one for each core
    #[arg(long, value_name = "N", num_args = 0..=1, default_value_t = 1, default_missing_value = "0")]
    #[arg(value_parser = clap::value_parser!(u16).range(..=1024))]
    pub(crate) jobs: u16,
    /// How long one call may take before it is a hang
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub(crate) timeout: Duration,
    /// Leave out a rule whose failure is known; may be repeated
    #[arg(long, value_name = "RULE")]
    pub(crate) ignore: Vec<Rule>,
    /// Override fields of the subject's profile for this run, such as '{"algorithm":"gcra"}'; may be repeated
    #[arg(long, value_name = "JSON")]
    pub(crate) profile: Vec<String>,
    #[command(flatten)]
    pub(crate) service: ServiceOptions,
    /// An adapter for a store in any language, or with --url the command that starts the service
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Common {
    #[command(flatten)]
    pub(crate) search: Search,
    /// Spend the whole budget, and report each distinct fault once
    #[arg(long)]
    pub(crate) keep_going: bool,
    /// Pass over the known fault that a saved scenario shows, or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(crate) waive: Vec<PathBuf>,
    /// Also print how often each situation came up, and why each check was skipped
    #[arg(long, short, help_heading = "Reports")]
    pub(crate) verbose: bool,
    /// Save shrunk scenarios here, after replaying those already here [default: save in
    /// ratetwin-failures, and replay nothing]
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    pub(crate) save: Option<PathBuf>,
    /// Write a JSON report; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub(crate) json: Option<PathBuf>,
    /// Write a JUnit XML report; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub(crate) junit: Option<PathBuf>,
    /// Write a page with a timeline of each failure; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Mock {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) port: u16,
    /// A JSON file of tables, settings and faults
    #[arg(long, value_name = "FILE")]
    pub(crate) faults: Option<PathBuf>,
}

/// The command as shells should complete it. Parsing takes any subject or rule, to say more of a wrong one.
pub(crate) fn with_known_values() -> clap::Command {
    let subjects = || PossibleValuesParser::new(BuiltIn::all().map(|built_in| built_in.name()));
    let rules = || {
        // clap keeps names for the life of the program, which ends once the script is printed.
        PossibleValuesParser::new(Rule::ALL.iter().map(|rule| &*rule.name().replace(' ', "-").leak()))
    };
    let offer = |command: clap::Command| {
        command.mut_args(|argument| match argument.get_id().as_str() {
            "subjects" | "subject" => argument.value_parser(subjects()),
            "ignore" => argument.value_parser(rules()),
            _ => argument,
        })
    };
    Arguments::command().mut_subcommands(offer)
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("expected a time above zero with its unit, such as 500ms, 30s or 10m".into()),
    }
}

//! The `ratetwin` command.

mod arguments;
mod check;
mod identify;
mod list;
mod mock;
mod output;
mod progress;
mod service;

use std::io::Write;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use ratetwin::Verdict;

/// Bad usage and our own crashes exit as inconclusive, so that CI never reads them as a verdict.
const INCONCLUSIVE: u8 = 2;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    match std::panic::catch_unwind(|| run(command)) {
        Ok(Ok(Verdict::Pass)) => ExitCode::SUCCESS,
        Ok(Ok(Verdict::Fail)) => ExitCode::FAILURE,
        Ok(Ok(Verdict::Inconclusive)) | Err(_) => ExitCode::from(INCONCLUSIVE),
        Ok(Err(cause)) => {
            let _ = writeln!(anstream::stderr(), "error: {cause}");
            ExitCode::from(INCONCLUSIVE)
        }
    }
}

fn run(command: Command) -> Result<Verdict, String> {
    let text = match command {
        Command::Check(arguments) => return check::check(arguments),
        Command::Replay(arguments) => return check::replay(arguments),
        Command::Identify(arguments) => return identify::identify(arguments),
        Command::Mock(arguments) => return mock::serve(&arguments).map(|()| Verdict::Pass),
        Command::List => list::subjects_and_rules().into_bytes(),
        Command::Schema => ratetwin::Scenario::json_schema().into_bytes(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut arguments::with_known_values(), "ratetwin", &mut script);
            script
        }
    };
    output::to_stdout(&text).map(|()| Verdict::Pass)
}

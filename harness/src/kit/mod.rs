//! The conformance kit: named tests for a store, from one description of it.

mod folders;
mod once;

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use folders::Folders;
pub(crate) use folders::fuzzers_folder;

use crate::{Campaign, Error, Focus, Saved, Subject, SubjectReport, Verdict};

/// The test with no focus, which also replays the scenarios that belong to no test.
const EVERYTHING: &str = "everything";

/// Makes a module of tests that check a subject.
///
/// ```
/// use ratetwin::Subject;
/// use ratetwin_limiter::{MemoryStore, Store};
///
/// ratetwin::conformance!(
///     memory_store,
///     Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
///         .hit(|store, call| store.hit(call.key(), call.now()))
///         .size(|store| store.size())
/// );
/// # fn main() {}
/// ```
///
/// The tests are `clocks`, `keys`, `everything`, and one for each ability. Every one of them checks the
/// subject. The test of an ability that it does not offer tries more keys in its place, and says so on
/// standard error.
///
/// A third argument is the [`Campaign`] to start from. `RATETWIN_SEED`, `RATETWIN_CASES` and
/// `RATETWIN_KEEP_GOING=true` override it.
///
/// The first test to meet a fault shows it, saves it under `ratetwin-failures` beside the crate's
/// `Cargo.toml`, and replays it in later runs. Any other that meets it fails with one line.
/// `everything` replays what [`fuzz`](crate::fuzz) saved for a subject of the same name. A scenario that is
/// moved to `ratetwin-failures/waived` is a known fault, which the tests pass over.
#[macro_export]
macro_rules! conformance {
    ($name:ident, $subject:expr $(, $campaign:expr)? $(,)?) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            #[allow(dead_code)]
            fn ratetwin_check(test: &str, focus: ::std::option::Option<$crate::Focus>) {
                let campaign = [$($campaign,)? $crate::Campaign::new()];
                let place = [env!("CARGO_MANIFEST_DIR"), module_path!(), test];
                $crate::__run_conformance_test(::std::convert::Into::into($subject), &campaign[0], focus, place);
            }

            $crate::__conformance!(clocks = Some($crate::Focus::Clocks));
            $crate::__conformance!(keys = Some($crate::Focus::Keys));
            $crate::__conformance!(everything = None);
            $crate::__conformance!(
                size Size, peek Peek, refund Refund, forget Forget, reset Reset, cost Cost, burst Burst, clients Clients
            );
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __conformance {
    ($test:ident = $focus:expr) => {
        #[test]
        fn $test() {
            ratetwin_check(stringify!($test), $focus);
        }
    };
    ($($test:ident $ability:ident),*) => {
        $($crate::__conformance!($test = Some($crate::Focus::Ability($crate::Ability::$ability)));)*
    };
}

fn with_variable<T: FromStr>(
    campaign: Campaign,
    name: &str,
    expected: &str,
    set: fn(Campaign, T) -> Campaign,
) -> Campaign {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return campaign };
    let parsed = value.to_str().and_then(|value| value.parse().ok());
    set(campaign, parsed.unwrap_or_else(|| panic!("{name} is {value:?}, and must be {expected}")))
}

/// One of the tests that [`conformance!`] makes.
struct Test<'a> {
    /// The module's path as test runners show it, which leaves out the crate.
    module: &'a str,
    name: &'a str,
    subject: Subject,
    /// It saves nothing by itself.
    campaign: Campaign,
    folders: Folders,
}

/// The body of each test that [`conformance!`] makes.
#[doc(hidden)]
#[track_caller]
pub fn run_conformance_test(
    subject: Subject,
    campaign: &Campaign,
    focus: Option<Focus>,
    [crate_dir, module_path, name]: [&str; 3],
) {
    let mut campaign = with_variable(campaign.clone(), "RATETWIN_SEED", "a whole number", Campaign::seed);
    campaign = with_variable(campaign, "RATETWIN_CASES", "a whole number", Campaign::cases);
    campaign = with_variable(campaign, "RATETWIN_KEEP_GOING", "true or false", Campaign::keep_going);
    let module = module_path.split_once("::").map_or(module_path, |(_, rest)| rest);

    // An adapter tells its name and its abilities only once it runs. The campaign reports one that does not.
    let info = subject.connect()(&crate::run::Timeouts::default()).ok().map(|session| session.info().clone());
    let subject_name = info.as_ref().map_or(subject.name(), |info| &info.name);
    let folders = Folders::new(Path::new(crate_dir), module_path, subject_name, campaign.save_in.take());
    let seed = campaign.seed;
    let (focus, search_seed) = match focus {
        // A test cannot be ignored once it runs, and no macro can know what a subject offers.
        Some(Focus::Ability(ability)) if info.is_some_and(|info| !info.can(ability)) => {
            // Written past the test harness's capture, so that it is seen.
            let note =
                format!("{module}::{name}: `{}` is not offered, so this tries more keys\n", ability.name());
            let _ = std::io::stderr().write_all(note.as_bytes());
            (Some(Focus::Keys), crate::mix(seed).wrapping_add(ability as u64))
        }
        _ => (focus, seed),
    };

    let mut test = Test { module, name, subject, campaign, folders };
    let (mut report, pointers) = match test.run(focus, search_seed) {
        Ok(found) => found,
        Err(error) => panic!("{error}"),
    };
    report.seed = seed;
    if report.verdict() == Verdict::Pass {
        assert!(pointers.is_empty(), "{}", pointers.trim_end());
        return println!("{report}");
    }
    panic!("\n{report}\n{pointers}The same cases again: RATETWIN_SEED={seed} {}\n", test.command(name));
}

impl Test<'_> {
    /// The report, and a line for each failure that is left out of it because another test shows it.
    fn run(&mut self, focus: Option<Focus>, seed: u64) -> Result<(SubjectReport, String), Error> {
        self.campaign = self.folders.waivers()?.into_iter().fold(self.campaign.clone(), Campaign::waive);
        let mut campaign = focus.into_iter().fold(self.campaign.clone().seed(seed), Campaign::focus);
        campaign = self.folders.replayed_by(self.name).into_iter().fold(campaign, Campaign::replay_first);
        let mut report = campaign.check(&self.subject);
        if self.name == EVERYTHING {
            self.replay(&self.folders.of_no_test()?, &mut report);
        }
        let pointers = once::share_out(self, &mut report)?;
        Ok((report, pointers))
    }

    /// Replays more scenarios, and adds what they show to the report.
    fn replay(&self, saved: &[Saved], report: &mut SubjectReport) {
        if saved.is_empty() {
            return;
        }
        let replayed = self.campaign.replay(&self.subject, saved);
        // The search has checked something, even if none of these fits.
        if replayed.unfit.len() < saved.len() {
            report.problems.extend(replayed.problems);
        }
        report.cases += replayed.cases;
        report.replayed += replayed.cases;
        report.calls += replayed.calls;
        report.unfit.extend(replayed.unfit);
        report.failures.extend(replayed.failures);
    }

    fn command(&self, test: &str) -> String {
        format!("cargo test {}::{test}", self.module)
    }
}

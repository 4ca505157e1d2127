//! The conformance kit: named tests for a store, from one description of it.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use crate::{Campaign, Focus, Subject, Verdict};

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
/// The tests are `clocks`, `keys`, `everything`, and one for each ability. When the subject is written
/// out as above, the test of an ability that it does not offer is ignored, with the reason. When it is
/// any other expression, that test says on standard error that it was skipped.
///
/// A third argument is the [`Campaign`] to start from. `RATETWIN_SEED`, `RATETWIN_CASES` and
/// `RATETWIN_KEEP_GOING=true` override it. Failures are saved under `ratetwin-failures` beside the
/// crate's `Cargo.toml`, and each test replays its own first.
#[macro_export]
macro_rules! conformance {
    ($name:ident, $($path:ident)::+ ($($arguments:tt)*) $(.$method:ident($($parameters:tt)*))+ $(, $campaign:expr)? $(,)?) => {
        $crate::__conformance!(
            @module $name, $($path)::+($($arguments)*)$(.$method($($parameters)*))+, [$($path)+], [$($method)+] $(, $campaign)?
        );
    };
    ($name:ident, $subject:expr $(, $campaign:expr)? $(,)?) => {
        $crate::__conformance!(@module $name, $subject, [], [] $(, $campaign)?);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __conformance {
    (@module $name:ident, $subject:expr, $path:tt, $methods:tt $(, $campaign:expr)?) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            #[allow(dead_code)]
            fn ratetwin_check(test: &str, focus: ::std::option::Option<$crate::Focus>) {
                let campaign = [$($campaign,)? $crate::Campaign::new()];
                let place = [env!("CARGO_MANIFEST_DIR"), module_path!(), test];
                $crate::__run_conformance_test(::std::convert::Into::into($subject), &campaign[0], focus, place);
            }

            $crate::__conformance!(@test clocks, Some($crate::Focus::Clocks));
            $crate::__conformance!(@test keys, Some($crate::Focus::Keys));
            $crate::__conformance!(@test everything, None);
            $crate::__conformance!(@abilities $path $methods);
        }
    };
    (@test $(#[$ignore:meta])? $test:ident, $focus:expr) => {
        #[test]
        $(#[$ignore])?
        fn $test() {
            ratetwin_check(stringify!($test), $focus);
        }
    };

    // The methods tell what is offered only when the chain starts at one of these constructors.
    (@abilities [ratetwin $($path:ident)+] $methods:tt) => { $crate::__conformance!(@abilities [$($path)+] $methods); };
    (@abilities [Subject new] $methods:tt) => { $crate::__conformance!(@each $methods); };
    (@abilities [Subject new_async] [$($method:ident)*]) => { $crate::__conformance!(@each [hit_shared $($method)*]); };
    (@abilities $path:tt $methods:tt) => {
        $crate::__conformance!(@each [size peek refund forget reset cost hit_shared clients]);
    };
    (@each $methods:tt) => {
        $crate::__conformance!(@find size Size "the subject does not offer `size`" $methods);
        $crate::__conformance!(@find peek Peek "the subject does not offer `peek`" $methods);
        $crate::__conformance!(@find refund Refund "the subject does not offer `refund`" $methods);
        $crate::__conformance!(@find forget Forget "the subject does not offer `forget`" $methods);
        $crate::__conformance!(@find reset Reset "the subject does not offer `reset`" $methods);
        $crate::__conformance!(@find cost Cost "the subject does not offer `cost`" $methods);
        $crate::__conformance!(@find burst Burst "the subject is not shared by threads: see `hit_shared`" $methods);
        $crate::__conformance!(@find clients Clients "the subject does not offer `clients`" $methods);
    };

    (@find size $ability:ident $why:literal [size $($rest:ident)*]) => { $crate::__conformance!(@ability size $ability); };
    (@find peek $ability:ident $why:literal [peek $($rest:ident)*]) => { $crate::__conformance!(@ability peek $ability); };
    (@find refund $ability:ident $why:literal [refund $($rest:ident)*]) => { $crate::__conformance!(@ability refund $ability); };
    (@find forget $ability:ident $why:literal [forget $($rest:ident)*]) => { $crate::__conformance!(@ability forget $ability); };
    (@find reset $ability:ident $why:literal [reset $($rest:ident)*]) => { $crate::__conformance!(@ability reset $ability); };
    (@find cost $ability:ident $why:literal [cost $($rest:ident)*]) => { $crate::__conformance!(@ability cost $ability); };
    (@find burst $ability:ident $why:literal [hit_shared $($rest:ident)*]) => { $crate::__conformance!(@ability burst $ability); };
    (@find burst $ability:ident $why:literal [check_shared $($rest:ident)*]) => { $crate::__conformance!(@ability burst $ability); };
    (@find clients $ability:ident $why:literal [clients $($rest:ident)*]) => { $crate::__conformance!(@ability clients $ability); };
    (@find $test:ident $ability:ident $why:literal [$other:ident $($rest:ident)*]) => {
        $crate::__conformance!(@find $test $ability $why [$($rest)*]);
    };
    (@find $test:ident $ability:ident $why:literal []) => { $crate::__conformance!(@ability #[ignore = $why] $test $ability); };
    (@ability $(#[$ignore:meta])? $test:ident $ability:ident) => {
        $crate::__conformance!(@test $(#[$ignore])? $test, Some($crate::Focus::Ability($crate::Ability::$ability)));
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

/// The body of each test that [`conformance!`] makes.
#[doc(hidden)]
#[track_caller]
pub fn run_conformance_test(
    subject: Subject,
    campaign: &Campaign,
    focus: Option<Focus>,
    [crate_dir, module, test]: [&str; 3],
) {
    let mut campaign = focus.into_iter().fold(campaign.clone(), Campaign::focus);
    campaign = with_variable(campaign, "RATETWIN_SEED", "a whole number", Campaign::seed);
    campaign = with_variable(campaign, "RATETWIN_CASES", "a whole number", Campaign::cases);
    campaign = with_variable(campaign, "RATETWIN_KEEP_GOING", "true or false", Campaign::keep_going);
    if campaign.save_in.is_none() {
        let folder =
            Path::new(crate_dir).join(crate::FAILURES_FOLDER).join(module.replace("::", ".")).join(test);
        campaign = campaign.save_in(&folder).replay_first(folder);
    }
    // A test's name leaves out its crate's.
    let name = format!("{}::{test}", module.split_once("::").map_or(module, |(_, rest)| rest));

    if let Some(Focus::Ability(ability)) = focus
        && let Ok(session) = (subject.connect)(&crate::run::Timeouts::default())
        && !session.info().can(ability)
    {
        // Written past the test harness's capture, so that it is seen.
        let _ =
            writeln!(std::io::stderr(), "skipped {name}: the subject does not offer `{}`", ability.name());
        return;
    }
    let mut report = campaign.check(subject);
    for failure in report.failures.iter_mut().filter(|failure| failure.file.is_some()) {
        failure.replay.get_or_insert_with(|| format!("cargo test {name}"));
    }
    assert!(
        report.verdict() == Verdict::Pass,
        "\n{report}\nThe same cases again: RATETWIN_SEED={} cargo test {name}\n",
        campaign.seed
    );
    println!("{report}");
}

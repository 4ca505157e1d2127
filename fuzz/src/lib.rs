//! What the fuzz targets share, and the checks that need only public API.

mod settings;

use ratetwin::{Checker, Scenario, Subject};
use ratetwin_limiter::dynamodb::Count;
use ratetwin_subjects::BuiltIn;

pub use self::settings::settings;

/// A few bytes of a file can ask for a million calls, which would stall the fuzzer.
const MOST_CALLS_RUN: u64 = 100;

/// The built-in subject with this name.
pub fn subject(name: &str) -> Subject {
    BuiltIn::named(name).unwrap_or_else(|| panic!("there is no built-in subject {name:?}")).subject()
}

/// A file is refused in one printable line, or else survives being written and read again. However
/// it was edited, no correct subject that it fits may fail it.
pub fn scenario_file(bytes: &[u8]) {
    thread_local! {
        static CORRECT: [Checker; 3] = ["memory-store", "memory-limiter", "dynamodb-decisions"]
            .map(|name| Checker::new(subject(name)).unwrap());
    }
    let scenario = match Scenario::from_json(&String::from_utf8_lossy(bytes)) {
        Ok(scenario) => scenario,
        Err(error) => return assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    };
    assert_eq!(Scenario::from_json(&scenario.to_json()).unwrap(), scenario);
    if scenario.calls() <= MOST_CALLS_RUN {
        CORRECT.with(|checkers| {
            for checker in checkers {
                // An error says that there is no verdict, mostly because the scenario does not fit.
                if let Ok(Some(failure)) = checker.check(&scenario) {
                    panic!("a correct subject failed\n{failure}\n{scenario}");
                }
            }
        });
    }
}

/// The standard library's reading of the text as a float is the second opinion. It rounds, so it
/// can confirm a count only roughly, and cannot see a fraction beyond its fifteenth digit.
pub fn stored_count(text: &str) {
    let float = text.parse::<f64>().ok();
    match Count::from_number(text) {
        Count::Value(count) => {
            let float = float.expect("only a number is a count");
            assert!(float >= 0.0 && (float.is_infinite() || float.fract() == 0.0), "{text} is no count");
            assert_eq!(count as f64, float.min(u64::MAX as f64), "{text}");
        }
        Count::Malformed => {
            let is_exact = text.len() <= 15 && !text.contains("e-") && !text.contains("E-");
            let is_count = float.is_some_and(|float| float >= 1.0 && float.fract() == 0.0);
            assert!(!(is_exact && is_count), "{text} is a count");
        }
        Count::Absent => panic!("{text} is there"),
    }
}

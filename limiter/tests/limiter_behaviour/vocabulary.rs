//! The contract's own types.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use ratetwin_limiter::{
    AsyncStore, Clock, Error, ErrorKind, ManualClock, Policy, Store, SystemClock, Tally, Window,
};

#[test]
fn the_six_windows_have_their_promised_names_and_lengths() {
    let windows: Vec<_> = Window::ALL.iter().map(|w| format!("{w}={}", w.length_ms() / 1_000)).collect();
    assert_eq!(
        windows.join(" "),
        "perMin=60 per10Min=600 perHour=3600 perDay=86400 perWeek=604800 perMonth=2592000"
    );
    assert!(Window::ALL.iter().all(|&window| Window::from_name(window.name()) == Some(window)));
    assert_eq!(Window::from_name("permin"), None);
}

#[test]
fn a_cap_of_zero_is_no_cap() {
    let policy = Policy::new().with(Window::PerDay, 7).with(Window::PerHour, 0).with(Window::PerMin, 1);
    assert_eq!(policy.caps().collect::<Vec<_>>(), [(Window::PerMin, 1), (Window::PerDay, 7)]);
    assert_eq!((policy.cap(Window::PerDay), policy.cap(Window::PerHour)), (Some(7), None));
}

#[test]
fn clocks_read_milliseconds_since_the_epoch() {
    let system = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    assert!(u128::from(SystemClock.now_ms()).abs_diff(system()) < 3_600_000);
    assert_eq!(Arc::new(ManualClock::new(7)).now_ms(), 7);
}

#[test]
fn an_error_keeps_its_cause() {
    let error = Error::maybe_counted(ErrorKind::Backend, "it broke").with_source(std::fmt::Error);
    assert_eq!(error.to_string(), "it broke");
    assert!(error.may_have_counted() && error.source().unwrap().is::<std::fmt::Error>());
}

#[tokio::test]
async fn a_store_that_only_counts_says_what_it_lacks() {
    struct Bare;
    impl Store for Bare {
        fn hit(&self, _: &str, now: u64) -> Result<Tally, Error> {
            Ok(Tally::new(1, now + 1))
        }
    }
    impl AsyncStore for Bare {
        async fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
            Store::hit(self, key, now)
        }
    }
    let resets = [Store::reset(&Bare), AsyncStore::reset(&Bare).await].map(Result::unwrap_err);
    let sizes = [Store::size(&Bare), AsyncStore::size(&Bare).await].map(Result::unwrap_err);
    for (errors, ability) in [(resets, "`reset`"), (sizes, "`size`")] {
        assert!(errors.iter().all(|e| e.kind() == ErrorKind::Unsupported && e.to_string().contains(ability)));
    }
    assert!(Store::close(&Bare).is_ok() && AsyncStore::close(&Bare).await.is_ok());
}

#[test]
fn a_policy_from_configuration_leaves_no_limit_off_by_accident() {
    let policy = Policy::from_caps([("perDay".to_owned(), 50), ("perMin".to_owned(), 5)]).unwrap();
    assert_eq!(policy, Policy::new().with(Window::PerMin, 5).with(Window::PerDay, 50));
    let refused: [(&[(&str, u64)], &str); 4] = [
        (&[("perMin", 5), ("perDay", 0)], "the cap of perDay is 0"),
        (&[("per\nminute", 5)], r#"no window "per\nminute"; there are perMin, per10Min"#),
        (&[("perMin", 5), ("perMin", 500)], "perMin is capped twice"),
        (&[], "caps no window"),
    ];
    for (caps, why) in refused {
        let error = Policy::from_caps(caps.iter().copied()).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidConfig && error.to_string().contains(why), "{error}");
    }
}

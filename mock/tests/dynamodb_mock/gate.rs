//! The gate, the agenda and the log, driven by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use ratetwin_mock::dynamodb::{Added, Counters, CountersError, Stored};
use ratetwin_mock::{Access, Fault, Moment, Outcome, Partitions, Settings};

use crate::support::{Call, idle};

fn add(counters: &Counters) -> Call<Result<Added, CountersError>> {
    let counters = counters.clone();
    Call::start(async move { counters.add("a", "w", 9, 60).await })
}

fn made(count: u64) -> Option<Result<Added, CountersError>> {
    Some(Ok(Added::Yes(Stored::Count(count))))
}

fn at(elapsed_ms: u64) -> Moment {
    Moment { elapsed_ms, wall_ms: 1000 + elapsed_ms }
}

#[test]
fn requests_run_in_the_order_of_admission_and_only_once() {
    let counters = Counters::gated();
    let control = counters.control();
    let (mut first, mut second) = (add(&counters), add(&counters));
    let arrivals = [(); 3].map(|()| control.poll_arrival(&mut idle()));
    assert_eq!(arrivals, [Poll::Ready((0, Access::Write)), Poll::Ready((1, Access::Write)), Poll::Pending]);
    control.admit(1, Some(&Fault::SlowReply { ms: 5 }));
    control.admit(1, None);
    control.discard(1);
    control.admit(0, None);
    control.admit(7, None);
    assert_eq!((first.answer(), second.answer(), control.next_due_ms()), (made(2), None, Some(5)));
    control.set_time(at(9));
    assert_eq!((second.answer(), control.next_due_ms(), control.applied_count()), (made(1), None, 2));
    assert_eq!(control.take_log()[1].answered.unwrap().elapsed_ms, 5);
}

#[test]
fn an_arrival_wakes_the_listener() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (counters, flag) = (Counters::gated(), Arc::new(Flag(AtomicBool::new(false))));
    let waker = Waker::from(Arc::clone(&flag));
    assert!(counters.control().poll_arrival(&mut Context::from_waker(&waker)).is_pending());
    add(&counters);
    assert!(flag.0.load(Ordering::Relaxed));
}

#[test]
fn a_late_landing_runs_an_instant_before_what_is_due_with_it() {
    let counters = Counters::gated();
    let control = counters.control();
    control.restart(Settings::default(), at(0));
    let (mut slow, mut late) = (add(&counters), add(&counters));
    control.admit(0, Some(&Fault::SlowRequest { ms: 11 }));
    control.admit(1, Some(&Fault::LandsLate { ms: 10 }));
    assert_eq!(late.answer(), Some(Err(CountersError::TimedOut)));
    control.set_time(at(10));
    assert_eq!(control.applied_count(), 0);
    control.set_time(at(50));
    assert_eq!(slow.answer(), made(2));
    let times: Vec<_> = control.take_log().iter().map(|exchange| exchange.applied.unwrap().at).collect();
    assert_eq!(times, [at(11), at(10)]);
}

#[test]
fn a_discarded_request_never_runs_and_an_abandoned_one_does() {
    let counters = Counters::gated();
    let control = counters.control();
    let mut lost = add(&counters);
    drop(add(&counters));
    control.discard(0);
    control.admit(0, None);
    control.admit(1, None);
    assert_eq!(lost.answer(), Some(Err(CountersError::Dropped)));
    let log: Vec<_> = control.take_log().iter().map(|e| (e.outcome, e.answered.is_some())).collect();
    assert_eq!(log, [(Outcome::NotRun, true), (Outcome::Done, false)]);
}

#[test]
fn a_restart_loses_data_waiting_requests_and_spent_budgets() {
    let counters = Counters::gated();
    let control = counters.control();
    let mut settings = Settings::default();
    settings.partitions = Some(Partitions::new(1, 1, 1));
    control.restart(settings, at(0));
    let mut calls = [(); 3].map(|()| add(&counters));
    control.admit(0, None);
    control.admit(1, Some(&Fault::SlowRequest { ms: u64::MAX }));
    control.restart(settings, at(0));
    assert_eq!([calls[1].answer(), calls[2].answer()], [(); 2].map(|()| Some(Err(CountersError::Dropped))));
    let mut fresh = add(&counters);
    control.admit(0, None);
    assert_eq!((fresh.answer(), control.next_due_ms(), control.take_log().len()), (made(1), None, 1));
}

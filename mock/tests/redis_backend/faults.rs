//! What a client sees of each fault, and what is stored after it.

use ratetwin_mock::{Fault, Outcome, Status};

use crate::rig::{Client, Rig, at, eventually, words};

#[test]
fn a_broken_connection_closes_and_loses_what_was_pipelined() {
    let Some(mut rig) = Rig::start() else { return };
    for (applied, stored) in [(false, "[nil nil]"), (true, "[1 nil]")] {
        for fault in [Fault::Dropped { applied }, Fault::Timeout { ms: 50, applied }] {
            rig.restart(0);
            rig.client.send(&words("INCR a"));
            rig.admit(&words("INCR behind"), Some(&fault));
            rig.control.set_time(at(50));
            assert_eq!((&*rig.client.reply(), rig.redis.connections(), rig.arrived()), ("closed", 0, None));
            rig.reconnect();
            assert_eq!(rig.run("MGET a behind"), stored, "{fault}");
        }
    }
}

#[test]
fn a_transaction_sent_at_once_is_queued_whatever_its_exec_meets() {
    let Some(mut rig) = Rig::start() else { return };
    let error = Fault::ServerError { status: Status::Internal, applied: false };
    for (fault, last, stored) in [
        (None, "[1 1]", "1"),
        (Some(Fault::Dropped { applied: false }), "closed", "nil"),
        (Some(Fault::Dropped { applied: true }), "closed", "1"),
        (Some(Fault::LandsLate { ms: 5 }), "closed", "1"),
        (Some(Fault::SlowRequest { ms: 5 }), "[1 1]", "1"),
        (Some(error), "-EXECABORT", "nil"),
    ] {
        rig.restart(0);
        rig.client.send_together(&["MULTI", "INCR a", "PEXPIRE a 99", "EXEC"]);
        rig.control.admit(rig.arrival(), fault.as_ref());
        rig.control.set_time(at(9));
        let replies = [(); 4].map(|()| rig.client.reply()).join(" ");
        assert!(replies.starts_with(&format!("OK QUEUED QUEUED {last}")), "{fault:?}: {replies}");
        let exec = rig.last();
        assert_eq!((&*exec.entries.join(" "), exec.changes.len()), ("a", usize::from(stored == "1")));
        rig.reconnect();
        assert_eq!(rig.run("GET a"), stored, "{fault:?}");
    }
}

#[test]
fn a_transaction_lands_late_after_its_client_has_gone() {
    let Some(mut rig) = Rig::start() else { return };
    rig.client.ungated("MULTI");
    rig.client.ungated("SET a 1 PX 1000");
    assert_eq!(rig.meet("EXEC", Fault::LandsLate { ms: 100 }), "closed");
    rig.reconnect();
    assert_eq!(rig.run("GET a"), "nil");
    rig.control.set_time(at(500));
    assert_eq!(rig.run("PEXPIRETIME a"), "1100");
}

#[test]
fn slow_requests_and_replies_let_other_clients_by() {
    let Some(mut rig) = Rig::start() else { return };
    for (fault, slow, quick) in
        [(Fault::SlowRequest { ms: 9 }, "2", "1"), (Fault::SlowReply { ms: 9 }, "1", "2")]
    {
        rig.restart(0);
        let mut other = Client::connect(&rig.redis.url());
        other.send(&words("INCR a"));
        rig.control.admit(rig.arrival(), Some(&fault));
        assert_eq!(rig.run("INCR a"), quick);
        rig.control.set_time(at(9));
        assert_eq!(other.reply(), slow);
    }
}

#[test]
fn a_server_error_applies_nothing_and_ends_a_transaction() {
    let Some(mut rig) = Rig::start() else { return };
    let error = |status| Fault::ServerError { status, applied: false };
    assert!(rig.meet("INCR a", error(Status::Unavailable)).starts_with("-LOADING"));
    assert!(rig.meet("INCR a", error(Status::Internal)).starts_with("-ERR"));
    rig.client.ungated("MULTI");
    rig.client.ungated("INCR a");
    assert!(rig.meet("EXEC", error(Status::Internal)).starts_with("-EXECABORT"));
    assert_eq!(rig.run("INCR a"), "1");
}

#[test]
fn faults_that_redis_cannot_meet_are_left_out_of_the_log() {
    let Some(mut rig) = Rig::start() else { return };
    assert!(rig.client.ungated("SCRIPT LOAD (").starts_with("-ERR"));
    let after_applying = Fault::ServerError { status: Status::Internal, applied: true };
    for fault in [after_applying, Fault::ConditionFails, Fault::MissingTable, Fault::FlushScripts] {
        assert_eq!((&*rig.meet("SET a 1", fault), rig.last().fault), ("OK", None));
    }
}

#[test]
fn flushed_scripts_come_back_at_a_restart_and_data_does_not() {
    let Some(mut rig) = Rig::start() else { return };
    let call = format!("EVALSHA {} 0", rig.client.ungated("SCRIPT LOAD return(redis.call('INCR','a'))"));
    assert_eq!(rig.run(&call), "1");
    assert!(rig.meet(&call, Fault::FlushScripts).starts_with("-NOSCRIPT"));
    assert_eq!(rig.last().outcome, Outcome::ScriptMissing);
    rig.restart(0);
    assert_eq!(rig.changes(&words(&call)), ["a value:>1 Never"]);
}

#[test]
fn what_a_client_sent_before_it_left_still_runs() {
    let Some(mut rig) = Rig::start() else { return };
    let mut leaver = Client::connect(&rig.redis.url());
    leaver.send(&words("INCR a"));
    leaver.send(&words("INCR a"));
    let first = rig.arrival();
    assert_eq!(rig.redis.connections(), 2);
    drop(leaver);
    eventually(|| (rig.redis.connections() == 1).then_some(()));
    rig.control.admit(first, None);
    rig.control.admit(rig.arrival(), None);
    assert_eq!(rig.run("GET a"), "2");
}

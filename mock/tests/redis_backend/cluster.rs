//! What a store meets on Redis Cluster.

use ratetwin_mock::redis::Redis;
use ratetwin_mock::{Fault, Outcome};

use crate::rig::{Rig, at, installed, words};

const NON_LOCAL: &str = "-ERR Script attempted to access a non local key in a cluster node";
const RAISE_BOTH: &str = "redis.call('INCR', KEYS[1])\nreturn redis.call('INCR', ARGV[1])";

fn start() -> Option<Rig> {
    Rig::under_clock(Redis::builder().cluster(true))
}

fn run(rig: &mut Rig, words: &[&str]) -> String {
    rig.admit(words, None);
    rig.client.reply()
}

#[test]
fn the_keys_of_a_command_a_script_or_a_transaction_must_share_a_slot() {
    let Some(mut rig) = start() else { return };
    for command in ["MSET a 1 b 2", "MGET {a}x {b}x", "DEL {}a {}b", "EVAL return 2 a b"] {
        assert!(rig.run(command).starts_with("-CROSSSLOT"), "{command}");
        let logged = rig.last();
        assert_eq!((logged.outcome, logged.changes), (Outcome::Rejected, Vec::new()));
    }
    assert_eq!(rig.changes(&words("MSET a 1 x{a} 2")), ["a value:>1 Never", "x{a} value:>2 Never"]);
    for (second, reply) in [("INCR b", "-CROSSSLOT"), ("INCR x{a}", "[2 3]")] {
        for command in ["MULTI", "INCR a", second] {
            rig.client.ungated(command);
        }
        assert!(rig.run("EXEC").starts_with(reply), "{second}");
    }
    assert!(rig.client.ungated("SELECT 1").starts_with("-ERR"));
    assert_eq!((rig.client.ungated("SELECT 0"), rig.run("GET a")), ("OK".into(), "2".into()));
}

#[test]
fn a_script_stops_at_an_undeclared_key_of_another_slot() {
    let Some(mut rig) = start() else { return };
    rig.client.send(&["SCRIPT", "LOAD", RAISE_BOTH]);
    let digest = rig.client.reply();
    let flagged = format!("#!lua flags=allow-cross-slot-keys\n{RAISE_BOTH}");
    for script in [["EVALSHA", &digest], ["EVAL", RAISE_BOTH], ["eval", &flagged]] {
        rig.restart(0);
        assert_eq!(run(&mut rig, &[&script[..], &["1", "a", "x{a}"]].concat()), "1");
        let reply = run(&mut rig, &[&script[..], &["1", "a", "b"]].concat());
        assert!(reply.starts_with(NON_LOCAL), "{reply}");
        assert_eq!([rig.run("GET a"), rig.run("GET b")], ["2", "nil"]);
    }
    for command in ["MULTI", &format!("EVALSHA {digest} 1 a b")] {
        rig.client.ungated(command);
    }
    assert!(rig.run("EXEC").starts_with(&format!("[{NON_LOCAL}")));

    let caught = "return redis.pcall('GET', 'b').err and redis.call('GET', KEYS[1])";
    assert_eq!(run(&mut rig, &["EVAL_RO", caught, "1", "a"]), "3");
    assert!(run(&mut rig, &["EVAL", "return redis.call('GET', ARGV[1])", "0", "a"]).starts_with(NON_LOCAL));
    assert_eq!(run(&mut rig, &["EVAL", "return redis.call('TIME')", "0"]), "[0 0]");
}

#[test]
fn scripts_are_cached_flushed_and_put_back_under_their_own_digest() {
    let Some(mut rig) = start() else { return };
    let (script, digest) = ("return 1", "e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
    let by_digest = format!("EVALSHA {} 0", digest.to_uppercase());
    assert!(rig.run(&by_digest).starts_with("-NOSCRIPT"));
    assert_eq!(run(&mut rig, &["EVAL", script, "0"]), "1");
    assert_eq!(rig.client.ungated(&format!("SCRIPT EXISTS {digest}")), "[1]");
    assert!(rig.meet(&by_digest, Fault::FlushScripts).starts_with("-NOSCRIPT"));
    rig.restart(0);
    assert_eq!(rig.run(&by_digest), "1");
    assert!(rig.run("EVAL ( 0").starts_with("-ERR Error compiling"));
}

#[test]
fn a_cluster_client_is_told_of_the_proxy_alone() {
    let Some(mut rig) = start() else { return };
    let url = rig.redis.url();
    let port = url.rsplit(':').next().unwrap();
    for (command, expected) in [
        ("CLUSTER SLOTS", format!("[[0 16383 [127.0.0.1 {port} ")),
        ("CLUSTER SHARDS", format!(" port {port} ip 127.0.0.1 endpoint 127.0.0.1 ")),
        ("CLUSTER NODES", format!(" 127.0.0.1:{port}@")),
        ("CLUSTER INFO", "cluster_state:ok".into()),
        ("READONLY", "OK".into()),
    ] {
        let reply = rig.client.ungated(command);
        assert!(reply.contains(&expected), "{reply}");
    }
    assert!(rig.client.ungated("CLUSTER RESET").starts_with("-ERR ratetwin's Redis does not run"));
    assert_eq!(rig.control.take_log(), []);
}

#[test]
fn it_stays_up_and_expires_keys_across_jumps_of_the_clock() {
    let Some(mut rig) = start() else { return };
    for now in [253_402_300_000_000, 0] {
        rig.restart(now);
        rig.run("SET a 1 PX 5");
        // Long enough for a round of the cluster's timer.
        std::thread::sleep(std::time::Duration::from_millis(150));
        assert_eq!(rig.run("GET a"), "1");
        rig.control.set_time(at(now + 6));
        assert_eq!(rig.run("GET a"), "nil");
    }
}

#[test]
fn it_can_run_on_the_real_clock() {
    let Some(redis) = installed(Redis::builder().cluster(true).real_clock(true).gated()) else { return };
    assert_eq!((redis.has_virtual_clock(), redis.clock_problem()), (false, None));
    let mut rig = Rig::around(redis);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, time) = (now(), rig.run("TIME"));
    let seconds: u64 = time[1..].split(' ').next().unwrap().parse().unwrap();
    assert!((before..=now()).contains(&seconds), "{time}");
    assert_eq!(rig.run("INCR a"), "1");
    assert!(rig.run("MGET a b").starts_with("-CROSSSLOT"));
}

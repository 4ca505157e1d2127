//! What the log says of commands and of the keys that they change.

use ratetwin_mock::{Access, Outcome};

use crate::rig::{Client, Rig, at, eval, words};

#[test]
fn numbers_and_expiry_are_logged_for_every_type() {
    let Some(mut rig) = Rig::start() else { return };
    let steps: &[(&str, &[&str])] = &[
        ("INCR n", &["n value:>1 Never"]),
        ("PEXPIRE n 100", &["n value:1>1 @101"]),
        ("INCRBYFLOAT n -1.5", &["n value:1>-0.5 @101"]),
        ("SET n nan", &["n value:-0.5> Never"]),
        ("SET n other", &["n Never"]),
        ("SET n other", &[]),
        ("SET n 1 NX", &[]),
        ("HSET h b 2 a 1 c text", &["h a:>1 b:>2 Never"]),
        ("HINCRBY h a 4", &["h a:1>5 b:2>2 Never"]),
        ("SADD s x y", &["s length:>2 Never"]),
        ("RPUSH l x", &["l length:>1 Never"]),
        ("ZADD z 1 x", &["z length:>1 Never"]),
        ("ZADD z 2 x", &["z length:1>1 Never"]),
        ("RENAME s t", &["s length:2> Removed", "t length:>2 Never"]),
        ("LPOP l", &["l length:1> Removed"]),
        ("PEXPIRE z 0", &["z length:1> Removed"]),
        ("DEL absent", &[]),
        ("PEXPIREAT t 9223372036854775807", &["t length:2>2 @9223372036854775808"]),
    ];
    for (command, expected) in steps {
        assert_eq!(rig.changes(&words(command)), *expected, "{command}");
    }
}

#[test]
fn a_key_that_had_expired_has_no_before() {
    let Some(mut rig) = Rig::start() else { return };
    rig.run("SET a 7 PX 100");
    rig.run("SET b 7 PX 100");
    rig.control.set_time(at(100));
    assert_eq!(rig.changes(&words("INCR a")), ["a value:7>8 @101"]);
    rig.control.set_time(at(101));
    assert_eq!(rig.run("GET b"), "nil");
    assert_eq!(rig.changes(&words("INCR a")), ["a value:>1 Never"]);
}

#[test]
fn undeclared_keys_other_databases_and_flushes_are_seen() {
    let Some(mut rig) = Rig::start() else { return };
    let script = "redis.call('INCR', 'a') redis.call('SELECT', 3) redis.call('INCRBY', 'a', 3)";
    assert_eq!(rig.changes(&eval(script)), ["\\db3:a value:>3 Never", "a value:>1 Never"]);
    let script = "redis.call('FLUSHDB') redis.call('INCR', 'b')";
    assert_eq!(rig.changes(&eval(script)), ["a value:1> Removed", "b value:>1 Never"]);
    assert_eq!(rig.client.ungated("SELECT 3"), "OK");
    assert_eq!(rig.logged(&words("GET a")).entries.join(" "), "\\db3:a");
    assert_eq!(rig.changes(&words("FLUSHALL")), ["\\db3:a value:3> Removed", "b value:1> Removed"]);
    assert_eq!(rig.changes(&eval("for i = 1, 5000 do redis.call('INCR', 'k' .. i) end")).len(), 5000);
}

#[test]
fn the_look_at_the_keys_keeps_a_clients_database_and_outlasts_its_flush_of_scripts() {
    let Some(mut rig) = Rig::start() else { return };
    rig.run("INCR a");
    for command in ["MULTI", "SELECT 2", "INCRBY a 5"] {
        rig.client.ungated(command);
    }
    assert_eq!(rig.changes(&words("EXEC")), ["\\db2:a value:>5 Never"]);
    assert_eq!(rig.changes(&words("COPY a a DB 7")), ["\\db7:a value:>5 Never"]);
    assert_eq!(rig.run("SCRIPT FLUSH"), "OK");
    assert_eq!(rig.changes(&words("INCR a")), ["\\db2:a value:5>6 Never"]);
}

#[test]
fn different_keys_have_different_entries() {
    let Some(mut rig) = Rig::start() else { return };
    let keys: [(&[u8], &str); 4] =
        [(b"\xff", "\\xff"), (b"\\xff", "\\\\xff"), (b"", ""), ("é\0\r\n".as_bytes(), "é\0\r\n")];
    for (key, entry) in keys {
        let exchange = rig.logged(&[&b"INCR"[..], key]);
        assert_eq!((&*exchange.entries[0], &*exchange.changes[0].entry), (entry, entry));
    }
}

#[test]
fn keys_and_access_are_the_servers_own() {
    let Some(mut rig) = Rig::start() else { return };
    let commands = [
        ("get a", "GET", Access::Read, "a", Outcome::Done),
        ("MSET a 1 b 2 a 3", "MSET", Access::Write, "a b", Outcome::Done),
        ("ZUNIONSTORE to 2 x y WEIGHTS 1 2", "ZUNIONSTORE", Access::Write, "to x y", Outcome::Done),
        ("SORT from STORE to", "SORT", Access::Write, "from to", Outcome::Done),
        ("MEMORY USAGE a", "MEMORY", Access::Read, "a", Outcome::Done),
        ("EVAL return 2 a b c", "EVAL", Access::Write, "a b", Outcome::Done),
        ("EVAL return 18446744073709551615 a", "EVAL", Access::Write, "", Outcome::Rejected),
        ("EVALSHA abc 1 a", "EVALSHA", Access::Write, "a", Outcome::ScriptMissing),
        ("HGET a field", "HGET", Access::Read, "a", Outcome::Rejected),
        ("INCR", "INCR", Access::Write, "", Outcome::Rejected),
        ("NONSENSE a", "NONSENSE", Access::Read, "", Outcome::Rejected),
        ("EXEC", "EXEC", Access::Read, "", Outcome::Rejected),
    ];
    for (command, operation, access, entries, outcome) in commands {
        let logged = rig.logged(&words(command));
        assert_eq!(
            (&*logged.operation, logged.access, &*logged.entries.join(" "), logged.outcome),
            (operation, access, entries, outcome),
        );
    }
}

#[test]
fn exec_stands_for_its_queued_commands() {
    let Some(mut rig) = Rig::start() else { return };
    for command in ["MULTI", "INCR discarded", "DISCARD", "MULTI", "INCR a", "PEXPIRE a 9", "GET b"] {
        rig.client.ungated(command);
    }
    assert_eq!(rig.run("EXEC"), "[1 1 nil]");
    let [exec] = &rig.control.take_log()[..] else { panic!("more than EXEC was logged") };
    assert_eq!((exec.access, &*exec.entries.join(" "), exec.changes.len()), (Access::Write, "a b", 1));
}

#[test]
fn watch_sees_other_writers_and_not_the_look_at_the_keys() {
    let Some(mut rig) = Rig::start() else { return };
    let mut other = Client::connect(&rig.redis.url());
    rig.run("SET a 1");
    for (interloper, reply, outcome) in
        [("SET a 9 NX", "[2]", Outcome::Done), ("SET a 9", "nil", Outcome::ConditionFailed)]
    {
        rig.run("WATCH a");
        other.send(&words(interloper));
        rig.control.admit(rig.arrival(), None);
        other.reply();
        rig.client.ungated("MULTI");
        rig.client.ungated("INCR a");
        assert_eq!((&*rig.run("EXEC"), rig.last().outcome), (reply, outcome));
    }
}

//! Redis's own expiry, under the virtual clock.

use std::time::Duration;

use ratetwin_mock::redis::Redis;
use ratetwin_mock::{Expiry, Moment};

use crate::rig::{Rig, at, eval, installed, words};

const END_OF_9999: u64 = 253_402_300_799_999;

#[test]
fn keys_expire_to_the_millisecond_from_the_epoch_to_the_year_9999() {
    let Some(mut rig) = Rig::start() else { return };
    for start in [END_OF_9999 - 1001, (1 << 32) * 1000 - 500, (1 << 31) * 1000 - 500, 1_700_000_000_123, 1, 0]
    {
        rig.restart(start);
        assert_eq!(rig.run("TIME"), format!("[{} {}]", start / 1000, start % 1000 * 1000));
        let gone = start + 1001;
        assert_eq!(rig.changes(&words("SET plain 1 PX 1000")), [format!("plain value:>1 @{gone}")]);
        let script = eval("redis.call('INCR', 'scripted') redis.call('EXPIRE', 'scripted', 1)");
        assert_eq!(rig.changes(&script), [format!("scripted value:>1 @{gone}")]);
        for (now, expected) in [(gone - 1, "1"), (gone, "nil")] {
            rig.control.set_time(at(now));
            rig.admit(&eval("return redis.call('GET', 'scripted')"), None);
            assert_eq!(rig.client.reply(), expected, "in a script at {now}");
            assert_eq!(rig.run("GET plain"), expected, "at {now}");
        }
    }
}

#[test]
fn the_background_work_of_redis_drops_no_client_and_no_key_across_jumps() {
    let Some(mut rig) = Rig::start() else { return };
    for now in [0, END_OF_9999 - 1, 0] {
        rig.restart(now);
        rig.run("SET brief 1 PX 1");
        // Long enough for several rounds of the server's timer.
        std::thread::sleep(Duration::from_millis(250));
        assert_eq!(rig.run("PTTL brief"), "1");
    }
    assert_eq!((rig.redis.connections(), rig.redis.failure()), (1, None));
}

#[test]
fn what_has_expired_stays_gone_when_the_clock_steps_back() {
    let Some(mut rig) = Rig::start() else { return };
    for key in ["read", "unread"] {
        rig.run(&format!("SET {key} 5 PX 100"));
    }
    rig.control.set_time(at(200));
    assert_eq!(rig.run("GET read"), "nil");
    rig.control.set_time(Moment { elapsed_ms: 200, wall_ms: 50 });
    assert_eq!(rig.changes(&words("INCR unread")), ["unread value:>1 Never"]);
}

#[test]
fn a_hash_goes_with_the_last_of_its_fields_where_they_can_expire() {
    let Some(mut rig) = Rig::start() else { return };
    for fields in [2, 40] {
        rig.restart(0);
        rig.logged(&eval(&format!("for i = 1, {fields} do redis.call('HSET', 'h', i, 5) end")));
        let expire =
            format!("for i = 1, {fields} do redis.call('HPEXPIRE', 'h', i * 10, 'FIELDS', 1, i) end");
        let Some(change) = rig.logged(&eval(&expire)).changes.pop() else {
            return assert!(rig.run("HPEXPIRE h").contains("unknown command"));
        };
        assert_eq!(change.expiry, Expiry::At(fields * 10 + 1));
        rig.control.set_time(at(11));
        let change = rig.logged(&words("HINCRBY h 1 1")).changes.remove(0);
        assert_eq!(
            (change.numbers[0].before, change.numbers[0].after, change.expiry),
            (None, Some(1.0), Expiry::Never)
        );
    }
}

#[test]
fn on_the_real_clock_it_works_and_says_so() {
    let Some(redis) = installed(Redis::gated_on_real_clock()) else { return };
    assert_eq!((redis.has_virtual_clock(), redis.clock_problem()), (false, None));
    let mut rig = Rig::around(redis);
    assert_eq!(rig.changes(&words("SET a 1 EX 3600")), ["a value:>1 Unknown"]);
    rig.control.set_time(at(END_OF_9999));
    assert_eq!(rig.changes(&words("SET a 2")), ["a value:1>2 Never"]);
}

#[test]
fn every_server_scans_its_keys_in_the_same_order() {
    let first_page = || {
        let mut rig = Rig::start()?;
        rig.run(&(0..60).fold("MSET".to_owned(), |line, key| format!("{line} k{key} 1")));
        Some(rig.run("SCAN 0"))
    };
    let Some(page) = first_page() else { return };
    assert!(page.matches('k').count() >= 10, "{page}");
    assert_eq!(first_page(), Some(page));
}

//! A command costs the same however much is stored, and large values are still logged truly.

use std::collections::BTreeMap;

use ratetwin_mock::{Expiry, Moment};

use crate::rig::{Rig, at, eval, words};

const ROUND: usize = 100;

/// The commands that the server has run, inside scripts too, the bytes that it has sent, and its dumps.
fn work(rig: &mut Rig) -> [usize; 3] {
    let info = rig.client.ungated("INFO stats commandstats");
    ["total_commands_processed:", "total_net_output_bytes:", "cmdstat_dump:calls="].map(|label| {
        let count = info.split_once(label).and_then(|(_, rest)| rest.split([',', '\r']).next());
        count.map_or(0, |count| count.parse().unwrap())
    })
}

#[test]
fn the_last_keys_of_a_flood_cost_what_earlier_ones_did() {
    let Some(mut rig) = Rig::start() else { return };
    let script = "redis.call('HINCRBY','window',ARGV[1],1);redis.call('PEXPIRE','window',60000)";
    for (hit, is_one_key) in [
        ("HINCRBY window # 1", true),
        (&format!("EVAL {script} 0 #"), true),
        ("MULTI,HINCRBY window # 1,PEXPIRE window 60000,EXEC", true),
        ("SADD window #", true),
        ("ZINCRBY window 1 #", true),
        ("EVAL redis.call('RPUSH','window',ARGV[1]) 0 #", true),
        ("XADD window * key #", true),
        ("SET # 1 PX 60000", false),
    ] {
        rig.restart(0);
        let rounds = [0, 1, 2, 3].map(|round| {
            let before = work(&mut rig);
            for key in round * ROUND..(round + 1) * ROUND {
                // A step back of the clock looks for what has expired.
                rig.control.set_time(Moment { elapsed_ms: 0, wall_ms: 10 + key as u64 % 2 });
                let hit = hit.replace('#', &format!("key{key:04}"));
                let mut commands: Vec<&str> =
                    hit.split(if hit.starts_with("MULTI") { ',' } else { '\n' }).collect();
                let last = commands.pop().unwrap();
                for command in commands {
                    rig.client.ungated(command);
                }
                rig.run(last);
            }
            let changes = rig.control.take_log().into_iter().flat_map(|exchange| exchange.changes);
            let numbers: usize = changes.map(|change| change.numbers.len()).sum();
            let after = work(&mut rig);
            (numbers, [0, 1, 2].map(|nth| after[nth] - before[nth]))
        });
        let [_, (_, [commands, bytes, _]), _, (numbers, last)] = rounds;
        assert_eq!(numbers, ROUND, "{hit}");
        assert!(last[0] <= commands && last[1] < bytes * 11 / 10 && last[2] == 0, "{hit}: {rounds:?}");
        assert_eq!(rig.run("DBSIZE"), if is_one_key { 1 } else { 4 * ROUND }.to_string());
    }
}

#[test]
fn a_large_value_logs_what_changed_and_nothing_else() {
    let Some(mut rig) = Rig::start() else { return };
    let fill = "for i = 1, 40 do redis.call('HSET', 'h', 'f' .. i, i) redis.call('ZADD', 'z', i, i) end";
    assert_eq!(rig.logged(&eval(fill)).changes[0].numbers.len(), 40);
    let steps: &[(&str, &[&str])] = &[
        ("HINCRBY h f7 1", &["h f7:7>8 Never"]),
        ("HSET h f7 8", &[]),
        ("HSET h f7 text \"new\\ 1", &["h \"new\\\\:>1 f7:8> Never"]),
        ("HSET h f7 other", &["h Never"]),
        ("HDEL h f1 absent", &["h f1:1> Never"]),
        ("PEXPIRE h 9", &["h @10"]),
        ("ZADD z 1 1", &[]),
        ("ZADD z 2 1", &["z length:40>40 Never"]),
        ("PEXPIRE z 9", &["z length:40>40 @10"]),
        ("PEXPIRE z 9", &[]),
        ("SETRANGE s 9000 a", &["s Never"]),
        ("SETRANGE s 9000 b", &["s Never"]),
    ];
    for (command, expected) in steps {
        assert_eq!(rig.changes(&words(command)), *expected, "{command}");
    }
    rig.control.set_time(at(10));
    assert_eq!(rig.changes(&words("HINCRBY h f2 1")), ["h f2:>1 Never"]);
}

#[test]
fn the_log_alone_tells_what_a_hash_holds() {
    let Some(mut rig) = Rig::start() else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let mut told = BTreeMap::new();
    for _ in 0..400 {
        let calls = (0..random.usize(1..4)).map(|_| {
            let (key, field) = (["a", "b"][random.usize(..2)], random.u8(..70));
            match random.u8(..24) {
                0 => format!("redis.call('DEL', '{key}')"),
                1 => "redis.pcall('RENAME', 'b', 'a')".into(),
                2 => "redis.call('COPY', 'b', 'a', 'REPLACE')".into(),
                3 => "redis.call('FLUSHALL')".into(),
                4..9 => format!("for i = 1, {field} do redis.call('HINCRBY', '{key}', i, 1) end"),
                9..14 => format!("redis.call('hdel', '{key}', {field})"),
                _ => format!("redis.call('HINCRBYFLOAT', '{key}', {field}, 0.5)"),
            }
        });
        let script = calls.collect::<Vec<_>>().join(" ");
        for change in rig.logged(&eval(&script)).changes.iter().filter(|change| &*change.entry == "a") {
            for number in &change.numbers {
                assert_eq!(told.remove(&*number.name), number.before, "{script}");
                told.extend(number.after.map(|after| (number.name.to_string(), after)));
            }
            assert_eq!(change.expiry == Expiry::Removed, told.is_empty(), "{script}");
        }
        let all = rig.run("HGETALL a");
        let all: Vec<&str> = all.trim_matches(['[', ']']).split(' ').collect();
        let held = all.chunks_exact(2).map(|pair| (pair[0].to_owned(), pair[1].parse().unwrap()));
        assert_eq!(told, held.collect(), "{script}");
    }
}

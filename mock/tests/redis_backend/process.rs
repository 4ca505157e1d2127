//! The server's life: started, missing, dead, and never left behind.
#![cfg(unix)]

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use ratetwin_mock::redis::{Redis, RedisServer};

use crate::rig::{Client, Rig, eventually, installed, on_path};

fn process_id(client: &mut Client) -> String {
    let info = client.ungated("INFO server");
    info.lines().find_map(|line| line.strip_prefix("process_id:")).unwrap().into()
}

fn signal(name: &str, process_id: &str) -> bool {
    let mut kill = Command::new("/bin/sh");
    kill.args(["-c", "kill -s \"$0\" \"$1\" 2>/dev/null", name, process_id]).status().unwrap().success()
}

/// Runs in a process of its own, whose `PATH` and death the other tests choose.
#[test]
#[ignore = "other tests run it"]
fn owner() {
    match RedisServer::start() {
        Ok(server) => {
            eprintln!("{}", server.url());
            if !std::io::stdin().is_terminal() {
                std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            }
        }
        Err(error) => eprintln!("{}", error.to_string().replace('\n', " ")),
    }
}

/// The same for a gated Redis, which writes what is wrong with its clock.
#[test]
#[ignore = "other tests run it"]
fn gated_owner() {
    match Redis::gated() {
        Ok(redis) => {
            eprintln!("{}: {}", redis.has_virtual_clock(), redis.clock_problem().unwrap_or_default())
        }
        Err(error) => eprintln!("{error}"),
    }
}

/// An owner that starts after the shell command `first`, and the line that it wrote.
fn start_owner(test: &str, first: &str, variable: &str, value: &Path) -> (Child, String) {
    let mut owner = Command::new("/bin/sh")
        .args(["-c", &format!("{first}\nexec \"$0\" process::{test} --exact --ignored --nocapture")])
        .arg(env::current_exe().unwrap())
        .env(variable, value)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    (owner, line)
}

/// What an owner says when `redis-server` is this shell script, or is not there.
fn start_with(test: &str, script: Option<&str>) -> String {
    let folder = tempfile::tempdir().unwrap();
    if let Some(script) = script {
        let program = folder.path().join("redis-server");
        fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let (mut owner, line) = start_owner(test, "", "PATH", folder.path());
    owner.wait().unwrap();
    line
}

#[test]
fn a_server_whose_clock_cannot_be_set_is_found_out_and_explained() {
    let Some(_) = Rig::start() else { return };
    let server = format!("exec '{}' \"$@\"", on_path("redis-server").unwrap().display());
    assert_eq!(start_with("gated_owner", Some(&server)), "true: ");
    let line = start_with("gated_owner", Some(&format!("unset LD_PRELOAD\n{server}")));
    assert!(
        line.starts_with("false: ") && line.contains("TIME") && line.contains("dynamically linked"),
        "{line}"
    );
}

#[test]
fn a_missing_temporary_directory_or_a_file_that_takes_no_data_is_named() {
    let Some(_) = Rig::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    for (first, directory, parts) in [
        ("", &*absent, &[absent.to_str().unwrap(), "No such file", "set TMPDIR"][..]),
        ("trap '' XFSZ; ulimit -f 0", folder.path(), &["File too large"]),
    ] {
        let (mut owner, line) = start_owner("gated_owner", first, "TMPDIR", directory);
        assert!(owner.wait().unwrap().success());
        assert!(parts.iter().all(|part| line.contains(part)), "{line}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_missing_or_failing_server_is_explained() {
    assert!(start_with("owner", None).contains("apt install redis-server"));
    assert!(start_with("owner", Some("echo Bad directive >&2; exit 1")).ends_with("it wrote: Bad directive"));
}

#[test]
fn a_port_that_was_taken_meanwhile_is_given_up_for_another() {
    let Some(_) = installed(RedisServer::start()) else { return };
    let real = on_path("redis-server").unwrap();
    // The first run takes the port itself, by binding it twice.
    let script = format!(
        "[ -e \"$0.ran\" ] && exec '{real}' \"$@\"\n: >\"$0.ran\"\nexec '{real}' \"$@\" --bind 127.0.0.1 127.0.0.1",
        real = real.display(),
    );
    let line = start_with("owner", Some(&script));
    assert!(line.starts_with("redis://127.0.0.1:"), "{line}");
}

#[test]
fn dropping_a_server_ends_it() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let process_id = process_id(&mut Client::connect(&server.url()));
    assert!(signal("0", &process_id));
    drop(server);
    assert!(!signal("0", &process_id));
}

#[test]
fn a_server_and_its_directory_go_when_their_owner_is_killed() {
    let Some(_) = installed(RedisServer::start()) else { return };
    let folder = tempfile::Builder::new().prefix("a space: and a colon").tempdir().unwrap();
    let (mut owner, url) = start_owner("owner", "", "TMPDIR", folder.path());
    let process_id = process_id(&mut Client::connect(&url));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually(|| (fs::read_dir(&folder).unwrap().count() == 0).then_some(()));
    assert!(!signal("0", &process_id));
}

#[test]
fn a_dead_server_gives_error_replies_and_a_failure() {
    let Some(mut rig) = Rig::start() else { return };
    assert!(signal("KILL", &process_id(&mut rig.client)));
    eventually(|| rig.run("INCR a").starts_with("-ERR redis-server failed").then_some(()));
    rig.restart(0);
    assert!(rig.redis.failure().unwrap().starts_with("redis-server failed"));
    rig.reconnect();
    assert!(rig.client.ungated("PING").starts_with("-ERR redis-server failed"));
}

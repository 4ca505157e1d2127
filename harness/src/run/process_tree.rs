//! A child process and all that it starts, which end together.

use std::io;
use std::process::{Child, Command, ExitStatus};

use crate::run::processes;

pub(crate) struct ProcessTree {
    pub(crate) child: Child,
    guard: Option<Child>,
    /// Descendants, which may have left the process group.
    known: Vec<(u32, stray::Handle)>,
}

impl ProcessTree {
    /// A daemon leaves both its group and its parent. It is found by a `mark` in its environment or its memory map.
    pub(crate) fn spawn(command: &mut Command, mark: Option<&str>) -> io::Result<Self> {
        let child = group::spawn_apart(command.envs(mark.map(|mark| ("RATETWIN_RUN", mark))))?;
        Ok(Self { guard: group::guard(&child, mark.unwrap_or_default()), child, known: Vec::new() })
    }

    /// How the child itself ended, if it has.
    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Notes the descendants, who can no longer be found once their parent has gone.
    pub(crate) fn note_descendants(&mut self) {
        if self.status().is_some() {
            return;
        }
        for id in processes(self.child.id()).into_iter().skip(1) {
            if self.known.iter().all(|(known, _)| *known != id) {
                self.known.extend(stray::hold(id).map(|handle| (id, handle)));
            }
        }
    }

    /// Sends the group SIGTERM.
    pub(crate) fn ask_to_end(&mut self) {
        self.note_descendants();
        group::ask_to_end(&self.child);
    }

    pub(crate) fn kill(&mut self) {
        self.note_descendants();
        group::kill(&self.child);
        let _ = self.child.kill();
        self.known.drain(..).for_each(|(_, handle)| stray::kill(&handle));
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes the guard's input first.
        let _ = self.guard.as_mut().map(Child::wait);
        let _ = self.child.wait();
    }
}

#[cfg(unix)]
mod group {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process_group};

    pub(super) fn spawn_apart(command: &mut Command) -> io::Result<Child> {
        command.process_group(0).spawn()
    }

    /// Kills the group, and all that bear the mark, when its input closes, as it does however this process dies.
    const GUARD: &str = r#"
read -r _
kill -s KILL -- "-$0"
[ -z "$1" ] || for file in $(grep -lsF -e "$1" /proc/[0-9]*/environ /proc/[0-9]*/maps); do
    file=${file#/proc/}
    kill -s KILL "${file%/*}"
done
"#;

    pub(super) fn guard(child: &Child, mark: &str) -> Option<Child> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARD, &child.id().to_string(), mark]).env("PATH", "/usr/bin:/bin");
        spawn_apart(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null())).ok()
    }

    pub(super) fn ask_to_end(child: &Child) {
        let _ = kill_process_group(Pid::from_child(child), Signal::TERM);
    }

    pub(super) fn kill(child: &Child) {
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
}

#[cfg(not(unix))]
mod group {
    use std::io;
    use std::process::{Child, Command};

    pub(super) fn spawn_apart(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    pub(super) fn guard(_: &Child, _: &str) -> Option<Child> {
        None
    }

    pub(super) fn ask_to_end(_: &Child) {}

    pub(super) fn kill(_: &Child) {}
}

/// A process is held by a descriptor, since its number may pass to a stranger once it has gone.
#[cfg(target_os = "linux")]
mod stray {
    use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

    pub(super) type Handle = std::os::fd::OwnedFd;

    pub(super) fn hold(id: u32) -> Option<Handle> {
        pidfd_open(Pid::from_raw(id.try_into().ok()?)?, PidfdFlags::empty()).ok()
    }

    pub(super) fn kill(handle: &Handle) {
        let _ = pidfd_send_signal(handle, Signal::KILL);
    }
}

#[cfg(not(target_os = "linux"))]
mod stray {
    pub(super) enum Handle {}

    pub(super) fn hold(_: u32) -> Option<Handle> {
        None
    }

    pub(super) fn kill(_: &Handle) {}
}

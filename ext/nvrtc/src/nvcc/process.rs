//! Running nvcc so that it can be stopped, along with the tools that it starts.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Error, cancel};

const POLL: Duration = Duration::from_millis(2);
/// How long to wait for killed processes to be gone.
const PATIENCE: Duration = Duration::from_millis(200);

/// Runs `command` with its output in the file `log`. There is no status if the program that hosts the gem reaped the
/// child first, as `Process.wait` in another thread does.
pub(super) fn run(mut command: Command, log: &Path) -> Result<Option<ExitStatus>, Error> {
    let log = File::create(log)?;
    let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
    loop {
        match child.try_wait() {
            Ok(None) if cancel::is_requested() => {
                kill_group(child.id() as libc::pid_t);
                return Err(Error::Cancelled);
            }
            Ok(None) => sleep(POLL),
            ended => return Ok(ended.unwrap_or_default()),
        }
    }
}

/// Reaps the leader, and its orphans too if this process is a container's first, which inherits them.
fn kill_group(group: libc::pid_t) {
    let deadline = Instant::now() + PATIENCE;
    // SAFETY: neither call has preconditions, and `waitpid` takes a null status. The leader has not been reaped, so
    // the number is still that of its group, and signal 0 only asks whether the group has members.
    unsafe {
        libc::kill(-group, libc::SIGKILL);
        while libc::waitpid(-group, std::ptr::null_mut(), 0) > 0 || *libc::__errno_location() == libc::EINTR {}
        while libc::kill(-group, 0) == 0 && Instant::now() < deadline {
            sleep(POLL);
        }
    }
}

/// What `program` prints when given `option`.
pub(super) fn answer(program: &Path, option: &str) -> std::io::Result<String> {
    let mut command = Command::new(program);
    let mut child = command.arg(option).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut text = String::new();
    let read = child.stdout.take().map(|mut output| output.read_to_string(&mut text));
    drop(child.wait());
    read.transpose().map(|_| text)
}

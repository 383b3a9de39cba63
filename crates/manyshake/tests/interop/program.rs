//! Runs an outside program, with its output in files.

use crate::support::*;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// Dropping it kills the program.
pub struct Program {
    child: Child,
    output: TempDir,
}

impl Program {
    /// Runs a shell `line` in `folder`.
    pub fn start(folder: &Path, line: &str) -> Self {
        Self::start_with_input(folder, line, Stdio::piped())
    }

    pub fn start_with_input(folder: &Path, line: &str, input: Stdio) -> Self {
        let output = TempDir::new().unwrap();
        // Servers are in sbin, which is not on every user's path.
        let path = std::env::var("PATH").unwrap() + ":/usr/sbin:/usr/local/sbin";
        let child = Command::new("sh")
            .args(["-c", &format!("exec {line}")])
            .current_dir(folder)
            .env("PATH", path)
            .env("no_proxy", "*")
            .stdin(input)
            .stdout(File::create(output.path().join("stdout")).unwrap())
            .stderr(File::create(output.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { child, output }
    }

    #[track_caller]
    pub fn send(&mut self, bytes: &[u8]) {
        let result = self.child.stdin.as_ref().unwrap().write_all(bytes);
        assert!(result.is_ok(), "it has exited: {}", self.stderr());
    }

    /// Sends `data`, and waits until standard output has grown by just that.
    #[track_caller]
    pub fn assert_echoes(&mut self, data: &[u8]) {
        let start = self.stdout().len();
        self.send(data);
        self.wait_until("the echo has come", |this| {
            this.stdout().len() >= start + data.len()
        });
        assert_same(&self.stdout()[start..], data);
    }

    /// Fails at once if the program exits first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut is_met: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            let (has_exited, is_met) = (self.child.try_wait().unwrap().is_some(), is_met(self));
            assert!(
                is_met || !has_exited,
                "it exited before {what}: {}",
                self.stderr()
            );
            is_met
        });
    }

    /// Sends a signal, such as `INT`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Closes the program's input, and waits until it exits.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        wait_until("the program exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: String::from_utf8_lossy(&self.stdout()).into(),
            stderr: self.stderr(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> Vec<u8> {
        fs::read(self.output.path().join("stdout")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.output.path().join("stderr")).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs `line` in the server's folder. It must succeed. Returns its standard output.
#[track_caller]
pub fn run(server: &Server, line: &str) -> String {
    Program::start(&server.path(""), line).finish().succeeds()
}

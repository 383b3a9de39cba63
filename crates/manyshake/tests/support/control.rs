//! Changes a running server's files, as an operator would.

use super::{Server, wait_until};
use std::fs;

impl Server {
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(path), contents).unwrap();
    }

    /// Replaces `old` with `new` in the configuration file.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.path("config.toml")).unwrap();
        super::assert_contains(&text, old);
        self.write("next.toml", text.replace(old, new));
        fs::rename(self.path("next.toml"), self.path("config.toml")).unwrap();
    }

    /// Sends SIGHUP, and returns whether the new configuration is in force.
    #[track_caller]
    pub fn try_reload(&self) -> bool {
        let counts = || {
            let count =
                |result| self.metric(&format!("reloads_total cause=signal result={result}"));
            ["success", "failure"].map(count)
        };
        let before = counts();
        self.signal("HUP");
        wait_until("it has reloaded", || counts() != before);
        counts()[0] > before[0]
    }

    #[track_caller]
    pub fn reload(&self) {
        assert!(self.try_reload(), "the reload failed");
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        self.wait_for_line(&[part]);
    }

    /// Waits for a line in the log that has all of `parts`.
    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        wait_until(&format!("the log has {parts:?}"), || {
            self.log().lines().any(has_all)
        });
    }

    /// The rest of the line after the last `start` in the log.
    #[track_caller]
    pub fn logged(&self, start: &str) -> String {
        let log = self.log();
        let (_, rest) = log.rsplit_once(start).expect(start);
        rest.lines().next().unwrap().into()
    }
}

//! The signals that ask for a change.

use manyshake_os::process;
use std::io;
use std::task::{Context, Waker};
use tokio::signal::unix::{Signal, SignalKind, signal};

const RELOAD: SignalKind = SignalKind::hangup();
const REOPEN: SignalKind = SignalKind::user_defined1();
const UPGRADE: SignalKind = SignalKind::user_defined2();

/// One that comes while another is dealt with waits its turn, and several of one kind count as one.
pub struct Signals {
    pub(super) reload: Signal,
    pub(super) reopen: Signal,
    pub(super) upgrade: Signal,
}

impl Signals {
    /// From now on these signals do not end the process.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            reload: signal(RELOAD)?,
            reopen: signal(REOPEN)?,
            upgrade: signal(UPGRADE)?,
        })
    }

    /// Sends `successor` the signals that have come while it started, since they were meant for
    /// whichever process serves. Returns their kinds.
    pub(super) fn pass_on(&mut self, terminate: &mut Signal, successor: u32) -> Vec<SignalKind> {
        let mut passed = Vec::new();
        for (waiting, kind) in [
            (terminate, SignalKind::terminate()),
            (&mut self.reload, RELOAD),
            (&mut self.reopen, REOPEN),
            (&mut self.upgrade, UPGRADE),
        ] {
            let cx = &mut Context::from_waker(Waker::noop());
            if waiting.poll_recv(cx).is_ready() {
                // It can fail only if that process has ended already.
                let _ = process::signal(successor, kind.as_raw_value());
                passed.push(kind);
            }
        }
        passed
    }
}

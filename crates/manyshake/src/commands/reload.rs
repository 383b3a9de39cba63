//! `manyshake reload`.

use crate::control::{Answer, ControlClient, ServerName};
use crate::event_loop;
use anyhow::{Result, anyhow, bail};
use clap::Args;
use manyshake_os::process;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::timeout;

/// A reload may have to wait for an upgrade, which has two minutes.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct ReloadFlags {
    /// Of several servers, the one that was started with this file
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    config: Option<PathBuf>,
    /// Of several servers, the one with this process ID
    #[arg(long)]
    pid: Option<u32>,
}

pub fn reload(flags: ReloadFlags) -> Result<()> {
    event_loop::runtime()?.block_on(async {
        let is_late = |_| anyhow!("the server has not answered in {TIMEOUT:?}; see its log");
        timeout(TIMEOUT, ask(flags)).await.map_err(is_late)?
    })
}

async fn ask(mut flags: ReloadFlags) -> Result<()> {
    loop {
        let server = find(&flags).await?;
        let pid = server.pid;
        match server.reload().await {
            Some(Answer::Reloaded { warnings }) => {
                (warnings.iter()).for_each(|it| eprintln!("warning: {}", printable(it)));
                let mut stdout = std::io::stdout();
                return Ok(writeln!(
                    stdout,
                    "process {pid} has reloaded its configuration"
                )?);
            }
            Some(Answer::Failed { error }) => {
                let error = printable(&error);
                bail!("the reload failed, so the old configuration stays: {error}")
            }
            Some(Answer::Replaced { pid }) => (flags.pid, flags.config) = (Some(pid), None),
            Some(Answer::Denied) => {
                bail!("only root and the user that process {pid} runs as may reload it; try sudo")
            }
            None => bail!("process {pid} has stopped serving before it answered"),
        }
    }
}

async fn find(flags: &ReloadFlags) -> Result<ControlClient> {
    let (names, mut found) = (ServerName::all()?, Vec::new());
    for name in &names {
        if flags.pid.is_none_or(|pid| pid == name.pid)
            && (flags.config.as_ref()).is_none_or(|path| name.has_config(path))
        {
            found.extend(name.connect().await);
        }
    }
    let is_own = |server: &ControlClient| server.user_id == process::user_id();
    if !process::is_root() && found.iter().any(is_own) {
        found.retain(is_own);
    }
    if found.len() > 1 {
        let pids = Vec::from_iter(found.iter().map(|server| server.pid.to_string())).join(", ");
        bail!("several servers are running, as processes {pids}; give --config or --pid");
    }
    found.pop().ok_or_else(|| match (flags.pid, &flags.config) {
        (Some(pid), _) => anyhow!("process {pid} is not a server that is running here"),
        (_, Some(path)) => anyhow!("no running server was started with {}", path.display()),
        _ => {
            anyhow!("no server is running here; for one in a container, run this in the container")
        }
    })
}

/// What another process has sent must not reach the terminal as a command.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "?")
}

//! The Unix socket over which `manyshake reload` asks a server, and learns the result.
//!
//! Its name is abstract, so it needs no folder and ends with its process. The name tells which
//! server it is, and the kernel tells each end who the other is. The client sends one byte, and the
//! server one [`Answer`]. Two releases speak this to each other, so it only ever gains fields.

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use manyshake_os::process;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

/// Followed by `PID/CONFIGURATION/RANDOM`. Nobody can take a name that cannot be guessed.
const PREFIX: &str = "manyshake/";
const RELOAD: u8 = b'r';
/// For a client to ask, and to take its answer.
const CLIENT_TIME: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: u64 = 16 << 20;

/// How a reload has gone.
#[derive(Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Answer {
    Reloaded {
        warnings: Vec<String>,
    },
    Failed {
        error: String,
    },
    /// An upgrade came first, and the process `pid` is to be asked.
    Replaced {
        pid: u32,
    },
    Denied,
}

/// The server's end. To drop it closes the socket.
pub struct ControlSocket {
    requests: UnboundedReceiver<ReloadRequest>,
    _accepting: JoinSet<()>,
}

/// A client that waits for its answer.
pub struct ReloadRequest(UnixStream);

impl ControlSocket {
    /// `config` is the server's file. A server that cannot have the socket runs without.
    pub fn open(config: Option<&Path>) -> Self {
        let ((sender, requests), mut accepting) = (unbounded_channel(), JoinSet::new());
        let bind = || {
            let mut random = [0; 8];
            aws_lc_rs::rand::fill(&mut random).map_err(|_| io::Error::other("no randomness"))?;
            let (pid, random) = (std::process::id(), u64::from_ne_bytes(random));
            let config = config.map(fingerprint).unwrap_or_default();
            UnixListener::bind(format!("\0{PREFIX}{pid}/{config}/{random:x}"))
        };
        match bind() {
            Ok(listener) => drop(accepting.spawn_local(accept(listener, sender))),
            Err(error) => tracing::warn!("`manyshake reload` cannot reach this server: {error}"),
        }
        Self {
            requests,
            _accepting: accepting,
        }
    }

    /// `None` if there is no socket.
    pub async fn next(&mut self) -> Option<ReloadRequest> {
        self.requests.recv().await
    }

    /// Sends those who wait on to the process `pid`.
    pub async fn hand_over(mut self, pid: u32) {
        while let Ok(request) = self.requests.try_recv() {
            request.answer(Answer::Replaced { pid }).await;
        }
    }
}

impl ReloadRequest {
    pub async fn answer(mut self, answer: Answer) {
        let text = serde_json::to_vec(&answer).unwrap_or_default();
        let _ = timeout(CLIENT_TIME, self.0.write_all(&text)).await;
    }
}

async fn accept(listener: UnixListener, requests: UnboundedSender<ReloadRequest>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // As for a signal, which cannot come from a process that has no ID in our namespace.
        let may_signal = stream.peer_cred().is_ok_and(|peer| {
            peer.pid() > Some(0) && [0, process::user_id()].contains(&peer.uid())
        });
        let (mut request, requests) = (ReloadRequest(stream), requests.clone());
        if !may_signal {
            request.answer(Answer::Denied).await;
            continue;
        }
        spawn_local(async move {
            if let Ok(Ok(RELOAD)) = timeout(CLIENT_TIME, request.0.read_u8()).await {
                let _ = requests.send(request);
            }
        });
    }
}

/// A socket that claims to be a server's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerName {
    pub pid: u32,
    config: String,
    name: String,
}

impl ServerName {
    /// Those in this network namespace.
    pub fn all() -> Result<Vec<Self>> {
        const TABLE: &str = "/proc/net/unix";
        let table = std::fs::read(TABLE).with_context(|| format!("cannot read {TABLE}"))?;
        let parse = |line: &str| {
            let name = line.split_once(" @")?.1;
            let mut parts = name.strip_prefix(PREFIX)?.split('/');
            Some(Self {
                pid: parts.next()?.parse().ok()?,
                config: parts.next()?.into(),
                name: name.into(),
            })
        };
        let mut all = Vec::from_iter(String::from_utf8_lossy(&table).lines().filter_map(parse));
        // Each accepted connection has its listener's name.
        all.sort();
        all.dedup();
        Ok(all)
    }

    pub fn has_config(&self, path: &Path) -> bool {
        self.config == fingerprint(path)
    }

    /// `None` unless the process that the name gives is at the other end.
    pub async fn connect(&self) -> Option<ControlClient> {
        let stream = UnixStream::connect(format!("\0{}", self.name)).await.ok()?;
        let peer = stream.peer_cred().ok()?;
        (peer.pid() == self.pid.try_into().ok()).then_some(ControlClient {
            pid: self.pid,
            user_id: peer.uid(),
            stream,
        })
    }
}

/// The command's end.
pub struct ControlClient {
    /// Both are the server's.
    pub pid: u32,
    pub user_id: u32,
    stream: UnixStream,
}

impl ControlClient {
    /// `None` if the server closes without an answer.
    pub async fn reload(mut self) -> Option<Answer> {
        // A server that denies us has closed already, and its answer is there all the same.
        let _ = self.stream.write_u8(RELOAD).await;
        let mut text = Vec::new();
        let _ = (self.stream.take(LONGEST_ANSWER).read_to_end(&mut text)).await;
        serde_json::from_slice(&text).ok()
    }
}

/// The same for each spelling of a file's folder. The file itself may be a link that moves.
fn fingerprint(config: &Path) -> String {
    let path = std::path::absolute(config).unwrap_or_else(|_| config.into());
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let real = folder
        .zip(path.file_name())
        .map(|(folder, name)| folder.join(name));
    let hash = digest(
        &SHA256,
        real.as_ref().unwrap_or(&path).as_os_str().as_bytes(),
    );
    hash.as_ref()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

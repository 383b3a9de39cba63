//! A backend for what nginx cannot check or cannot do.

#![forbid(unsafe_code)]

mod h1;
mod h2;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Parser;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

const BUFFER_LEN: usize = 128 << 10;

/// Answers `/N` with the file N, which has so many bytes. A request's body must be the file of its
/// length. With `/N?MS` it waits so long before it reads the body. WebSockets and gRPC streams get
/// their own bytes back.
#[derive(Parser)]
struct Flags {
    #[arg(value_parser = ["http", "h2c", "tcp"])]
    protocol: String,
    address: SocketAddr,
    /// Holds the files
    folder: PathBuf,
}

/// By length.
struct Files(HashMap<usize, Bytes>);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = &*Box::leak(Box::new(Flags::parse()));
    let files = &*Box::leak(Box::new(Files::read(flags)?));
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(flags.address)?;
    let listener = socket.listen(4096)?;
    loop {
        let (stream, _) = listener.accept().await?;
        // A fault closes the connection, which the client notices.
        tokio::spawn(async move {
            match &*flags.protocol {
                "http" => h1::serve(stream, files).await,
                "h2c" => h2::serve(stream, files).await,
                _ => echo(stream).await,
            }
        });
    }
}

async fn echo(mut stream: TcpStream) -> Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_LEN);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

impl Files {
    fn read(flags: &Flags) -> Result<Self> {
        let mut files = HashMap::from([(0, Bytes::new())]);
        for entry in flags.folder.read_dir()? {
            let entry = entry?;
            if let Ok(len) = entry.file_name().to_string_lossy().parse() {
                files.insert(len, std::fs::read(entry.path())?.into());
            }
        }
        Ok(Self(files))
    }

    fn get(&self, len: &str) -> Result<&Bytes> {
        self.0.get(&len.parse()?).context("there is no such file")
    }

    /// The body of the response, after any wait that `target` asks for.
    async fn response(&self, target: &str) -> Result<&Bytes> {
        let (path, wait) = target.split_once('?').unwrap_or((target, ""));
        if !wait.is_empty() {
            tokio::time::sleep(Duration::from_millis(wait.parse()?)).await;
        }
        self.get(path.trim_start_matches('/'))
    }
}

/// Takes `data` off the front of what is `expected`.
fn check(expected: &mut &[u8], data: &[u8]) -> Result<()> {
    ensure!(expected.starts_with(data), "a body has the wrong bytes");
    *expected = &expected[data.len()..];
    Ok(())
}

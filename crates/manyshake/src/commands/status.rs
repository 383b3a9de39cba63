//! `manyshake status`.

use crate::event_loop;
use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use manyshake_config::values::Address;
use manyshake_http::{Channel, Method, Origin, Piece, Request, h1};
use manyshake_metrics::Report;
use std::future::poll_fn;
use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 16 << 10;
const LONGEST_BODY: usize = 64 << 20;

#[derive(Args)]
pub struct StatusFlags {
    /// The server's admin port
    #[arg(long, value_name = "ADDR")]
    admin: Address,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn status(flags: &StatusFlags) -> Result<()> {
    let address = flags.admin.0;
    let report = event_loop::runtime()?.block_on(async {
        let is_late = |_| anyhow!("{address} has not answered in {TIMEOUT:?}");
        timeout(TIMEOUT, ask(address)).await.map_err(is_late)?
    })?;
    let text = match flags.json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false => manyshake_metrics::describe(&report),
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

async fn ask(address: SocketAddr) -> Result<Report> {
    let stream = TcpStream::connect(address).await.map_err(|error| {
        anyhow!("cannot reach {address}: {error}; give the address of a running server's --admin")
    })?;
    let report = read(stream, address).await;
    report.with_context(|| format!("{address} is not the admin port of a manyshake"))
}

async fn read(stream: TcpStream, address: SocketAddr) -> Result<Report> {
    let mut connection = h1::Connection::new(Box::new(stream), LONGEST_HEAD);
    connection.start(&Request::new(
        Method::GET,
        "/status.json".into(),
        address.to_string(),
    ));
    connection.send(Piece::last(""));
    poll_fn(|cx| connection.poll_flush(cx)).await?;
    let status = poll_fn(|cx| connection.poll_response(cx, LONGEST_HEAD))
        .await?
        .status;
    ensure!(status == 200, "it answered with status {status}");
    let mut body = Vec::new();
    loop {
        let piece = poll_fn(|cx| connection.poll_receive(cx, LONGEST_BODY)).await?;
        body.extend_from_slice(&piece.data);
        ensure!(body.len() <= LONGEST_BODY, "its answer is too long");
        if piece.end.is_some() {
            let report: Report = serde_json::from_slice(&body)?;
            ensure!(
                report.contains_key("manyshake_build_info"),
                "its answer has no version"
            );
            return Ok(report);
        }
    }
}

//! `manyshake status`.

use crate::event_loop;
use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use manyshake_config::values::Address;
use manyshake_http::{Channel, Method, Origin, Piece, Request, h1};
use manyshake_metrics::Report;
use serde::de::DeserializeOwned;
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
    let text = event_loop::runtime()?.block_on(async {
        let is_late = |_| anyhow!("{address} has not answered in {TIMEOUT:?}");
        timeout(TIMEOUT, text(address, flags.json))
            .await
            .map_err(is_late)?
    })?;
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

async fn text(address: SocketAddr, is_json: bool) -> Result<String> {
    let report: Report = ask(address, "/status.json").await?;
    ensure!(
        report.contains_key("manyshake_build_info"),
        "{address} is not the admin port of a manyshake: its answer has no version"
    );
    Ok(match is_json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false => {
            manyshake_metrics::describe(&ask(address, "/overview.json?rows=0").await?, &report)
        }
    })
}

async fn ask<T: DeserializeOwned>(address: SocketAddr, target: &str) -> Result<T> {
    let stream = TcpStream::connect(address).await.map_err(|error| {
        anyhow!("cannot reach {address}: {error}; give the address of a running server's --admin")
    })?;
    let answer = read(stream, address, target).await;
    answer.with_context(|| format!("{address} is not the admin port of a manyshake"))
}

async fn read<T: DeserializeOwned>(
    stream: TcpStream,
    address: SocketAddr,
    target: &str,
) -> Result<T> {
    let mut connection = h1::Connection::new(Box::new(stream), LONGEST_HEAD);
    connection.start(&Request::new(
        Method::GET,
        target.into(),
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
            return Ok(serde_json::from_slice(&body)?);
        }
    }
}

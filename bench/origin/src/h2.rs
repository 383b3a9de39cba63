//! HTTP/2 without TLS.

use crate::{Files, check};
use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::RecvStream;
use h2::server::{Builder, SendResponse};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Request, Response};
use tokio::net::TcpStream;

const WINDOW: u32 = 16 << 20;

pub async fn serve(stream: TcpStream, files: &'static Files) -> Result<()> {
    let mut builder = Builder::new();
    builder
        .initial_window_size(WINDOW)
        .initial_connection_window_size(WINDOW);
    let mut connection = builder.handshake(stream).await?;
    while let Some((request, response)) = connection.accept().await.transpose()? {
        match request.headers().get(CONTENT_TYPE) {
            Some(kind) if kind == "application/grpc" => tokio::spawn(echo(request, response)),
            _ => tokio::spawn(answer(request, response, files)),
        };
    }
    Ok(())
}

async fn answer(
    request: Request<RecvStream>,
    mut response: SendResponse<Bytes>,
    files: &Files,
) -> Result<()> {
    let (head, mut upload) = request.into_parts();
    let len = head.headers.get(CONTENT_LENGTH);
    let mut expected = &files.get(len.map_or(Ok("0"), |len| len.to_str())?)?[..];
    let target = head.uri.path_and_query().map_or("", |all| all.as_str());
    let body = files.response(target).await?;
    while let Some(data) = next(&mut upload).await? {
        check(&mut expected, &data)?;
    }
    ensure!(expected.is_empty(), "a body is cut short");
    let head = Response::builder().header(CONTENT_LENGTH, body.len());
    let mut download = response.send_response(head.body(())?, false)?;
    Ok(download.send_data(body.clone(), true)?)
}

async fn echo(mut request: Request<RecvStream>, mut response: SendResponse<Bytes>) -> Result<()> {
    let head = Response::builder().header(CONTENT_TYPE, "application/grpc");
    let mut messages = response.send_response(head.body(())?, false)?;
    while let Some(data) = next(request.body_mut()).await? {
        messages.send_data(data, false)?;
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse()?, 0.into())]);
    Ok(messages.send_trailers(trailers)?)
}

async fn next(body: &mut RecvStream) -> Result<Option<Bytes>> {
    let data = body.data().await.transpose()?;
    let len = data.as_ref().map_or(0, Bytes::len);
    body.flow_control().release_capacity(len)?;
    Ok(data)
}

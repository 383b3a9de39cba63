//! HTTP/1.1 messages as hyper reads them, and as we do. The fuzz targets use these too.

use crate::support::{List, Message, WIDE, list, skip_head, write, write_in_parts};
use fastrand::Rng;
use hyper::body::{Body, Incoming};
use hyper::{client, server, service::service_fn};
use manyshake_http::{Method, Piece, Request, h1};
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex};
use tokio::task::spawn_local;

/// Gives each of `answers` to one request, and then closes.
pub fn backend(answers: &[Vec<u8>], seed: u64) -> DuplexStream {
    let ((near, mut far), answers) = (duplex(WIDE), answers.to_vec());
    spawn_local(async move {
        for answer in answers {
            if skip_head(&mut far).await {
                write_in_parts(&mut far, &answer, &mut Rng::with_seed(seed)).await;
            }
        }
    });
    near
}

pub async fn responses_by_us(io: DuplexStream, count: usize) -> Vec<Message> {
    let (mut origin, mut read) = (h1::Connection::new(Box::new(io), 64 << 10), Vec::new());
    for _ in 0..count {
        origin.start(&Request::new(Method::GET, "/".into(), "a.test".into()));
        write(&mut origin, Piece::last("")).await.unwrap();
        read.extend(Message::response(&mut origin).await);
    }
    read
}

pub async fn requests_by_hyper(bytes: &[u8]) -> Vec<Message> {
    let (mut near, far) = duplex(WIDE);
    near.write_all(bytes).await.unwrap();
    near.shutdown().await.unwrap();
    hyper_server(far).await
}

pub async fn hyper_server(io: DuplexStream) -> Vec<Message> {
    let read = &RefCell::new(Vec::new());
    let service = service_fn(|request: http::Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let message =
            from_hyper(format!("{} {}", head.method, head.uri), &head.headers, body).await?;
        read.borrow_mut().push(message);
        Ok::<_, hyper::Error>(http::Response::new(String::new()))
    });
    let mut builder = server::conn::http1::Builder::new();
    let _ = builder
        .half_close(true)
        .serve_connection(ForHyper(io), service)
        .await;
    read.take()
}

pub async fn responses_by_hyper(io: DuplexStream, count: usize) -> Vec<Message> {
    let (mut sender, connection) = client::conn::http1::Builder::new()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(ForHyper(io))
        .await
        .unwrap();
    spawn_local(connection);
    let mut read = Vec::new();
    for _ in 0..count {
        let request = http::Request::get("/")
            .header("host", "a.test")
            .body(String::new());
        let _ = sender.ready().await;
        if let Ok(response) = sender.send_request(request.unwrap()).await {
            let (head, body) = response.into_parts();
            read.extend(from_hyper(head.status.as_u16().to_string(), &head.headers, body).await);
        }
    }
    read
}

async fn from_hyper(
    start: String,
    headers: &http::HeaderMap,
    mut body: Incoming,
) -> hyper::Result<Message> {
    let to_list = |map: &http::HeaderMap| -> List {
        list(
            map.iter()
                .map(|(name, value)| (name.as_ref(), value.as_ref())),
        )
    };
    let mut message = Message {
        start,
        fields: to_list(headers),
        ..Message::default()
    };
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
        match frame?.into_data() {
            Ok(data) => message.body.extend_from_slice(&data),
            Err(frame) => message.trailers = to_list(frame.trailers_ref().unwrap()),
        }
    }
    Ok(message)
}

/// A folded line may become any number of spaces (RFC 9112, section 5.2).
pub fn unfolded(mut message: Message) -> Message {
    for (_, value) in &mut message.fields {
        let words = value
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        *value = words.collect::<Vec<_>>().join(&b' ');
    }
    message
}

struct ForHyper(DuplexStream);

impl hyper::rt::Read for ForHyper {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut out: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut room = vec![0; out.remaining().min(8192)];
        let mut buffer = ReadBuf::new(&mut room);
        ready!(Pin::new(&mut self.0).poll_read(cx, &mut buffer))?;
        out.put_slice(buffer.filled());
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Write for ForHyper {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

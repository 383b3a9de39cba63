//! Answers one HTTP request with a short text: for the built-in page and the admin port.

use manyshake_os::stream::Stream;
use std::io;
use std::time::Duration;
use tokio::task::spawn_local;
use tokio::time::timeout;

const WELCOME: &str = "manyshake is working: this page reached you over TLS.\n\n\
    To put it in front of your own server:\n\n    \
    manyshake serve --listen [::]:443 --cert site.pem --key site.key --to 127.0.0.1:8080\n";
const MAX_HEAD_LEN: usize = 16 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// A status line's code and reason, and a body.
pub type Answer = (&'static str, String);

/// Starts the built-in page, and returns a connection to it.
pub fn start() -> io::Result<Stream> {
    let (ours, its) = Stream::pair()?;
    spawn_local(answer(its, |_| ("200 OK", WELCOME.into())));
    Ok(ours)
}

/// Reads a request from `stream`, sends what `route` gives for its path, and closes.
pub async fn answer(stream: Stream, route: impl FnOnce(&str) -> Answer) {
    let _ = timeout(TIME_LIMIT, exchange(&stream, route)).await;
}

/// The bytes of a response after which the connection closes.
pub fn response((status, body): &Answer, with_body: bool) -> String {
    let (len, body) = (body.len(), if with_body { body.as_str() } else { "" });
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
         Content-Length: {len}\r\nConnection: close\r\n\r\n{body}"
    )
}

async fn exchange(stream: &Stream, route: impl FnOnce(&str) -> Answer) -> io::Result<()> {
    let (mut buffer, mut len) = (vec![0; MAX_HEAD_LEN], 0);
    let response = loop {
        match stream.read(&mut buffer[len..]).await? {
            0 => return Ok(()),
            count => len += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..len]) {
            Ok(httparse::Status::Partial) if len < buffer.len() => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request
                    .path
                    .and_then(|target| target.split('?').next())
                    .unwrap_or("/");
                break response(&route(path), request.method != Some("HEAD"));
            }
            _ => break response(&("400 Bad Request", "Bad request.\n".into()), true),
        }
    };
    stream.write_all(response.as_bytes()).await?;
    // Closing on unread bytes would reset the connection, and could cost the client the answer.
    stream.shut_down();
    while stream.read(&mut buffer).await? > 0 {}
    Ok(())
}

//! A runtime, servers on pipes, and messages in a form that can be compared.

use manyshake_http::{
    Channel, Ending, Error, Fields, Handler, Limits, Origin, Piece, Response, h1, h2,
};
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

pub const LIMITS: Limits = Limits {
    head_bytes: 64 << 10,
    head_time: Duration::from_secs(10),
    idle_time: Duration::from_secs(60),
    send_time: Duration::from_secs(60),
    streams: 100,
};

/// A pipe that no test fills.
pub const WIDE: usize = 16 << 20;

/// Runs `test` on a clock that moves only when every task waits, so that a hang fails at once.
pub fn run(test: impl Future<Output = ()>) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let limited = async { timeout(Duration::from_secs(86_400), test).await };
    LocalSet::new().block_on(&runtime, limited).expect("a hang");
}

/// Returns once every other task has done what it can.
pub async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

pub fn serve_h1(
    app: &Rc<impl Handler + 'static>,
    pipe: usize,
) -> (DuplexStream, JoinHandle<Ending>) {
    let ((near, mut far), app) = (duplex(pipe), app.clone());
    (
        near,
        spawn_local(async move { h1::serve(&mut far, &*app, &LIMITS).await }),
    )
}

pub fn serve_h2(
    app: &Rc<impl Handler + 'static>,
    pipe: usize,
) -> (DuplexStream, JoinHandle<Ending>) {
    let ((near, mut far), app) = (duplex(pipe), app.clone());
    (
        near,
        spawn_local(async move { h2::serve(&mut far, &*app, &LIMITS).await }),
    )
}

/// All that `io` gives until it closes, as text and without `Date` lines.
pub async fn read_text(io: &mut DuplexStream) -> String {
    let mut text = String::new();
    io.read_to_string(&mut text).await.unwrap();
    let lines = text.split_inclusive('\n');
    lines.filter(|line| !line.starts_with("Date: ")).collect()
}

/// Takes the head of a request, or returns false if `io` closes first.
pub async fn skip_head(io: &mut DuplexStream) -> bool {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let Ok(byte) = io.read_u8().await else {
            return false;
        };
        head.push(byte);
    }
    true
}

/// Writes `bytes` in parts of random size, each of which the other end reads by itself.
pub async fn write_in_parts(io: &mut DuplexStream, mut bytes: &[u8], rng: &mut fastrand::Rng) {
    let most = [1, 7, 100, 10_000][rng.usize(..4)].max(bytes.len() / 200);
    while !bytes.is_empty() {
        let part;
        (part, bytes) = bytes.split_at(rng.usize(1..=most).min(bytes.len()));
        if io.write_all(part).await.is_err() {
            return;
        }
        tokio::task::yield_now().await;
    }
}

/// Names are in lower case and sorted. The values of one name keep their order.
pub type List = Vec<(String, Vec<u8>)>;

pub fn list<'a>(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> List {
    let owned = |(name, value): (&[u8], &[u8])| {
        (str::from_utf8(name).unwrap().to_lowercase(), value.to_vec())
    };
    let mut list: List = fields.map(owned).collect();
    list.retain(|(name, _)| Fields::is_end_to_end(name) && name != "date");
    list.sort_by(|a, b| a.0.cmp(&b.0));
    list
}

pub fn fields(list: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Fields {
    let mut fields = Fields::default();
    list.iter()
        .for_each(|(name, value)| fields.push(name, value));
    fields
}

/// A whole request or response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// The method and target, or the status.
    pub start: String,
    pub fields: List,
    pub body: Vec<u8>,
    pub trailers: List,
}

impl Message {
    /// Reads the body that follows a head.
    pub async fn read(
        start: String,
        fields: &Fields,
        from: &mut dyn Channel,
    ) -> Result<Self, Error> {
        let mut body = Vec::new();
        loop {
            let piece = poll_fn(|cx| from.poll_receive(cx, 64 << 10)).await?;
            body.extend_from_slice(&piece.data);
            if let Some(trailers) = piece.end {
                let (fields, trailers) = (list(fields.iter()), list(trailers.iter()));
                return Ok(Self {
                    start,
                    fields,
                    body,
                    trailers,
                });
            }
        }
    }

    /// Reads the final response.
    pub async fn response(origin: &mut dyn Origin) -> Result<Self, Error> {
        loop {
            let head = next_head(origin).await?;
            if !head.is_interim() {
                return Self::read(head.status.to_string(), &head.fields, origin).await;
            }
        }
    }
}

pub async fn next_head(origin: &mut dyn Origin) -> Result<Response, Error> {
    poll_fn(|cx| origin.poll_response(cx, 64 << 10)).await
}

pub async fn write(to: &mut dyn Channel, piece: Piece) -> Result<(), Error> {
    to.send(piece);
    poll_fn(|cx| to.poll_flush(cx)).await
}

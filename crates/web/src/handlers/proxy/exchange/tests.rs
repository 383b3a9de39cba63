use super::*;
use manyshake_http::{Channel, Length, Method, Piece};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;

const TIMEOUTS: RequestTimeouts = RequestTimeouts {
    request_body: Duration::from_secs(10),
    first_byte: Duration::from_secs(20),
    idle: Duration::from_secs(30),
};

/// A client or a backend that says what it has to, and then falls silent.
#[derive(Default)]
struct MockPeer {
    heads: VecDeque<u16>,
    pieces: VecDeque<Piece>,
    /// Statuses and data, with a `.` for the end of the body.
    received: String,
}

fn peer(heads: &[u16], pieces: &[&'static str]) -> MockPeer {
    let piece = |text: &&'static str| {
        text.strip_suffix('.')
            .map_or(Piece::more(*text), Piece::last)
    };
    MockPeer {
        heads: heads.iter().copied().collect(),
        pieces: pieces.iter().map(piece).collect(),
        ..MockPeer::default()
    }
}

impl Channel for MockPeer {
    fn poll_receive(&mut self, _: &mut Context<'_>, _: usize) -> Poll<Result<Piece, Error>> {
        (self.pieces.pop_front()).map_or(Poll::Pending, |piece| Poll::Ready(Ok(piece)))
    }

    fn send(&mut self, piece: Piece) {
        self.received += str::from_utf8(&piece.data).unwrap();
        self.received.extend(piece.end.map(|_| '.'));
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn read_size_hint(&self) -> usize {
        1024
    }
}

impl Client for MockPeer {
    fn respond(&mut self, response: Response) {
        self.received += &format!("{} ", response.status);
    }

    fn presence(&mut self, _: &mut Context<'_>) -> ClientStatus {
        ClientStatus::Waiting
    }
}

impl Origin for MockPeer {
    fn poll_response(&mut self, _: &mut Context<'_>, _: usize) -> Poll<Result<Response, Error>> {
        (self.heads.pop_front()).map_or(Poll::Pending, |it| Poll::Ready(Ok(Response::new(it))))
    }
}

fn post() -> Request {
    Request {
        length: Length::Unknown,
        ..Request::new(Method::POST, "/".into(), "a.test".into())
    }
}

/// How the exchange ends, and after how many seconds.
async fn run(
    request: &Request,
    retry: &mut RetryBuffer,
    client: &mut MockPeer,
    backend: &mut MockPeer,
) -> (Result<(), Abort>, u64) {
    let (start, mut timer) = (Instant::now(), pin!(tokio::time::sleep(Duration::ZERO)));
    let mut exchange = ProxyExchange::new(request, retry);
    let result =
        poll_fn(|cx| exchange.poll(cx, client, backend, timer.as_mut(), || TIMEOUTS)).await;
    (result, start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn both_bodies_and_every_head_pass() {
    let (mut client, mut backend) = (peer(&[], &["a", "b."]), peer(&[103, 200], &["c", "d."]));
    let end = run(
        &post(),
        &mut RetryBuffer::default(),
        &mut client,
        &mut backend,
    )
    .await;
    assert!(matches!(end, (Ok(()), 0)));
    assert_eq!([client.received, backend.received], ["103 200 cd.", "ab."]);
}

#[tokio::test(start_paused = true)]
async fn each_silence_has_its_own_limit_and_is_blamed_on_the_silent_side() {
    let end = async |mut client, mut backend| {
        run(
            &post(),
            &mut RetryBuffer::default(),
            &mut client,
            &mut backend,
        )
        .await
    };
    let (partial, whole) = (|| peer(&[], &["a"]), || peer(&[], &["a."]));
    let (silent, begun) = (|| peer(&[], &[]), || peer(&[200], &["b"]));
    assert!(matches!(
        end(partial(), silent()).await,
        (Err(Abort::Client(Some(408))), 10)
    ));
    assert!(matches!(
        end(whole(), silent()).await,
        (Err(Abort::BackendTimeout), 20)
    ));
    assert!(matches!(
        end(whole(), begun()).await,
        (Err(Abort::BackendTimeout), 30)
    ));
    assert!(matches!(
        end(partial(), begun()).await,
        (Err(Abort::Idle), 30)
    ));
    assert!(matches!(
        end(partial(), peer(&[413], &["."])).await,
        (Ok(()), 0)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_client_is_told_to_continue_if_the_backend_ignores_its_expect() {
    let (mut request, mut client) = (post(), peer(&[], &[]));
    request.fields.push("Expect", "100-continue");
    let end = run(
        &request,
        &mut RetryBuffer::default(),
        &mut client,
        &mut peer(&[], &[]),
    )
    .await;
    assert_eq!((client.received.as_str(), end.1), ("100 ", 11));
}

#[tokio::test(start_paused = true)]
async fn a_second_backend_gets_the_whole_body() {
    let (mut retry, mut client) = (RetryBuffer::default(), peer(&[], &["a", "b."]));
    assert!(
        run(&post(), &mut retry, &mut client, &mut peer(&[], &[]))
            .await
            .0
            .is_err()
    );
    assert!(retry.rewind());
    let mut backend = peer(&[204], &["."]);
    assert!(
        run(&post(), &mut retry, &mut client, &mut backend)
            .await
            .0
            .is_ok()
    );
    assert_eq!(backend.received, "ab.");
}

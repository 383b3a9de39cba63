//! Messages over HTTP/2, from raw frames and from our own client.

use crate::app::{App, pattern};
use crate::frames::*;
use crate::support::{
    LIMITS, Message, WIDE, fields, list, next_head, run, serve_h2, settle, write,
};
use h2::Reason;
use manyshake_http::h2::{Connection, Stream};
use manyshake_http::{Client, Error, Handler, Length, Method, Piece, Request, Response};
use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

async fn connect(app: &Rc<App>) -> Connection {
    let io = Box::new(serve_h2(app, 5000).0);
    Connection::new(io, "https", LIMITS.head_bytes)
        .await
        .unwrap()
}

fn request(method: Method, target: &str) -> Request {
    Request::new(method, target.into(), "a".into())
}

async fn start(method: Method, target: &str) -> Stream {
    connect(&App::new())
        .await
        .start(&request(method, target))
        .unwrap()
}

#[test]
fn bodies_larger_than_every_window_pass_with_their_trailers() {
    run(async {
        let (app, data) = (App::new(), pattern(0, 3 << 20));
        let connection = connect(&app).await;
        let upload = Request {
            length: Length::Unknown,
            ..request(Method::PUT, "/%2e//a;b?c")
        };
        let (mut stream, trailers) = (
            connection.start(&upload).unwrap(),
            fields(&[("x-sum", "1")]),
        );
        write(
            &mut stream,
            Piece {
                data: data.clone().into(),
                end: Some(trailers.clone()),
            },
        )
        .await
        .unwrap();
        assert_eq!(Message::response(&mut stream).await.unwrap().body, b"ok");
        let heard = &app.whole.take()[0];
        assert!(heard.start == "PUT /%2e//a;b?c" && heard.body == data);
        assert_eq!(heard.trailers, list(trailers.iter()));

        let mut stream = connection
            .start(&request(Method::GET, "/bytes/3145728"))
            .unwrap();
        assert!(Message::response(&mut stream).await.unwrap().body == data);
    });
}

#[test]
fn cookies_are_joined_and_set_cookies_are_not() {
    run(async {
        let app = App::new();
        let crumbs = fields(&[("cookie", "a=1"), ("other", "x"), ("cookie", "b=2")]);
        let request = Request {
            fields: crumbs,
            ..request(Method::GET, "/trailers")
        };
        let response = Message::response(&mut connect(&app).await.start(&request).unwrap())
            .await
            .unwrap();
        assert_eq!(
            app.seen.take()[0].fields,
            fields(&[("other", "x"), ("cookie", "a=1; b=2")])
        );
        assert_eq!(
            fields(&response.fields),
            fields(&[("set-cookie", "a=1"), ("set-cookie", "b=2")])
        );
        assert_eq!(fields(&response.trailers), fields(&[("grpc-status", "0")]));
    });
}

#[test]
fn a_response_of_nothing_but_a_head_is_one_frame() {
    run(async {
        for path in ["/head/1", "/status/304"] {
            let mut frames = Raw::new(&App::new(), WIDE, &[get(1, path, &[])])
                .await
                .receive()
                .await;
            frames.retain(|frame| frame.stream == 1);
            let frames: Vec<_> = frames
                .iter()
                .map(|frame| (frame.kind, frame.flags))
                .collect();
            assert_eq!(frames, [(HEADERS, END_HEADERS | END_STREAM)]);
        }
    });
}

#[test]
fn head_gets_the_length_and_no_body() {
    run(async {
        let mut stream = start(Method::HEAD, "/status/200").await;
        let head = next_head(&mut stream).await.unwrap();
        let rest = Message::read(String::new(), &head.fields, &mut stream)
            .await
            .unwrap();
        assert_eq!((head.length, rest.body.len()), (Some(4), 0));
    });
}

#[test]
fn an_interim_response_does_not_wait_for_the_final_one() {
    run(async {
        let (mut stream, began) = (start(Method::GET, "/hints").await, Instant::now());
        let hints = next_head(&mut stream).await.unwrap();
        assert_eq!(
            (hints.status, hints.fields),
            (103, fields(&[("link", "</a>")]))
        );
        assert_eq!(began.elapsed(), Duration::ZERO);
        assert_eq!(Message::response(&mut stream).await.unwrap().body, b"late");
    });
}

#[test]
fn a_response_that_is_cut_or_of_the_wrong_length_is_an_error() {
    run(async {
        for target in ["/cut", "/length/3", "/length/5"] {
            let result = Message::response(&mut start(Method::GET, target).await).await;
            assert!(
                matches!(result, Err(Error::H2(error)) if error.is_reset()),
                "{target}"
            );
        }
    });
}

#[test]
fn dropping_a_stream_tells_the_server() {
    run(async {
        let app = App::new();
        let connection = connect(&app).await;
        let stream = connection
            .start(&request(Method::GET, "/until-gone"))
            .unwrap();
        settle().await;
        assert_eq!((app.held(), connection.streams()), (1, 1));
        drop(stream);
        settle().await;
        assert_eq!(
            (app.held(), connection.streams(), connection.is_open()),
            (0, 0, true)
        );
        sleep(2 * LIMITS.idle_time).await;
        assert!(!connection.is_open());
    });
}

#[test]
fn a_head_over_the_limit_gets_431_and_the_connection_goes_on() {
    run(async {
        let connection = connect(&App::new()).await;
        for (len, status) in [(LIMITS.head_bytes, 431), (LIMITS.head_bytes - 1000, 200)] {
            let fields = fields(&[("a", "b".repeat(len))]);
            let mut stream = connection
                .start(&Request {
                    fields,
                    ..request(Method::GET, "/")
                })
                .unwrap();
            assert_eq!(next_head(&mut stream).await.unwrap().status, status);
        }
    });
}

#[test]
fn a_body_that_is_not_as_announced_never_looks_whole() {
    run(async {
        let data = |flags, text: &str| frame(DATA, flags, 1, text.as_bytes());
        for (rest, is_whole) in [
            (data(END_STREAM, "c"), true),
            (data(END_STREAM, ""), false),
            (data(END_STREAM, "cd"), false),
            ([data(0, "c"), data(END_STREAM, "d")].concat(), false),
            (headers(1, &[("x-sum", "1")], END_STREAM), false),
            (frame(RST_STREAM, 0, 1, &[0; 4]), false),
        ] {
            let app = App::new();
            let mut raw = Raw::new(
                &app,
                WIDE,
                &[post(1, &[("content-length", "3")]), data(0, "ab")],
            )
            .await;
            raw.receive().await;
            raw.ask(&[rest]).await;
            assert_eq!(
                (app.whole.take().len(), app.held()),
                (usize::from(is_whole), 0)
            );
            assert_eq!(body(&raw.ask(&[get(3, "/", &[])]).await, 3), b"ok");
        }
    });
}

/// Keeps the bytes of a body as they come, and answers an error with its status.
#[derive(Default)]
struct Listener(RefCell<Vec<u8>>);

impl Handler for Listener {
    async fn handle(&self, _: Box<Request>, client: &mut dyn Client) {
        let status = loop {
            match poll_fn(|cx| client.poll_receive(cx, 1000)).await {
                Ok(piece) => {
                    self.0.borrow_mut().extend(piece.data);
                    if piece.end.is_some() {
                        break 200;
                    }
                }
                Err(error) => break error.status().unwrap_or(500),
            }
        };
        client.reply(Response::plain(status, None)).await;
    }
}

#[test]
fn the_last_announced_byte_waits_for_the_end_of_the_stream() {
    run(async {
        for (rest, heard) in [("", "abc"), ("d", "ab")] {
            let listener = Rc::new(Listener::default());
            let first = [
                post(1, &[("content-length", "3")]),
                frame(DATA, 0, 1, b"abc"),
            ];
            let mut raw = Raw::new(&listener, WIDE, &first).await;
            raw.receive().await;
            assert_eq!(*listener.0.borrow(), b"ab");
            raw.ask(&[frame(DATA, END_STREAM, 1, rest.as_bytes())])
                .await;
            assert_eq!(listener.0.take(), heard.as_bytes());
        }
    });
}

#[test]
fn trailers_over_the_limit_get_431() {
    run(async {
        for (count, answer) in [(1900, "200"), (2000, "431")] {
            let frames = [
                post(1, &[]),
                headers(1, &vec![("a", ""); count], END_STREAM),
            ];
            let mut raw = Raw::new(&Rc::new(Listener::default()), WIDE, &frames).await;
            assert!(body(&raw.receive().await, 1).starts_with(answer.as_bytes()));
        }
    });
}

#[test]
fn blanks_around_a_value_are_dropped() {
    run(async {
        let app = App::new();
        let mut raw = Raw::new(&app, WIDE, &[get(1, "/", &[("a", " b c\t")])]).await;
        raw.receive().await;
        assert_eq!(app.seen.take()[0].fields, fields(&[("a", "b c")]));
    });
}

/// The handler must not see `request`, which is on stream 1, and the client must be told.
async fn assert_refused(request: Vec<u8>) {
    let app = App::new();
    let frames = Raw::new(&app, WIDE, std::slice::from_ref(&request))
        .await
        .receive()
        .await;
    let errors = [reasons(&frames, RST_STREAM), reasons(&frames, GOAWAY)].concat();
    let is_told = errors.contains(&Reason::PROTOCOL_ERROR) || body(&frames, 1).starts_with(b"40");
    assert!(
        is_told && app.seen.take().is_empty(),
        "{}",
        request.escape_ascii()
    );
}

#[test]
fn what_would_mean_more_in_http1_is_refused() {
    run(async {
        for field in [
            ("content-length", "1"),
            ("content-length", "+0"),
            ("transfer-encoding", "chunked"),
            ("connection", "close"),
            ("host", "b"),
            ("a", "b\r\nc: d"),
            ("a: b\r\nc", "d"),
            ("a b", "c"),
            ("", "c"),
        ] {
            assert_refused(get(1, "/", &[field])).await;
        }
        for path in ["a", "*", "/ HTTP/1.1", "/\r\n", "http://b/"] {
            assert_refused(get(1, path, &[])).await;
        }
        assert_refused(post(1, &[("content-length", "1"), ("content-length", "2")])).await;
        assert_refused([post(1, &[("content-length", "0")]), frame(DATA, 0, 1, b"a")].concat())
            .await;
        assert_refused(headers(
            1,
            &[(":method", "CONNECT"), (":authority", "a:1")],
            0,
        ))
        .await;
    });
}

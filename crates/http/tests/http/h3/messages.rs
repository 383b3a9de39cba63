//! Requests and responses, from the `h3` crate and from raw frames.

use super::codecs::decode;
use super::network::Network;
use super::raw::*;
use crate::app::{App, pattern};
use crate::generate;
use crate::support::{LIMITS, List, Message, fields, list, run, write};
use ::h3::client::SendRequest;
use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName};
use manyshake_http::h3::Code;
use manyshake_http::{Client, Handler, Length, Piece, Request, Response};
use std::rc::Rc;
use std::time::Duration;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

type Sender = SendRequest<h3_quinn::OpenStreams, Bytes>;

/// Sends back a request's fields, body and trailers.
struct Echo;

impl Handler for Echo {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        let heard = Message::read(String::new(), &request.fields, client)
            .await
            .unwrap();
        let mut response = Response {
            fields: request.fields,
            ..Response::new(200)
        };
        response
            .fields
            .push("X-Start", format!("{} {}", request.method, request.target));
        client.respond(response);
        let end = Some(fields(&heard.trailers));
        write(
            client,
            Piece {
                data: heard.body.into(),
                end,
            },
        )
        .await
        .unwrap();
    }
}

async fn connect(network: &Network, app: &Rc<impl Handler + 'static>) -> Sender {
    let connection = h3_quinn::Connection::new(network.dial(app).await.unwrap());
    let (mut driver, sender) = h3::client::new(connection).await.unwrap();
    spawn_local(async move { driver.wait_idle().await });
    sender
}

fn header_map(list: &List) -> HeaderMap {
    let convert = |(name, value): &(String, Vec<u8>)| {
        (
            name.parse::<HeaderName>().unwrap(),
            value[..].try_into().unwrap(),
        )
    };
    list.iter().map(convert).collect()
}

fn listed(headers: &HeaderMap) -> List {
    list(
        headers
            .iter()
            .map(|(name, value)| (name.as_ref(), value.as_bytes())),
    )
}

async fn assert_echoes(mut sender: Sender, message: Message) {
    let (method, target) = message.start.split_once(' ').unwrap();
    let mut head = http::Request::builder()
        .method(method)
        .uri(format!("https://a{target}"))
        .body(())
        .unwrap();
    *head.headers_mut() = header_map(&message.fields);
    let mut stream = sender.send_request(head).await.unwrap();
    for part in message.body.chunks(5000) {
        stream
            .send_data(Bytes::copy_from_slice(part))
            .await
            .unwrap();
    }
    if !message.trailers.is_empty() {
        stream
            .send_trailers(header_map(&message.trailers))
            .await
            .unwrap();
    }
    stream.finish().await.unwrap();

    let (mut head, mut body) = (stream.recv_response().await.unwrap(), Vec::new());
    while let Some(data) = stream.recv_data().await.unwrap() {
        body.extend_from_slice(data.chunk());
    }
    let start = head.headers_mut().remove("x-start").unwrap();
    let echo = Message {
        start: String::from_utf8(start.as_bytes().into()).unwrap(),
        fields: listed(head.headers()),
        body,
        trailers: listed(&stream.recv_trailers().await.unwrap().unwrap_or_default()),
    };
    assert!(
        echo == message,
        "{:?} for {:?}",
        echo.fields,
        message.fields
    );
}

#[test]
fn seeded_messages_pass_whole_through_loss_and_reordering() {
    run(async {
        let (network, rng) = (Network::new(), &mut fastrand::Rng::with_seed(3));
        let sender = connect(&network, &Rc::new(Echo)).await;
        let mut messages: Vec<_> = (0..150).map(|_| generate::request(rng)).collect();
        // Larger than every window.
        messages[0].body = pattern(0, 2_200_000);
        for message in &mut messages {
            message
                .fields
                .dedup_by(|a, b| a.0 == "cookie" && b.0 == "cookie");
        }
        network.set(|path| (path.delay, path.loss) = (Duration::from_millis(10), 0.05));
        let exchanges: Vec<_> = messages
            .into_iter()
            .map(|message| spawn_local(assert_echoes(sender.clone(), message)))
            .collect();
        for exchange in exchanges {
            exchange.await.unwrap();
        }
    });
}

#[test]
fn the_h3_crate_agrees_on_the_static_table_and_the_huffman_code() {
    run(async {
        let indexed = |index: u8| {
            if index < 63 {
                vec![0, 0, 0xc0 | index]
            } else {
                vec![0, 0, 0xff, index - 63]
            }
        };
        let mut all: Vec<_> = (0..99)
            .flat_map(|index| decode(&indexed(index)).unwrap())
            .collect();
        all.retain(|(name, _)| name[0] != b':');
        let bytes = (b' '..=0xff)
            .chain([b'\t', b'a'])
            .filter(|&byte| byte != 0x7f);
        all.push((b"x-bytes".into(), bytes.collect()));
        // Lengths around each step of the integers' encodings.
        for len in [6, 7, 8, 126, 127, 128, 254, 255, 256, 17_000] {
            all.push((vec![b'n'; len], vec![b'v'; len]));
        }
        let fields = list(all.iter().map(|(name, value)| (&name[..], &value[..])));
        let message = Message {
            start: "GET /".into(),
            fields,
            ..Message::default()
        };
        assert_echoes(connect(&Network::new(), &Rc::new(Echo)).await, message).await;
    });
}

#[test]
fn an_interim_response_does_not_wait_for_the_final_one() {
    run(async {
        let mut sender = connect(&Network::new(), &App::new()).await;
        let (head, began) = (
            http::Request::get("https://a/hints").body(()),
            Instant::now(),
        );
        let mut stream = sender.send_request(head.unwrap()).await.unwrap();
        stream.finish().await.unwrap();
        let hints = stream.recv_response().await.unwrap();
        assert_eq!(
            (hints.status().as_u16(), fields(&listed(hints.headers()))),
            (103, fields(&[("link", "</a>")]))
        );
        assert!(began.elapsed() < Duration::from_secs(1));
        assert_eq!(stream.recv_response().await.unwrap().status(), 200);
    });
}

#[test]
fn cookies_are_joined_and_a_get_has_no_body_once_it_has_ended() {
    run(async {
        let app = App::new();
        let raw = Raw::new(&app).await;
        let crumbs = [("cookie", "a=1"), ("te", "trailers"), ("cookie", "b=2")];
        assert_eq!(
            raw.ask(&request("GET", "/", &crumbs)).await,
            Answer::ok("ok")
        );
        let seen = &app.seen.take()[0];
        assert_eq!(
            (&seen.fields, seen.length, seen.wants_trailers),
            (&fields(&[("cookie", "a=1; b=2")]), Length::Absent, true)
        );

        let (_output, input) = raw.start(&get("/status/200")).await;
        assert_eq!(answer(input).await, Answer::ok("body"));
        assert_eq!(app.seen.take()[0].length, Length::Unknown);
    });
}

#[test]
fn a_response_has_the_body_that_it_announces_or_is_reset() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        assert_eq!(
            raw.ask(&request("HEAD", "/status/200", &[])).await,
            Answer::ok("")
        );
        assert_eq!(
            raw.ask(&get("/status/304")).await,
            Answer::Whole(304, Vec::new())
        );
        for path in ["/cut", "/length/3", "/length/5"] {
            assert_eq!(
                raw.ask(&get(path)).await,
                Answer::reset(Code::InternalError)
            );
        }
        assert_eq!(raw.ask(&get("/length/4")).await, Answer::ok("four"));
    });
}

#[test]
fn an_early_answer_stops_the_upload_without_an_error() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let (output, input) = raw.start(&request("POST", "/status/413", &[])).await;
        assert_eq!(answer(input).await.status(), Some(413));
        assert_eq!(
            output.stopped().await.unwrap(),
            Some(number_of(Code::NoError))
        );
    });
}

#[test]
fn a_body_that_is_not_as_announced_never_ends_for_the_handler() {
    run(async {
        let app = App::new();
        let (raw, malformed) = (Raw::new(&app).await, || Answer::reset(Code::MessageError));
        let trailers = |name| frame(HEADERS, &section(&[(name, "1")]));
        for (rest, expected) in [
            (
                Some([frame(UNKNOWN, b"x"), frame(DATA, b"c"), trailers("x")].concat()),
                Answer::ok("ok"),
            ),
            (Some(Vec::new()), malformed()),
            (Some(frame(DATA, b"cd")), malformed()),
            (
                Some([frame(DATA, b"c"), frame(DATA, b"d")].concat()),
                malformed(),
            ),
            (Some(trailers("x")), malformed()),
            (
                Some([frame(DATA, b"c"), trailers(":path")].concat()),
                malformed(),
            ),
            (None, Answer::reset(Code::RequestIncomplete)),
        ] {
            let start = [
                request("POST", "/", &[("content-length", "3")]),
                frame(DATA, b"ab"),
            ];
            let (mut output, input) = raw.start(&start.concat()).await;
            sleep(Duration::from_millis(50)).await;
            match rest {
                Some(rest) => output.write_all(&rest).await.unwrap(),
                None => output.reset(number_of(Code::RequestCancelled)).unwrap(),
            }
            drop(output);
            assert_eq!(answer(input).await, expected);
            assert_eq!(
                (app.whole.take().len(), app.held()),
                (expected.status().iter().len(), 0)
            );
        }
    });
}

#[test]
fn the_last_announced_byte_waits_for_the_end_of_the_stream() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let head = request("POST", "/echo", &[("content-length", "3")]);
        let (output, mut input) = raw.start(&[head, frame(DATA, b"abc")].concat()).await;
        sleep(Duration::from_millis(50)).await;
        let so_far = input.read_chunk(usize::MAX, true).await.unwrap().unwrap();
        assert!(so_far.bytes.ends_with(&frame(DATA, b"ab")));
        drop(output);
        assert_eq!(input.read_to_end(99).await.unwrap(), frame(DATA, b"c"));
    });
}

#[test]
fn what_would_mean_more_in_http1_is_refused() {
    run(async {
        let app = App::new();
        let raw = Raw::new(&app).await;
        let fields = [
            ("content-length", "1"),
            ("content-length", "+0"),
            ("transfer-encoding", "chunked"),
            ("connection", "close"),
            ("te", "gzip"),
            ("host", "b"),
            ("a", "b\r\nc: d"),
            ("a: b\r\nc", "d"),
            ("a b", "c"),
            ("", "c"),
            (":path", "/"),
            (":authority", "a"),
            (":status", "200"),
        ];
        let mut requests = fields.map(|field| request("GET", "/", &[field])).to_vec();
        requests.extend(["", "a", "*", "/ HTTP/1.1", "/\r\n", "http://b/"].map(get));
        let (method, scheme, path, host) = (
            (":method", "GET"),
            (":scheme", "https"),
            (":path", "/"),
            ("host", "a"),
        );
        for fields in [
            &[scheme, path, host][..],
            &[method, path, host],
            &[method, scheme, host],
            &[method, scheme, path],
            &[method, scheme, host, path],
            &[(":method", "CONNECT"), (":authority", "a:1")],
        ] {
            requests.push(frame(HEADERS, &section(fields)));
        }
        let capital = [section(&[method, scheme, path, host]), b"\x21A\0".into()];
        requests.extend([
            frame(HEADERS, &capital.concat()),
            request("G T", "/", &[]),
            request(
                "PUT",
                "/",
                &[("content-length", "1"), ("content-length", "0")],
            ),
            [
                request("PUT", "/", &[("content-length", "0")]),
                frame(DATA, b"a"),
            ]
            .concat(),
        ]);
        for request in requests {
            let answer = raw.ask(&request).await;
            let is_told = matches!(answer.status(), Some(400 | 405))
                || answer == Answer::reset(Code::MessageError);
            assert!(
                is_told && app.seen.take().is_empty(),
                "{}",
                request.escape_ascii()
            );
        }
        let with_host = frame(HEADERS, &section(&[method, scheme, path, host]));
        assert_eq!(raw.ask(&with_host).await, Answer::ok("ok"));
    });
}

#[test]
fn a_head_over_the_limit_gets_431_and_the_connection_goes_on() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let long = |len| request("GET", "/", &[("a", &"b".repeat(len))]);
        // Each of these takes one byte until it is decoded.
        let many = request("GET", "/", &[("accept", "*/*"); 2000]);
        let announced = [number(HEADERS), number(1 << 40)].concat();
        let endless = [announced.clone(), vec![0; 512]].concat();
        for (request, status) in [
            (long(LIMITS.head_bytes), 431),
            (many, 431),
            (endless, 431),
            (long(LIMITS.head_bytes - 1000), 200),
        ] {
            assert_eq!(raw.ask(&request).await.status(), Some(status));
        }
        // Section 7.1: the stream ends within the frame.
        let _input = raw.send(&announced).await;
        raw.assert_closes(Code::FrameError).await;
    });
}

#[test]
fn a_target_over_the_limit_gets_414_however_its_head_is_split() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let request = get(&"/a".repeat(LIMITS.head_bytes));
        for cut in 1..24 {
            let (mut output, input) = raw.start(&request[..cut]).await;
            sleep(Duration::from_millis(200)).await;
            // The server may have stopped it by now.
            let _ = output.write_all(&request[cut..]).await;
            assert_eq!(answer(input).await.status(), Some(414), "{cut}");
        }
    });
}

#[test]
fn a_client_that_cancels_is_seen_to_have_gone() {
    run(async {
        let app = App::new();
        let raw = Raw::new(&app).await;
        let inputs = [
            raw.send(&get("/until-gone")).await,
            raw.send(&get("/bytes/100000000")).await,
        ];
        sleep(Duration::from_secs(1)).await;
        assert!(app.held() >= 3);
        drop(inputs);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(app.held(), 0);
        assert_eq!(raw.ask(&get("/")).await, Answer::ok("ok"));
    });
}

#[test]
fn an_upload_is_stopped_only_once_its_answer_has_arrived() {
    run(async {
        let network = Network::with(|client| _ = client.stream_receive_window(5000u32.into()));
        let raw = Raw::on(&network, &App::new()).await;
        let (output, input) = raw.start(&request("POST", "/bytes/20000", &[])).await;
        let stop = spawn_local(output.stopped());
        sleep(Duration::from_secs(1)).await;
        assert!(!stop.is_finished());
        assert!(answer(input).await == Answer::ok(pattern(0, 20_000)));
        assert_eq!(stop.await.unwrap(), Ok(Some(number_of(Code::NoError))));
    });
}

#[test]
fn an_extended_connect_is_a_get_with_an_upgrade_and_then_a_tunnel() {
    run(async {
        let app = App::new();
        let raw = Raw::new(&app).await;
        let connect = |path, protocol| {
            let head = request("CONNECT", path, &[(":protocol", protocol)]);
            [head, frame(DATA, b"frames")].concat()
        };
        assert_eq!(
            raw.ask(&connect("/tunnel", "websocket")).await,
            Answer::ok("frames")
        );
        let seen = app.seen.take().remove(0);
        assert_eq!((seen.method.as_str(), seen.length), ("GET", Length::Absent));
        assert_eq!(seen.upgrade.unwrap(), b"websocket");
        assert_eq!(
            raw.ask(&connect("/", "websocket")).await.status(),
            Some(501)
        );
        assert_eq!(app.whole.take()[0].body, b"");
        assert_eq!(
            raw.ask(&connect("/tunnel", "connect-udp")).await.status(),
            Some(501)
        );
    });
}

#[test]
fn a_browser_may_finish_an_upload_that_is_answered_but_not_take_for_ever() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let head = request("POST", "/status/413", &[("sec-fetch-mode", "cors")]);
        let (mut output, input) = raw.start(&head).await;
        assert_eq!(answer(input).await.status(), Some(413));
        let (began, part) = (Instant::now(), frame(DATA, &[0; 50_000]));
        while output.write_all(&part).await.is_ok() {
            sleep(Duration::from_secs(1)).await;
        }
        assert!((30..33).contains(&began.elapsed().as_secs()));
    });
}

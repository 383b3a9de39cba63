//! What is made of an HTTP/1 backend's answers.

use crate::support::{LIMITS, Message, WIDE, run, write};
use manyshake_http::{Error, Method, Piece, Request, h1};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::coop;

async fn asked(method: Method, answer: &[u8]) -> (h1::Connection, DuplexStream) {
    let (near, mut far) = duplex(WIDE);
    let mut origin = h1::Connection::new(Box::new(near), LIMITS.head_bytes);
    origin.start(&Request::new(method, "/".into(), "a".into()));
    write(&mut origin, Piece::last("")).await.unwrap();
    far.write_all(answer).await.unwrap();
    (origin, far)
}

/// The backend closes after `answer`.
async fn read(answer: &[u8]) -> Result<Message, Error> {
    let (mut origin, _) = asked(Method::GET, answer).await;
    Message::response(&mut origin).await
}

#[test]
fn what_old_servers_send_is_taken() {
    run(async {
        for (answer, value) in [
            (&b"HTTP/1.0 200 OK\nA: b\n\nbody"[..], &b"b"[..]),
            (b"\r\n\nHTTP/1.1  200\r\nA : b\r\n\r\nbody", b"b"),
            (
                b"HTTP/1.1 200 Tr\xe8s bien\r\nA: \xe9\xff\r\n\r\nbody",
                b"\xe9\xff",
            ),
            (b"HTTP/1.1 200 OK\r\nA: b\r\n c\r\n\r\nbody", b"b   c"),
            (
                b"HTTP/1.1 200 OK\nA: b\nContent-Length: 4, 4\nContent-Length: 4\n\nbody!",
                b"b",
            ),
            (
                b"HTTP/1.1 200 OK\nA: b\nTransfer-Encoding: identity\n\nbody",
                b"b",
            ),
            (
                b"HTTP/1.1 200 OK\nA: b\nTransfer-Encoding: chunked\n\n4 \nbody\n0\n\n",
                b"b",
            ),
        ] {
            let message = read(answer).await.unwrap();
            assert_eq!(message.fields, [("a".into(), value.to_vec())]);
            assert_eq!(message.body, b"body");
        }
    });
}

#[test]
fn an_answer_with_two_meanings_is_an_error() {
    run(async {
        for rest in [
            "200 OK\r\nContent-Length: 1\r\nContent-Length: 2",
            "200 OK\r\nContent-Length: -1",
            "200 OK\r\nTransfer-Encoding: gzip",
            "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\r\n0",
            "099 Low",
            "101 Not asked for\r\nUpgrade: x\r\nConnection: Upgrade",
        ] {
            let result = read(format!("HTTP/1.1 {rest}\r\n\r\nab").as_bytes()).await;
            assert!(matches!(result, Err(Error::Malformed(_))), "{rest}");
        }
        let large = format!(
            "HTTP/1.1 200 OK\r\nA: {}\r\n\r\n",
            "b".repeat(LIMITS.head_bytes)
        );
        assert!(matches!(read(large.as_bytes()).await, Err(Error::TooLarge)));
    });
}

#[test]
fn an_answer_cut_at_any_byte_is_an_error() {
    run(async {
        for rest in [
            "Content-Length: 2\r\n\r\nab",
            "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nA: b\r\n\r\n",
        ] {
            let answer = format!("HTTP/1.1 200 OK\r\n{rest}").into_bytes();
            assert_eq!(read(&answer).await.unwrap().body, b"ab");
            for len in 0..answer.len() {
                assert!(
                    matches!(read(&answer[..len]).await, Err(Error::Closed)),
                    "{len}"
                );
            }
        }
    });
}

#[test]
fn a_connection_is_used_again_only_if_nothing_is_in_doubt() {
    run(async {
        for (method, answer, is_reusable) in [
            (Method::GET, "1.1 200 OK\nContent-Length: 1\n\na", true),
            (Method::HEAD, "1.1 200 OK\nContent-Length: 9\n\n", true),
            (
                Method::GET,
                "1.1 304 Same\nTransfer-Encoding: chunked\n\n",
                true,
            ),
            (
                Method::GET,
                "1.0 204 None\nConnection: keep-alive\n\n",
                true,
            ),
            (Method::GET, "1.0 204 None\n\n", false),
            (Method::GET, "1.1 204 None\nConnection: close\n\n", false),
            (Method::HEAD, "1.1 200 OK\nContent-Length: 1\n\na", false),
            (
                Method::GET,
                "1.1 200 OK\nContent-Length: 3\nTransfer-Encoding: chunked\n\n0\n\n",
                false,
            ),
        ] {
            let (mut origin, far) = asked(method, format!("HTTP/{answer}").as_bytes()).await;
            Message::response(&mut origin).await.unwrap();
            assert_eq!(origin.is_reusable(), is_reusable, "{answer}");
            drop(far);
            assert!(!origin.is_reusable());
        }
    });
}

#[test]
fn a_task_that_has_spent_its_budget_still_sees_what_has_come() {
    run(async {
        let (mut origin, mut far) = asked(Method::GET, b"HTTP/1.1 204 None\r\n\r\n").await;
        Message::response(&mut origin).await.unwrap();
        assert!(origin.is_reusable());
        far.write_all(b"HTTP/1.1 408 Late\r\n\r\n").await.unwrap();
        while coop::has_budget_remaining() {
            coop::consume_budget().await;
        }
        assert!(!origin.is_reusable());
    });
}

#[test]
fn a_request_is_unsent_until_its_first_byte_is_taken() {
    run(async {
        let (mut origin, far) = asked(Method::GET, b"").await;
        assert!(!origin.is_unsent());
        drop(far);
        let request = Request::new(Method::POST, "/".into(), "a".into());
        origin.start(&request);
        assert!(write(&mut origin, Piece::last("")).await.is_err());
        assert!(origin.is_unsent());

        let (near, mut far) = duplex(1);
        let mut origin = h1::Connection::new(Box::new(near), LIMITS.head_bytes);
        origin.start(&request);
        let take_one = async move { far.read_u8().await.unwrap() };
        let (result, _) = tokio::join!(write(&mut origin, Piece::last("")), take_one);
        assert!(result.is_err() && !origin.is_unsent());
    });
}

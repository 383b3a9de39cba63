//! What a client sends is what the backend gets, and the other way round.

use super::{Proxy, each_pair};
use crate::support::http::{Message, Protocol, Version};
use crate::support::{assert_same, random_bytes};

#[test]
fn bodies_pass_between_every_client_and_every_backend() {
    for protocol in Protocol::each() {
        let Proxy { server, backend } = Proxy::with(protocol, "", "");
        let _backend = backend.answer(|request| Message::ok(request.body));
        for version in Version::each() {
            let mut client = version.connect(&server);
            for len in [0, 1, 16_384, 70_001, 2 << 20] {
                let body = random_bytes(len as u64, len);
                let response = client.fetch(&Message::post("/").body(&body));
                assert_eq!(response.status, 200);
                assert_same(&response.body, &body);
            }
        }
    }
}

#[test]
fn trailers_pass_both_ways() {
    each_pair("", "", |version, proxy| {
        let mut client = version.connect(&proxy.server);
        let request = Message::post("/").field("te", "trailers").body("question");
        let mut front = client.send(&request.trailer("checksum", "1"));
        let mut back = proxy.backend.accept();
        let request = back.whole_request();
        assert_eq!(request.text(), "question");
        assert_eq!(request.fields.get("te"), Some("trailers"));
        assert_eq!(request.trailers.get("checksum"), Some("1"));

        back.respond(&Message::ok("answer").trailer("grpc-status", "0"));
        let response = front.response();
        assert_eq!(response.text(), "answer");
        assert_eq!(response.trailers.get("grpc-status"), Some("0"));
    });
}

#[test]
fn methods_targets_hosts_and_values_pass_byte_for_byte() {
    const VALUE: &[u8] = b"caf\xe9 \t\"a,  b\"\\;";
    each_pair("", "", |version, proxy| {
        for target in ["/a%2fb%2F/../c//d;e=%zz?q=+%20&&[]=?", "/?", "//x/./"] {
            let request = Message::request("PROPFIND", target).host("LocalHost:99");
            let fill = |head: Message| head.field("x", VALUE).field("x", "").field("x", "2");
            let (request, response) =
                proxy.pass(version, &fill(request), &fill(Message::response(599)));
            assert_eq!(
                [&request.method, &request.target, &request.host],
                ["PROPFIND", target, "LocalHost:99"]
            );
            assert_eq!(response.status, 599);
            assert_eq!(request.fields.bytes("x"), [VALUE, b"", b"2"]);
            assert_eq!(response.fields.bytes("x"), [VALUE, b"", b"2"]);
        }
    });
}

#[test]
fn cookies_from_http2_are_joined_and_set_cookie_never_is() {
    let request = Message::get("/")
        .field("cookie", "a=1")
        .field("cookie", "b=2");
    let response = Message::ok("")
        .field("set-cookie", "a=1")
        .field("set-cookie", "b=2");
    each_pair("", "", |version, proxy| {
        let (request, response) = proxy.pass(version, &request, &response);
        assert_eq!(response.fields.all("set-cookie"), ["a=1", "b=2"]);
        if version != Version::Http1 {
            assert_eq!(request.fields.all("cookie"), ["a=1; b=2"]);
        }
    });
}

#[test]
fn responses_with_no_body_keep_both_connections() {
    each_pair("", "", |version, proxy| {
        let mut client = version.connect(&proxy.server);
        for (method, status, length) in [
            ("HEAD", 200, Some("7")),
            ("GET", 204, None),
            ("GET", 304, None),
            ("GET", 200, Some("0")),
        ] {
            let mut front = client.send(&Message::request(method, "/"));
            let mut back = proxy.backend.accept();
            assert_eq!(back.connection, 0);
            let head = length
                .iter()
                .fold(Message::response(status), |head, length| {
                    head.field("content-length", length)
                });
            back.respond(&head);
            let response = front.response();
            assert_eq!((response.status, response.text()), (status, ""));
            assert_eq!(response.fields.get("content-length"), length);
        }
    });
}

#[test]
fn clients_that_share_a_worker_and_a_pool_never_get_each_others_bytes() {
    for protocol in Protocol::each_plain() {
        let Proxy { server, backend } = Proxy::with(protocol, "", "");
        let _backend = backend.answer(|request| Message::ok(request.body));
        std::thread::scope(|scope| {
            for (seed, version) in (0..4).flat_map(|_| Version::each()).enumerate() {
                let mut client = version.connect(&server);
                let mut rng = fastrand::Rng::with_seed(seed as u64);
                scope.spawn(move || {
                    for _ in 0..15 {
                        let body = random_bytes(rng.u64(..), rng.usize(..50_000));
                        assert_same(&client.fetch(&Message::post("/").body(&body)).body, &body);
                    }
                });
            }
        });
    }
}

#[test]
fn only_their_size_limits_the_fields_of_a_message() {
    let fill = |message: Message| {
        let add = |it: Message, name: String| it.field(&name, "1").trailer(&name, "2");
        (0..1000)
            .map(|number| format!("x{number}"))
            .fold(message, add)
    };
    each_pair("", "", |version, proxy| {
        let request = fill(Message::post("/").field("te", "trailers").body("a"));
        let (request, response) = proxy.pass(version, &request, &fill(Message::ok("b")));
        for message in [request, response] {
            assert_eq!(message.fields.get("x999"), Some("1"));
            assert_eq!(message.trailers.0.len(), 1000);
        }
    });
    let names: Vec<_> = (1..1000).map(|number| format!("X{number}")).collect();
    let request = fill(Message::post("/")).field("connection", names.join(","));
    let (request, _) = Proxy::new().pass(Version::Http1, &request, &Message::ok(""));
    let kept = ["x0", "x1", "x999"].map(|name| request.fields.get(name));
    assert_eq!(kept, [Some("1"), None, None]);
}

#[test]
fn a_post_with_no_body_says_so() {
    each_pair("", "", |version, proxy| {
        let zero = Some("0");
        for (method, length) in [
            ("POST", zero),
            ("PUT", zero),
            ("PATCH", zero),
            ("GET", None),
        ] {
            let head = Message::request(method, "/");
            let (request, _) = proxy.pass(version, &head, &Message::ok(""));
            assert_eq!(request.fields.get("content-length"), length);
            if version != Version::Http1 {
                // The end of the stream is then in a frame of its own.
                let mut front = version.connect(&proxy.server).start(&head);
                front.finish();
                let mut back = proxy.backend.accept();
                assert_eq!(back.request.fields.get("content-length"), length);
                back.respond(&Message::ok(""));
                front.response();
            }
        }
    });
}

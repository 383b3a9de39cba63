//! The headers that the proxy adds, changes and drops.

use super::{Proxy, each_pair};
use crate::support::http::{Fields, Message, Protocol, Version};
use crate::support::*;
use std::io::Write;

fn forged() -> Message {
    Message::get("/")
        .field("x-forwarded-for", "192.0.2.1")
        .field("x-forwarded-proto", "http")
        .field("x_forwarded_host", "forged.test")
        .field("forwarded", "for=192.0.2.1")
}

fn forwarding(fields: &Fields) -> [Option<&str>; 4] {
    [
        "x-forwarded-for",
        "x-forwarded-proto",
        "x_forwarded_host",
        "forwarded",
    ]
    .map(|name| fields.get(name))
}

#[test]
fn the_backend_is_told_who_asked_and_not_what_a_stranger_claims() {
    each_pair(
        "trusted_proxies = '10.0.0.0/8'",
        "via = true",
        |version, proxy| {
            let (request, _) = proxy.pass(
                version,
                &forged().field("via", "1.1 other"),
                &Message::ok(""),
            );
            assert_eq!(
                forwarding(&request.fields),
                [Some("127.0.0.1"), Some("https"), None, None]
            );
            let number = match version {
                Version::Http1 => "1.1",
                Version::Http2 => "2",
                Version::Http3 => "3",
            };
            assert_eq!(
                request.fields.all("via"),
                [format!("1.1 other, {number} manyshake")]
            );
        },
    );
}

#[test]
fn via_is_off_and_forwarding_headers_can_be_turned_off() {
    each_pair("", "forwarding_headers = false", |version, proxy| {
        let (request, _) = proxy.pass(version, &forged(), &Message::ok(""));
        assert!(request.fields.is_empty(), "{request:?}");
    });
}

#[test]
fn trust_goes_by_the_address_in_a_proxy_header() {
    let global = "accept_proxy_from = '127.0.0.1'\ntrusted_proxies = ['127.0.0.1', '10.0.0.0/8']";
    let proxy = Proxy::with(Protocol::Http, global, "");
    let believed = [
        Some("192.0.2.1, 10.0.0.1"),
        Some("http"),
        Some("forged.test"),
        Some("for=192.0.2.1"),
    ];
    for (addresses, wanted) in [
        ("TCP4 10.0.0.1 10.0.0.2", believed),
        ("TCP6 ::ffff:10.0.0.1 ::ffff:10.0.0.2", believed),
        (
            "TCP6 2001:db8::1 2001:db8::2",
            [Some("2001:db8::1"), Some("https"), None, None],
        ),
    ] {
        for version in [Version::Http1, Version::Http2] {
            let mut socket = dial(proxy.server.address);
            write!(socket, "PROXY {addresses} 1234 443\r\n").unwrap();
            let mut front = version.over(&Tls::new(), socket).send(&forged());
            let mut back = proxy.backend.accept();
            assert_eq!(forwarding(&back.request.fields), wanted);
            back.respond(&Message::ok(""));
            front.response();
        }
    }
}

#[test]
fn rules_remove_set_and_add_in_both_directions_and_a_routes_follow_the_sites() {
    let rules = "{ remove = ['Gone'], set = { Fixed = 'new' }, add = { More = 'site' } }";
    let site = format!(
        "request_headers = {rules}\nresponse_headers = {rules}\n[[site.route]]\n\
         request_headers = {{ add = {{ more = 'route' }}, set = {{ Host = 'inner.test' }} }}\n\
         response_headers.add.more = 'route'"
    );
    let fill = |head: Message| {
        let names = ["gone", "fixed", "more", "gone", "fixed"].into_iter();
        names.fold(head, |head, name| head.field(name, "old"))
    };
    each_pair("", &site, |version, proxy| {
        let (request, response) =
            proxy.pass(version, &fill(Message::get("/")), &fill(Message::ok("")));
        assert_eq!(request.host, "inner.test");
        for fields in [request.fields, response.fields] {
            assert_eq!(fields.get("gone"), None);
            assert_eq!(fields.all("fixed"), ["new"]);
            assert_eq!(fields.all("more"), ["old", "site", "route"]);
        }
    });
}

#[test]
fn hop_by_hop_headers_are_dropped_both_ways() {
    let names = ["private", "keep-alive", "proxy-connection"];
    let fill = |head: Message| {
        let head = head.field("connection", "Private");
        names.iter().fold(head, |head, name| head.field(name, "1"))
    };
    let (request, response) = Proxy::new().pass(
        Version::Http1,
        &fill(Message::get("/")),
        &fill(Message::ok("")),
    );
    for name in names.into_iter().chain(["connection"]) {
        assert_eq!(
            [request.fields.get(name), response.fields.get(name)],
            [None; 2]
        );
    }
}

#[test]
fn server_timing_is_optional_and_comes_as_a_header_and_a_trailer() {
    each_pair(
        "",
        "[[site.route]]\npath = '/timed'\nserver_timing = true",
        |version, proxy| {
            let get = |target| {
                let request = Message::get(target).field("te", "trailers");
                proxy.pass(version, &request, &Message::ok("body")).1
            };
            assert_eq!(get("/").fields.get("server-timing"), None);
            let response = get("/timed");
            assert_eq!(response.text(), "body");
            for fields in [response.fields, response.trailers] {
                let times = fields.get("server-timing").unwrap().split(", ");
                let (names, times): (Vec<_>, Vec<_>) =
                    times.map(|time| time.split_once(";dur=").unwrap()).unzip();
                assert_eq!(names, ["connect", "backend", "total"]);
                let time = |position: usize| times[position].parse::<f64>().unwrap();
                assert!((time(0) + time(1) - time(2)).abs() < 0.01, "{times:?}");
            }
        },
    );
}

#[test]
fn what_a_rule_takes_out_does_not_pass_in_hints_or_trailers() {
    let site = "request_headers.set.user = 'guest'\nresponse_headers.remove = 'secret'";
    each_pair(
        "",
        &format!("{site}\nearly_hints_http1 = true"),
        |version, proxy| {
            let request = Message::post("/").field("te", "trailers").body("a");
            let (mut front, mut back) = proxy.ask(version, &request.trailer("user", "root"));
            assert!(back.request.trailers.is_empty());
            back.respond(&Message::response(103).field("secret", "1"));
            back.respond(&Message::ok("b").trailer("secret", "1"));
            assert!(front.head().fields.is_empty());
            assert!(front.response().trailers.is_empty());
        },
    );
}

#[test]
fn no_trailer_is_announced_to_a_client_that_will_not_get_it() {
    let proxy = Proxy::with(Protocol::Http, "", "server_timing = true");
    let (_, response) = proxy.pass(Version::Http1, &Message::get("/"), &Message::ok("body"));
    assert!(response.fields.get("server-timing").is_some());
    assert_eq!(response.fields.get("trailer"), None);
}

#[test]
fn a_request_rule_covers_every_spelling_that_cgi_reads_as_one() {
    let site = "forwarding_headers = false\n\
        request_headers = { set.X-User = 'guest', remove = ['X_Role', 'X-B3-*'] }\n\
        response_headers.remove = ['x-debug-*']";
    let gone = [
        "x_user",
        "x.user",
        "x-role",
        "x_role",
        "x-b3-traceid",
        "x_b3_spanid",
    ];
    each_pair("", site, |version, proxy| {
        let request = (gone
            .iter()
            .chain(&["x.forwarded.for", "x~real~ip", "x-users", "x-b3"]))
        .fold(Message::post("/").body("a"), |it, name| {
            it.field(name, "forged")
        });
        let request = gone.iter().fold(request, |it, name| it.trailer(name, "1"));
        let response = Message::ok("")
            .field("X-Debug-Id", "1")
            .field("x-debugs", "1");
        let (mut request, response) = proxy.pass(version, &request, &response);
        request
            .fields
            .0
            .retain(|(name, _)| name != "Transfer-Encoding");
        assert_eq!(
            format!("{:?}", request.fields).to_lowercase(),
            r#"{"x-users": "forged", "x-b3": "forged", "x-user": "guest"}"#
        );
        assert!(request.trailers.is_empty(), "{request:?}");
        let kept = ["x-debug-id", "x-debugs"].map(|name| response.fields.get(name));
        assert_eq!(kept, [None, Some("1")]);
    });
}

#[test]
fn a_trusted_proxy_cannot_pass_on_a_lookalike_of_our_headers() {
    let proxy = Proxy::with(Protocol::Http, "trusted_proxies = '127.0.0.1'", "");
    let names = ["X_Forwarded_For", "X-Forwarded.Proto"];
    let request = names
        .iter()
        .fold(Message::get("/"), |it, name| it.field(name, "forged"));
    let (request, _) = proxy.pass(Version::Http1, &request, &Message::ok(""));
    assert_eq!(names.map(|name| request.fields.get(name)), [None; 2]);
}

#[test]
fn a_star_that_would_do_nothing_is_an_error() {
    for rule in [
        "remove = 'X-*-Id'",
        "remove = '*-Id*'",
        "set.'X-*' = '1'",
        "add.'*' = '1'",
    ] {
        for direction in ["request", "response"] {
            let setup = Setup::site("", &format!("{direction}_headers.{rule}"));
            setup.run("check").fails(1, &["config.toml:", "`X-B3-*`"]);
        }
    }
}

#[test]
fn a_backends_alt_svc_does_not_pass_in_hints_or_trailers() {
    each_pair("", "early_hints_http1 = true", |version, proxy| {
        let (mut front, mut back) = proxy.ask(version, &Message::get("/").field("te", "trailers"));
        back.respond(&Message::response(103).field("alt-svc", "clear"));
        back.respond(&Message::ok("b").trailer("alt-svc", "clear"));
        assert!(front.head().fields.is_empty());
        assert!(front.response().trailers.is_empty());
    });
}

#[test]
fn a_backends_alt_svc_is_replaced_on_every_version() {
    let response = Message::ok("").field("alt-svc", "h3=\":1\"");
    let proxy = Proxy::new();
    let own = format!("h3=\":{}\"; ma=86400", proxy.server.address.port());
    for version in Version::each() {
        let (_, response) = proxy.pass(version, &Message::get("/"), &response);
        assert_eq!(response.fields.all("alt-svc"), [&own]);
    }
    let proxy = Proxy::with(Protocol::Http, "http3 = false", "");
    let (_, response) = proxy.pass(Version::Http2, &Message::get("/"), &response);
    assert_eq!(response.fields.get("alt-svc"), None);
}

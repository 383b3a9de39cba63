//! A gRPC call may be quiet for as long as its own deadline allows.

use super::Proxy;
use crate::support::http::{Message, Protocol, Version};

const STRICT: &str = "timeouts.first_byte = '200ms'\ntimeouts.request_body = '200ms'";
const STREAMING: [Version; 2] = [Version::Http2, Version::Http3];

fn call() -> Message {
    Message::post("/Watch").field("content-type", "application/grpc")
}

#[test]
fn a_quiet_call_outlasts_the_limits_and_ends_at_its_own_deadline() {
    for setting in ["", "buffer = true"] {
        let proxy = Proxy::with(Protocol::H2c, STRICT, setting);
        for version in STREAMING {
            let watches = [
                proxy.ask(version, &call().body("watch")),
                proxy.begin(version, &call()),
                proxy.begin(version, &call().field("grpc-timeout", "1H")),
            ];
            let (mut front, mut back) = proxy.begin(version, &call().field("grpc-timeout", "600m"));
            let response = front.response();
            assert_eq!(
                (response.status, response.fields.get("grpc-status")),
                (200, Some("4"))
            );
            back.wait_until_abandoned();
            for (mut front, mut back) in watches {
                back.start_response(&Message::response(200));
                back.send("event");
                assert_eq!(front.head().status, 200);
                front.assert_receives("event");
                drop(front);
                back.wait_until_abandoned();
            }
        }
        assert_eq!(proxy.server.metric("backend_failures_total"), 0);
    }
}

#[test]
fn a_call_with_no_deadline_ends_at_the_idle_limit_and_is_no_failure() {
    let proxy = Proxy::with(Protocol::H2c, "", "timeouts.idle = '300ms'");
    for version in STREAMING {
        let (mut front, _back) = proxy.begin(version, &call());
        assert_eq!(front.response().status, 504);
    }
    assert_eq!(proxy.server.metric("backend_failures_total"), 0);
}

#[test]
fn a_client_gains_nothing_by_claiming_grpc_of_an_http1_backend() {
    let proxy = Proxy::with(Protocol::Http, STRICT, "buffer = true");
    let request = call().field("grpc-timeout", "1H");
    let mut unfinished = Version::Http2.connect(&proxy.server).start(&request);
    assert_eq!(unfinished.response().status, 408);
    assert_eq!(proxy.backend.connections(), 0);
    let (mut front, _back) = proxy.ask(Version::Http2, &request.body("watch"));
    assert_eq!(front.response().status, 504);
}

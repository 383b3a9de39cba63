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

//! 100 Continue and 103 Early Hints.

use super::each_pair;
use crate::support::http::{Message, Version};

const LINK: &str = "</a.css>; rel=preload";

fn expecting() -> Message {
    Message::post("/")
        .field("expect", "100-continue")
        .field("content-length", "4")
}

#[test]
fn a_client_is_told_to_continue_whether_or_not_the_backend_says_so() {
    each_pair("", "", |version, proxy| {
        let exchanges = [(); 2].map(|()| proxy.begin(version, &expecting()));
        for ((mut front, mut back), says_so) in exchanges.into_iter().zip([true, false]) {
            assert_eq!(back.request.fields.get("expect"), Some("100-continue"));
            if says_so {
                back.respond(&Message::response(100));
            }
            assert_eq!(front.head().status, 100);
            front.send("body");
            front.finish();
            assert_eq!(back.whole_request().text(), "body");
            back.respond(&Message::ok("thanks"));
            assert_eq!(front.response().text(), "thanks");
        }
    });
}

#[test]
fn a_backend_can_refuse_an_upload_before_it_is_sent() {
    each_pair("", "", |version, proxy| {
        let (mut front, mut back) = proxy.begin(version, &expecting());
        back.respond(&Message::response(401));
        assert_eq!(front.response().status, 401);
    });
}

#[test]
fn a_backends_hints_are_passed_on_at_once_but_to_http1_only_if_set() {
    for setting in ["", "early_hints_http1 = true"] {
        each_pair("", setting, |version, proxy| {
            let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
            back.respond(&Message::response(103).field("link", LINK));
            if version != Version::Http1 || !setting.is_empty() {
                let hints = front.head();
                assert_eq!((hints.status, hints.fields.get("link")), (103, Some(LINK)));
            }
            back.respond(&Message::ok(""));
            assert_eq!(front.head().status, 200);
        });
    }
}

#[test]
fn a_routes_hints_are_sent_before_the_backend_answers() {
    let route = format!("[[site.route]]\npath = '/page'\nearly_hints = ['{LINK}']");
    each_pair("", &route, |version, proxy| {
        for target in ["/page", "/other"] {
            let (mut front, mut back) = proxy.ask(version, &Message::get(target));
            if version != Version::Http1 && target == "/page" {
                let hints = front.head();
                assert_eq!((hints.status, hints.fields.get("link")), (103, Some(LINK)));
            }
            back.respond(&Message::ok(""));
            assert_eq!(front.head().status, 200);
        }
    });
}

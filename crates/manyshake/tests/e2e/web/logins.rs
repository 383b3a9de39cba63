//! NTLM and Negotiate, which sign in a backend's connection and not a request.

use super::Proxy;
use crate::support::http::{Connection, HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const OPENING: &str = "NTLM TlRMTVNTUAABAAAAB4IIog==";
const ANSWER: &str = "NTLM TlRMTVNTUAADAAAAB4IIog==";

#[derive(Default)]
struct State {
    challenge: Option<String>,
    user: Option<String>,
}

/// Like IIS, it remembers for each connection its last challenge and who has signed in. The field
/// `proof` stands for the hash of the challenge, and `user` for the name. Kerberos has one leg.
fn windows(protocol: Protocol) -> HttpBackend {
    static CHALLENGES: AtomicUsize = AtomicUsize::new(0);
    let states = Arc::new(Mutex::new(HashMap::<usize, State>::new()));
    HttpBackend::new(protocol).serve(move |mut exchange| {
        let fields = exchange.whole_request().fields;
        let mut states = states.lock().unwrap();
        let state = states.entry(exchange.connection).or_default();
        let names = [
            "authorization",
            "proxy-authorization",
            "proxy_authorization",
        ];
        let user = fields.get("user").map(String::from);
        match names.into_iter().find_map(|name| fields.get(name)) {
            Some(OPENING) => {
                let challenge = CHALLENGES.fetch_add(1, Relaxed).to_string();
                (state.challenge, state.user) = (Some(challenge), None);
            }
            Some(ANSWER) => {
                let is_right = state.challenge.take().as_deref() == fields.get("proof");
                state.user = user.filter(|_| is_right);
            }
            Some(_) => state.user = user,
            None => {}
        }
        let offer = format!("NTLM {}", state.challenge.as_deref().unwrap_or_default());
        let refusal = Message::response(401).field("www-authenticate", offer.trim());
        let response = state.user.as_ref().map_or(refusal, Message::ok);
        drop(states);
        exchange.respond(&response);
    })
}

fn start(global: &str, backends: &[&HttpBackend]) -> Server {
    let urls: Vec<_> = backends.iter().map(|backend| backend.url()).collect();
    let trust = urls[0]
        .starts_with("https")
        .then_some("backend_ca = 'ca.pem'");
    Setup::site(global, &format!("to = {urls:?}\n{}", trust.unwrap_or(""))).start()
}

fn opening(target: &str) -> Message {
    Message::get(target).field("authorization", OPENING)
}

#[track_caller]
fn answer(target: &str, challenge: &Message, user: &str) -> Message {
    let challenge = challenge.fields.get("www-authenticate").unwrap();
    let request = Message::get(target).field("authorization", ANSWER);
    (request.field("proof", &challenge["NTLM ".len()..])).field("user", user)
}

#[track_caller]
fn sign_in(client: &mut Connection, user: &str) {
    let challenge = client.fetch(&opening("/"));
    assert_eq!(client.fetch(&answer("/", &challenge, user)).text(), user);
}

/// Whose page a request with no credentials gets.
fn page(client: &mut Connection) -> String {
    client.fetch(&Message::get("/")).text().into()
}

#[test]
fn a_connection_that_has_signed_in_serves_only_its_client_and_closes_with_it() {
    for protocol in Protocol::each() {
        let backend = windows(protocol);
        let server = start("", &[&backend]);
        for (number, version) in Version::each().enumerate() {
            let [mut alice, mut bob] = [(); 2].map(|()| version.connect(&server));
            sign_in(&mut alice, "alice");
            assert_eq!(page(&mut bob), "");
            sign_in(&mut bob, "bob");
            assert_eq!([page(&mut alice), page(&mut bob)], ["alice", "bob"]);
            drop((alice, bob));
            wait_until("both are closed", || {
                backend.closed_connections() == 2 * (number + 1)
            });
            assert_eq!(page(&mut version.connect(&server)), "");
        }
    }
}

#[test]
fn every_scheme_and_spelling_of_such_a_login_counts() {
    for protocol in Protocol::each_plain() {
        let backend = windows(protocol);
        let server = start("", &[&backend]);
        for name in [
            "Authorization",
            "PROXY-authorization",
            "Proxy_Authorization",
        ] {
            for value in [
                "Negotiate YII=",
                "nEgOtIaTe\tx",
                "ntlm",
                "Kerberos x",
                "A b, NTLM c",
            ] {
                let mut alice = Version::Http1.connect(&server);
                let request = Message::get("/").field(name, value).field("user", "alice");
                assert_eq!(alice.fetch(&request).text(), "alice");
                assert_eq!(page(&mut Version::Http1.connect(&server)), "", "{value}");
            }
        }
    }
}

#[test]
fn a_login_stays_with_its_backend_through_balancing_and_reloads() {
    let backends = [Protocol::Http; 2].map(windows);
    let server = start("", &backends.each_ref());
    for version in Version::each() {
        let mut alice = version.connect(&server);
        let challenge = alice.fetch(&opening("/"));
        server.reload();
        assert_eq!(
            alice.fetch(&answer("/", &challenge, "alice")).text(),
            "alice"
        );
        assert_eq!([(); 3].map(|()| page(&mut alice)), ["alice"; 3]);
    }
}

#[test]
fn streams_that_sign_in_at_once_each_answer_their_own_challenge() {
    for protocol in Protocol::each_plain() {
        let backend = windows(protocol);
        let server = start("", &[&backend]);
        for version in Version::each().skip(1) {
            let mut client = version.connect(&server);
            let targets = ["/a", "/b", "/c", "/d"];
            let streams = targets.map(|target| client.send(&opening(target)));
            let challenges = streams.map(|mut stream| stream.response());
            let answers = [2, 0, 3, 1].map(|at| answer(targets[at], &challenges[at], "alice"));
            for mut stream in answers.map(|answer| client.send(&answer)) {
                assert_eq!(stream.response().text(), "alice");
            }
        }
    }
}

#[test]
fn logins_with_one_target_take_turns() {
    let backend = windows(Protocol::Http);
    let server = start("", &[&backend]);
    let client = Mutex::new(Version::Http2.connect(&server));
    let fetch = |request: &Message| {
        let mut stream = client.lock().unwrap().send(request);
        stream.response()
    };
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                let challenge = fetch(&opening("/"));
                assert_eq!(fetch(&answer("/", &challenge, "alice")).text(), "alice");
            });
        }
    });
}

#[test]
fn a_challenge_that_comes_before_the_end_of_an_upload_closes_neither_connection() {
    let proxy = Proxy::new();
    let mut client = Version::Http1.connect(&proxy.server);
    let post = |leg| Message::post("/").field("authorization", leg);
    let mut front = client.start(&post(OPENING).field("content-length", "80000"));
    let mut back = proxy.backend.accept();
    back.respond(&Message::response(401).field("www-authenticate", "NTLM TlRM"));
    for half in [[b'a'; 40_000], [b'b'; 40_000]] {
        front.send(half);
        back.assert_receives(half);
    }
    drop(back);
    assert_eq!(front.response().status, 401);
    let _front = client.send(&post(ANSWER).body("ab"));
    assert_eq!(proxy.backend.accept().connection, 0);
}

#[test]
fn a_client_keeps_eight_connections_at_most_and_only_while_they_are_in_use() {
    let proxy = Proxy::with(Protocol::Http, "", "");
    let mut client = Version::Http2.connect(&proxy.server);
    let request = Message::get("/").field("authorization", "Negotiate YII=");
    let fronts = [(); 20].map(|()| client.send(&request));
    for mut back in [(); 20].map(|()| proxy.backend.accept()) {
        back.respond(&Message::ok(""));
    }
    for mut front in fronts {
        assert_eq!(front.response().status, 200);
    }
    wait_until("12 are closed", || proxy.backend.closed_connections() >= 12);
    assert_eq!(proxy.backend.closed_connections(), 12);
    proxy
        .server
        .edit("[[site]]", "timeouts.backend_idle = '1ms'\n[[site]]");
    proxy.server.reload();
    wait_until("all are closed", || {
        proxy.backend.closed_connections() == 20
    });
}

#[test]
fn the_users_behind_a_proxy_do_not_get_each_others_logins() {
    for global in ["trusted_proxies = '127.0.0.1'", ""] {
        let backend = windows(Protocol::Http);
        let server = start(global, &[&backend]);
        for version in Version::each() {
            let mut front = version.connect(&server);
            let mut fetch = |request: Message, address: &str| {
                front.fetch(&request.field("x-forwarded-for", address))
            };
            let challenge = fetch(opening("/"), "192.0.2.1");
            assert_eq!(fetch(Message::get("/"), "192.0.2.2").text(), "");
            assert_eq!(
                fetch(answer("/", &challenge, "alice"), "192.0.2.1").text(),
                "alice"
            );
            // Many users may have one address.
            assert_eq!(fetch(Message::get("/"), "192.0.2.1").text(), "");
        }
    }
}

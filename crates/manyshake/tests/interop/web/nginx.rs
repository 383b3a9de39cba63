//! nginx as the backend, with its default settings.

use super::url;
use crate::program::{Program, run};
use crate::support::http::{Message, Version};
use crate::support::*;
use manyshake_http::h3::qpack;
use quinn_proto::VarInt;
use quinn_proto::coding::Codec;
use std::fs;
use std::os::unix::net::UnixStream;

fn start(scheme: &str, lines: &str) -> (Server, Program) {
    let (trust, listen) = match scheme {
        "http" => ("", ""),
        "h2c" => ("", "http2"),
        _ => ("backend_ca = 'ca.pem'", "ssl http2"),
    };
    let server = Setup::site("", &format!("to = '{scheme}://unix:nginx.sock'\n{trust}")).start();
    let nginx = nginx(&server, listen, lines);
    (server, nginx)
}

/// `listen` and `lines` are for its server on `nginx.sock`. One on `inner.sock` answers everything.
pub fn nginx(server: &Server, listen: &str, lines: &str) -> Program {
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
             access_log off; log_format body $request_body;
             client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
             uwsgi_temp_path temp; scgi_temp_path temp;
             ssl_certificate localhost.pem; ssl_certificate_key localhost.pem;
             upstream inner {{ server unix:inner.sock; }}
             server {{ listen unix:inner.sock; return 200; }}
             server {{ listen unix:nginx.sock {listen}; {lines} }}
         }}"
    );
    server.write("nginx.conf", config);
    let mut nginx = Program::start(&server.path(""), "nginx -p . -c nginx.conf -e stderr");
    let socket = server.path("nginx.sock");
    nginx.wait_until("nginx listens", |_| UnixStream::connect(&socket).is_ok());
    nginx
}

/// nginx sends GOAWAY after 1,000 requests on a connection.
#[test]
fn ten_thousand_posts_each_arrive_once() {
    for scheme in ["h2c", "https"] {
        let lines = "access_log bodies body; location / { proxy_pass http://inner; }";
        let (server, _nginx) = start(scheme, lines);
        server.write("body", "a=1");
        let h2load = format!(
            "h2load -n 10000 -c 2 -m 40 -d body https://{}/",
            server.address
        );
        assert_contains(&run(&server, &h2load), "10000 2xx");
        let bodies = || fs::read_to_string(server.path("bodies")).unwrap();
        wait_until("all are logged", || bodies().lines().count() >= 10_000);
        assert_same(bodies().as_bytes(), "a=1\n".repeat(10_000).as_bytes());
    }
}

#[test]
fn it_goes_on_compressing() {
    let lines = format!(
        "gzip on; default_type text/html; return 200 {};",
        "a".repeat(100)
    );
    let (server, _nginx) = start("http", &lines);
    for version in Version::each() {
        let response = version.fetch(&server, &Message::get("/").field("accept-encoding", "gzip"));
        assert_eq!(response.fields.get("content-encoding"), Some("gzip"));
    }
}

/// By hand, since the `h3` crate would refuse `target`.
fn get_on_http3(server: &Server, target: &[u8]) -> Vec<u8> {
    const HEADERS: u8 = 1;
    let (mut section, mut request) = (qpack::PREFIX.to_vec(), vec![HEADERS]);
    qpack::encode(b":method", b"GET", &mut section);
    qpack::encode(b":scheme", b"https", &mut section);
    qpack::encode(b":authority", b"localhost", &mut section);
    qpack::encode(b":path", target, &mut section);
    VarInt::try_from(section.len())
        .unwrap()
        .encode(&mut request);
    request.extend(section);
    let client = quic::Quic::connect(&Tls::new(), server.address);
    let response = quic::block_on(async move {
        let (mut output, mut input) = client.connection.open_bi().await.unwrap();
        output.write_all(&request).await.unwrap();
        output.finish().unwrap();
        input.read_to_end(usize::MAX).await.unwrap()
    });
    let (mut frames, mut body) = (&response[..], Vec::new());
    while let Some(&kind) = frames.split_off_first() {
        let len = VarInt::decode(&mut frames).unwrap().into_inner() as usize;
        let payload = frames.split_off(..len).unwrap();
        body.extend(payload.iter().filter(|_| kind != HEADERS));
    }
    body
}

#[test]
fn a_target_may_have_any_byte_but_controls_and_space() {
    let bytes = (b'!'..=0xff).filter(|byte| !b"%?\x7f".contains(byte));
    let bytes: Vec<u8> = bytes.collect();
    let target = [b"/", &bytes[..], b"?", &bytes, br#"&q={"a":1}"#].concat();
    for scheme in ["http", "h2c"] {
        let (server, _nginx) = start(scheme, "return 200 $request_uri;");
        server.write("target", &target);
        let curl = format!(
            "curl -4fsS --cacert ca.pem --request-target \"$(cat target)\" -o seen {}",
            url(&server)
        );
        let on_tcp = ["1.1", "2"].map(|version| {
            run(&server, &format!("{curl} --http{version}"));
            fs::read(server.path("seen")).unwrap()
        });
        let on_quic = get_on_http3(&server, &target);
        for seen in on_tcp.into_iter().chain([on_quic]) {
            match scheme {
                "http" => assert_same(&seen, &target),
                _ => {
                    assert_same(&manyshake_http::path::decode(&seen), &target);
                    assert!(seen.ends_with(b"&q={%22a%22:1}"));
                }
            }
        }
    }
}

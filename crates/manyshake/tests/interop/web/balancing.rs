//! Backends with several addresses, few ports, client certificates, PROXY headers and gRPC checks.

use super::nginx::nginx;
use super::{PRIVATE_HOSTS, python_backend};
use crate::network;
use crate::program::{Program, run};
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn get(server: &Server, version: Version) -> String {
    version.fetch(server, &Message::get("/")).text().into()
}

#[test]
fn each_address_of_a_name_has_its_own_share_and_health() {
    let first = Backend::tcp();
    let port = first.address().port();
    let second = Backend::tcp_at(([127, 0, 0, 2], port).into());
    let is_silent = Arc::new(AtomicBool::new(false));
    let shared = is_silent.clone();
    let _a = HttpBackend::on(first, Protocol::Http).serve(move |mut back| {
        back.whole_request();
        match shared.load(Relaxed) {
            true => back.wait_until_abandoned(),
            false => back.respond(&Message::ok("a")),
        }
    });
    let _b = HttpBackend::on(second, Protocol::Http).answer(|_| Message::ok("b"));
    let site = format!("to = 'http://app.test:{port}'");
    let server = Setup::site("resolve_interval = '50ms'", &site)
        .file("hosts", "127.0.0.1 app.test\n")
        .file("nsswitch.conf", "hosts: files\n")
        .after("export RESOLV_MULTI=on")
        .after(PRIVATE_HOSTS)
        .start();
    let four = || [(); 4].map(|()| get(&server, Version::Http1)).concat();
    assert_eq!(four(), "aaaa");

    let hosts = std::fs::File::options()
        .append(true)
        .open(server.path("hosts"));
    hosts.unwrap().write_all(b"127.0.0.2 app.test\n").unwrap();
    wait_until("the new address has its share", || {
        four().matches('b').count() == 2
    });

    is_silent.store(true, Relaxed);
    assert_eq!(four(), "bbbb");
    server.wait_for_line(&["app.test", "at 127.0.0.1", "has gone silent"]);
    let metrics = ["backend_up", "backend_addresses_down"];
    assert_eq!(metrics.map(|name| server.metric(name)), [1, 1]);
}

/// A server with few ports, in front of an nginx that leaves it to us to close each connection.
fn with_few_ports(to: &str, sysctls: &[&str]) -> (Server, Program) {
    let setup = Setup::site("", &format!("to = '{to}'")).args(["--listen", "0.0.0.0:443"]);
    let server = network::apart(setup, sysctls).start();
    let config = "daemon off; master_process off; user root; pid nginx.pid; events {}
        http { access_log off;
            client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
            uwsgi_temp_path temp; scgi_temp_path temp;
            server { listen 8080; location / { return 200 a; }
                location /close { add_header Connection close; return 200 a; } } }";
    server.write("nginx.conf", config);
    let line = network::beside(&server, "nginx -p . -c nginx.conf -e stderr");
    let mut nginx = Program::start(&server.path(""), &line);
    nginx.wait_until("nginx listens", |_| server.path("nginx.pid").exists());
    (server, nginx)
}

#[test]
fn a_backend_that_keeps_no_connection_does_not_use_up_the_ports() {
    let sysctls = [
        "echo 40000 40299 > /proc/sys/net/ipv4/ip_local_port_range",
        "echo 0 > /proc/sys/net/ipv4/tcp_tw_reuse",
    ];
    let (server, _nginx) = with_few_ports("http://127.0.0.1:8080", &sysctls);
    let h2load = network::beside(&server, "h2load -n 800 -c 2 -m 10 https://127.0.0.1/close");
    assert_contains(&run(&server, &h2load), "800 2xx");
}

#[test]
fn a_tcp_connection_waits_for_a_port() {
    let sysctls = ["echo 40000 40019 > /proc/sys/net/ipv4/ip_local_port_range"];
    let (server, _nginx) = with_few_ports("127.0.0.1:8080", &sysctls);
    // Each address makes a connection, which the client closes first.
    let curl = network::beside(&server, "curl -sSk 'https://127.0.0.[1-40]/'");
    assert_eq!(run(&server, &curl), "a".repeat(40));
}

#[test]
fn a_backend_is_shown_the_certificate_in_force_on_the_version_that_is_asked_for() {
    let site = "to = 'https://unix:nginx.sock'\nbackend_ca = 'ca.pem'\nbackend_cert = 'own.pem'\n#";
    let server = Setup::site("", site)
        .cert("own.pem", Key::P384, &["proxy.test"])
        .start();
    let lines = "ssl_client_certificate ca.pem; ssl_verify_client on; ssl_verify_depth 2;
        return 200 '$server_protocol $ssl_client_verify $ssl_client_fingerprint';";
    let _nginx = nginx(&server, "ssl http2", lines);
    let first = get(&server, Version::Http1);
    assert_contains(&first, "HTTP/2.0 SUCCESS");

    let renewed = Key::Ed25519.cert_pem(&["proxy.test"]) + &Key::Ed25519.key_pem();
    server.write("own.pem", renewed);
    let mut client = Version::Http1.connect(&server);
    wait_until("the renewal is shown", || {
        client.fetch(&Message::get("/")).text() != first
    });
    assert_contains(&get(&server, Version::Http1), "HTTP/2.0 SUCCESS");

    server.edit("#", "backend_http2 = false");
    server.reload();
    assert_contains(&get(&server, Version::Http2), "HTTP/1.1 SUCCESS");
}

#[test]
fn a_connection_with_a_proxy_header_serves_only_the_client_that_it_names() {
    for (scheme, listen, more) in [
        ("http", "", "send_proxy = 1"),
        ("h2c", "http2", "send_proxy = 2"),
        ("https", "ssl", "send_proxy = 2\nbackend_ca = 'ca.pem'"),
    ] {
        let check = "health_check = { path = '/', interval = '50ms', required = true }";
        let site = format!("to = '{scheme}://unix:nginx.sock'\n{more}\n{check}");
        let server = Setup::site("", &site).start();
        let lines = "return 200 '$proxy_protocol_addr:$proxy_protocol_port \
            $proxy_protocol_server_addr:$proxy_protocol_server_port $connection';";
        server.wait_for_log("is down");
        let _nginx = nginx(&server, &format!("{listen} proxy_protocol"), lines);
        server.wait_for_log("up again");

        let socket = dial(server.address);
        let named = format!("{} {} ", socket.local_addr().unwrap(), server.address);
        let mut clients = vec![Version::Http1.over(&Tls::new(), socket)];
        clients.extend(Version::each().map(|version| version.connect(&server)));
        let mut round = || -> Vec<String> {
            let responses = clients.iter_mut().map(|it| it.fetch(&Message::get("/")));
            responses.map(|response| response.text().into()).collect()
        };
        let first = round();
        assert_contains(&first[0], &named);
        assert!(
            first
                .iter()
                .all(|it| it.contains(&format!(" {} ", server.address)))
        );
        assert_eq!(BTreeSet::from_iter(&first).len(), 4, "{first:?}");
        assert_eq!(round(), first);
    }
}

#[test]
fn a_grpc_check_tells_whether_a_service_is_serving() {
    let (_backend, port) = python_backend("grpc_peer.py");
    let call = Message::post("/Echo/Unary").field("content-type", "application/grpc");
    let call = call.field("te", "trailers").body([0; 5]);
    for (service, cause) in [
        ("", None),
        ("good", None),
        ("bad", Some("not serving")),
        ("other", Some("grpc-status 5")),
    ] {
        let site = format!(
            "to = 'h2c://127.0.0.1:{port}'
             health_check = {{ grpc = true, service = '{service}', interval = '50ms', required = true }}"
        );
        let server = Setup::site("", &site).start();
        let status = Version::Http2.fetch(&server, &call).status;
        assert_eq!(status, cause.map_or(200, |_| 503), "{service}");
        cause.inspect(|cause| server.wait_for_line(&["is down", cause]));
    }
}

//! The PROXY protocol, with nginx behind and HAProxy in front.

use crate::program::{Program, run};
use crate::support::*;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

fn start(send_proxy: u8, accept_from: &str) -> Server {
    let setup = Setup::new().key(Key::P256).config(format!(
        "accept_proxy_from = [{accept_from}]
         [[site]]
         cert = 'localhost.pem'
         to = 'unix:nginx.sock'
         send_proxy = {send_proxy}"
    ));
    setup.start()
}

/// It answers with the addresses in the PROXY header.
fn nginx_behind(server: &Server) -> Program {
    let socket = server.path("nginx.sock");
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
             access_log off;
             client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
             uwsgi_temp_path temp; scgi_temp_path temp;
             server {{
                 listen unix:{} proxy_protocol;
                 return 200 '$proxy_protocol_addr:$proxy_protocol_port \
                             $proxy_protocol_server_addr:$proxy_protocol_server_port\\n';
             }}
         }}",
        socket.display()
    );
    std::fs::write(server.path("nginx.conf"), config).unwrap();
    let mut nginx = Program::start(&server.path(""), "nginx -p . -c nginx.conf -e stderr");
    nginx.wait_until("nginx listens", |_| UnixStream::connect(&socket).is_ok());
    nginx
}

/// HAProxy inherits its listening socket, so that it needs no free port.
fn haproxy_before(server: &Server, option: &str) -> (Program, Backend) {
    let config = format!(
        "listen front
             mode tcp
             timeout connect 1m
             timeout client 1m
             timeout server 1m
             bind fd@0
             server manyshake {} {option}\n",
        server.address
    );
    std::fs::write(server.path("haproxy.cfg"), config).unwrap();
    let front = Backend::tcp();
    let socket = OwnedFd::from(front.listener.try_clone().unwrap());
    let line = "haproxy -db -n 50 -f haproxy.cfg";
    let haproxy = Program::start_with_input(&server.path(""), line, socket.into());
    (haproxy, front)
}

/// curl comes from an address that no proxy on the way has.
fn assert_nginx_sees_curl(server: &Server, entrance: SocketAddr) {
    let line = format!(
        "curl --cacert ca.pem --interface 127.0.0.9 --connect-to ::{entrance} \
         --write-out '%{{local_ip}}:%{{local_port}} {entrance}' https://localhost/"
    );
    let output = run(server, &line);
    let (seen, real) = output.split_once('\n').unwrap();
    assert_eq!(seen, real);
}

#[test]
fn nginx_behind_learns_the_clients_address() {
    for version in [1, 2] {
        let server = start(version, "");
        let _nginx = nginx_behind(&server);
        assert_nginx_sees_curl(&server, server.address);
    }
}

#[test]
fn the_address_from_haproxy_in_front_reaches_nginx() {
    for version in [1, 2] {
        let server = start(version, "'127.0.0.1'");
        let _nginx = nginx_behind(&server);
        for option in [
            "send-proxy",
            "send-proxy-v2",
            "send-proxy-v2 proxy-v2-options crc32c",
        ] {
            let (mut haproxy, front) = haproxy_before(&server, option);
            let before = server.metric("connections_total");
            let _probe = dial(front.address());
            haproxy.wait_until("HAProxy forwards", |_| {
                server.metric("connections_total") > before
            });
            assert_nginx_sees_curl(&server, front.address());
        }
    }
}

#[test]
fn haproxys_health_checks_complete_a_handshake() {
    for option in ["send-proxy", "send-proxy-v2"] {
        let server = start(1, "'127.0.0.1'");
        let _nginx = nginx_behind(&server);
        let check = format!("{option} check check-ssl check-send-proxy ca-file ca.pem inter 100ms");
        let (mut haproxy, _front) = haproxy_before(&server, &check);
        haproxy.wait_until("a check has passed", |_| {
            server.metric("handshakes_total") > 0
        });
        assert_eq!(
            server.metric("handshake_failures_total reason=proxy_protocol"),
            0
        );
    }
}

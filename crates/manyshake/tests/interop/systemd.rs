//! Sockets from `systemd-socket-activate`, and the notices that systemd waits for.

use crate::support::http::{Message, Version};
use crate::support::*;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;

/// Has `setup` started on a socket at `ip`. A thread plays the first
/// client, for which the program is started.
fn activated(setup: Setup, ip: &str, options: &str) -> (Setup, SocketAddr) {
    let address = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap();
    std::thread::spawn(move || wait_until("it listens", || TcpStream::connect(address).is_ok()));
    let run = format!(
        r#"exec systemd-socket-activate -E NOTIFY_SOCKET -l {address} "$0" serve {options}"#
    );
    (setup.after(&run), address)
}

#[test]
fn a_passed_socket_is_served_through_reload_and_upgrade_with_a_notice_for_each() {
    let setup = Setup::site("", "");
    let notices = UnixDatagram::bind(setup.path("notify")).unwrap();
    notices.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut notice = [0; 200];
        let len = notices.recv(&mut notice).unwrap();
        String::from_utf8_lossy(&notice[..len]).into_owned()
    };
    let setup = setup.after("export NOTIFY_SOCKET=$PWD/notify");
    let options = "--config config.toml --admin 127.0.0.1:0 --workers 2";
    let (setup, address) = activated(setup, "127.0.0.4", options);
    let server = setup.start();
    assert_eq!(server.addresses, [address]);
    let assert_serves = || {
        for version in Version::each() {
            assert_eq!(version.fetch(&server, &Message::get("/")).status, 200);
        }
    };
    assert_eq!(next(), "READY=1\n");
    assert_serves();

    server.reload();
    assert!(next().starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(next(), "READY=1\n");
    assert_serves();

    let successor = Successor::of(&server, |name| server.signal(name));
    assert_eq!(next(), format!("MAINPID={}\nREADY=1\n", successor.0));
    wait_until("the old process has ended", || {
        server.proc_line("status", "State:")[0] == "Z"
    });
    assert_serves();
    successor.signal("TERM");
    assert_eq!(next(), "STOPPING=1\n");
}

#[test]
fn a_passed_socket_for_both_families_stands_for_a_bare_port_in_every_process() {
    if !machine::has_ipv6() {
        return machine::skip("this host has no IPv6");
    }
    let options = "--config config.toml --admin 127.0.0.1:0 --workers 1";
    let (setup, address) = activated(Setup::new(), "::", options);
    let config = format!("listen = {}\nhttp3 = false", address.port());
    let server = setup.config(config).start();
    server.reload();
    let _successor = Successor::of(&server, |name| server.signal(name));
    assert_eq!(server.stdout().matches(&format!("on {address}")).count(), 2);
}

#[test]
fn a_passed_socket_that_no_setting_names_is_an_error() {
    let (setup, address) = activated(Setup::new(), "127.0.0.5", "--listen 127.0.0.1:0");
    let outcome = setup.run("serve");
    outcome.fails(1, &[&format!("systemd passed a socket on {address}")]);
}

#[test]
fn a_containers_first_process_refuses_to_upgrade_and_serves_on() {
    let first = "unshare --user --map-root-user --pid --fork --kill-child";
    let server = Setup::site("", "");
    let server = server.after(&format!(r#"exec {first} "$0" "$@""#)).start();
    let outer = &server.proc_line("status", "Pid:")[0];
    let inner = std::fs::read_to_string(server.proc_path(&format!("task/{outer}/children")));
    let inner = Successor(inner.unwrap().trim().parse().unwrap());
    inner.signal("USR2");
    server.wait_for_log("a container's first process");
    server.connect();
}

#[test]
fn a_passed_socket_goes_to_the_site_that_names_it() {
    let options = "--config config.toml --admin 127.0.0.1:0 --workers 2";
    let site = |listen: &str| format!("[[site]]\nlisten = '{listen}'\ntls = false\nreply = 'own'");
    let (setup, address) = activated(Setup::new(), "127.0.0.9", options);
    let server = setup.config(site(&address.to_string())).start();
    assert_eq!(server.addresses, [address]);
    server.reload();
    let mut client = Version::Http1.plain(dial(address));
    assert_eq!(client.fetch(&Message::get("/")).text(), "own");

    let (setup, _) = activated(
        Setup::new().config(site("127.0.0.1:0")),
        "127.0.0.9",
        options,
    );
    setup.run("serve").fails(1, &["which no site uses"]);
}

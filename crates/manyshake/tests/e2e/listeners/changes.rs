//! Reloads and upgrades that add, move and remove listeners.

use super::{get, setup, site, unused_address};
use crate::support::http::Version;
use crate::support::*;
use std::io::Write;
use std::net::TcpStream;

#[test]
fn a_site_that_moves_to_its_own_port_leaves_the_connections_to_the_old_one() {
    let own = unused_address();
    let server = setup(&(site("a.test", "a", "") + &site("b.test", "b", "# own"))).start();
    let tls = Tls::new().name("b.test");
    let connect = |address| {
        Version::each()
            .map(|it| it.connect_as(&tls, address))
            .collect::<Vec<_>>()
    };
    let mut public = connect(server.address);
    public
        .iter_mut()
        .for_each(|it| assert_eq!(it.fetch(&get("b.test")).text(), "b"));

    server.edit("# own", &format!("listen = '{own}'"));
    server.reload();
    let mut private = connect(own);
    public
        .iter_mut()
        .for_each(|it| assert_eq!(it.fetch(&get("b.test")).text(), "a"));
    private
        .iter_mut()
        .for_each(|it| assert_eq!(it.fetch(&get("a.test")).text(), "b"));

    server.edit(&format!("listen = '{own}'"), "");
    server.reload();
    assert!(TcpStream::connect(own).is_err());
    for connection in &mut private[..2] {
        assert_eq!(connection.fetch(&get("a.test")).status, 421);
    }
}

#[test]
fn a_port_changes_its_protocol_and_its_old_clients_do_not_reach_the_new_site() {
    let (address, backend) = (unused_address(), Backend::saying("tcp"));
    let plain = "tls = false\nreply = 'plain'";
    let server = setup(&format!("[[site]]\nlisten = '{address}'\n{plain}")).start();
    let mut old = Version::Http1.plain(dial(address));
    assert_eq!(old.fetch(&get("localhost")).text(), "plain");

    let secure = "cert = 'all.pem'\nreply = 'secure'";
    server.edit(plain, secure);
    server.reload();
    assert_eq!(old.fetch(&get("localhost")).status, 421);
    for version in Version::each() {
        assert_eq!(version.fetch(&server, &get("localhost")).text(), "secure");
    }

    server.edit(secure, &format!("tls = false\nto = '{}'", backend.url()));
    server.reload();
    assert_eq!(read_to_end(dial(address)).0, b"tcp");
}

#[test]
fn a_reload_that_cannot_bind_changes_nothing_and_a_free_port_is_never_taken_over() {
    let taken = Backend::tcp();
    let server = setup(&site("localhost", "a", "# more")).start();
    server.edit(
        "# more",
        &format!(
            "[[site]]\ntls = false\nreply = 'b'\nlisten = '{}'",
            taken.url()
        ),
    );
    assert!(!server.try_reload());
    server.edit(taken.url(), "127.0.0.1:0");
    server.reload();
    let added = server.logged("listening on ").parse().unwrap();
    assert_eq!(
        Version::Http1.plain(dial(added)).fetch(&get("b")).text(),
        "b"
    );
    assert_eq!(Version::Http1.fetch(&server, &get("localhost")).text(), "a");
}

#[test]
fn an_upgrade_takes_over_every_kind_of_listener() {
    let backend = Backend::echo();
    let to = format!("to = '{}'", backend.url());
    let own = |more: &str| format!("[[site]]\nlisten = '127.0.0.1:0'\n{more}\n");
    let sites = own(&format!("tls = false\n{to}"))
        + &own("tls = false\nreply = 'plain'")
        + &own(&format!("tls = 'postgres'\ncert = 'all.pem'\n{to}"))
        + &own("cert = 'all.pem'\nreply = 'secure'");
    let server = setup(&sites).args(["--workers", "2"]).start();
    let [tcp, http, postgres, tls] = <[_; 4]>::try_from(server.addresses.clone()).unwrap();
    let assert_echoes = |mut socket: &TcpStream| {
        socket.write_all(b"x").unwrap();
        assert_eq!(read_exactly(socket, 1), b"x");
    };
    let open = dial(tcp);
    assert_echoes(&open);
    let _successor = Successor::of(&server, |name| server.signal(name));
    assert_echoes(&open);
    drop(open);
    wait_until("the old process has ended", || {
        server.proc_line("status", "State:")[0] == "Z"
    });
    assert_echoes(&dial(tcp));
    assert_eq!(
        Version::Http2.plain(dial(http)).fetch(&get("a")).text(),
        "plain"
    );
    let client = Tls::new().alpn(&["postgresql"]).over(dial(postgres));
    client.handshake().unwrap().assert_echoes(b"x");
    for version in Version::each() {
        assert_eq!(
            version
                .connect_as(&Tls::new(), tls)
                .fetch(&get("localhost"))
                .text(),
            "secure"
        );
    }
}

#[test]
fn the_clients_of_a_dropped_address_do_not_gain_the_own_site_of_another() {
    let (inner, outer) = (unused_address(), unused_address());
    let sites = site("a.test", "a", "") + &site("b.test", "b", &format!("listen = '{inner}'"));
    let config = format!("listen = ['{inner}', '{outer}']\n{sites}");
    let server = setup(&config).own_listen().start();
    let tls = Tls::new().name("b.test");
    let mut clients = [Version::Http1, Version::Http2].map(|it| it.connect_as(&tls, outer));
    for client in &mut clients {
        assert_eq!(client.fetch(&get("b.test")).text(), "a");
    }
    server.edit(&format!(", '{outer}'"), "");
    server.reload();
    for client in &mut clients {
        assert_eq!(client.fetch(&get("b.test")).status, 421);
    }
}

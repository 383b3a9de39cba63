//! Ports, workers, descriptors and privileges.

use crate::support::*;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

/// The kernel gives root the `/proc` files of a process that cannot be dumped or traced.
fn assert_memory_is_hidden(server: &Server) {
    assert_eq!(
        server.proc_line("limits", "Max core file size")[..2],
        ["0", "0"]
    );
    assert_eq!(std::fs::metadata(server.proc_path("mem")).unwrap().uid(), 0);
}

#[test]
fn it_listens_on_every_address_given_or_names_the_one_it_lacks() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).args(["--listen", "127.0.0.1:0", "--listen", "[::1]:0"]);
    if !machine::has_ipv6() {
        machine::skip("this host has no IPv6, so only the refusal is checked");
        return setup.run("serve").fails(1, &["[::1]"]);
    }
    let server = setup.start();
    assert!(server.addresses[0].is_ipv4() && server.addresses[1].is_ipv6());
    for &address in &server.addresses {
        Tls::new()
            .over(dial(address))
            .handshake()
            .unwrap()
            .assert_echoes(b"hello");
    }
}

#[test]
fn a_taken_port_is_an_error_that_names_it() {
    let other = Backend::tcp();
    let rivals = ["1", "3"].map(|workers| Setup::new().args(["--workers", workers]).start());
    for taken in [other.address(), rivals[0].address, rivals[1].address] {
        let taken = &*taken.to_string();
        for args in [
            ["--listen", taken, "--workers", "1"],
            ["--listen", taken, "--workers", "3"],
            ["--listen", "127.0.0.1:0", "--admin", taken],
        ] {
            Setup::new()
                .args(args)
                .run("serve")
                .fails(1, &[taken, "in use"]);
        }
    }
}

#[test]
fn two_workers_share_the_connections() {
    let server = Setup::new().args(["--workers", "2"]).start();
    for _ in 0..100 {
        dial(server.address);
    }
    server.wait_for_metric("connections_total", 100);
    // Seven standard deviations either way.
    assert!((15..=85).contains(&server.metric("connections_total worker=0")));
}

#[test]
fn the_descriptor_limit_is_raised() {
    let server = Setup::new()
        .after("ulimit -n 200 && ulimit -S -n 50")
        .start();
    assert_eq!(
        server.proc_line("limits", "Max open files")[..2],
        ["200", "200"]
    );
}

#[test]
fn running_out_of_descriptors_pauses_logs_once_and_recovers() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend);
    let server = setup.args(["--workers", "2"]).after("ulimit -n 64").start();
    let mut early = server.connect();
    for _ in 0..2 {
        let hogs: Vec<_> = (0..100).map(|_| dial(server.address)).collect();
        wait_until("the pause is logged", || {
            server.log().contains("descriptors")
        });
        let mut waiting = Tls::new().over(dial(server.address));
        waiting.flush().unwrap();
        early.assert_echoes(b"still served");
        assert_contains(&server.admin_get("/healthz"), "200 OK");
        drop(hogs);
        waiting
            .handshake()
            .unwrap()
            .assert_echoes(b"served at last");
    }
    assert_eq!(server.log().matches("descriptors").count(), 1);
}

#[test]
fn more_clients_than_descriptors_are_all_served_in_turn() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).after("ulimit -n 40").start();
    let clients: Vec<_> = (0..50)
        .map(|_| Tls::new().over(dial(server.address)))
        .collect();
    std::thread::scope(|scope| {
        for client in clients {
            scope.spawn(|| client.handshake().unwrap().assert_echoes(b"hello"));
        }
    });
}

#[test]
fn core_dumps_are_off() {
    assert_memory_is_hidden(&Setup::new().start());
}

#[test]
fn root_becomes_the_configured_user_and_nobody_else_can() {
    let backend = Backend::echo();
    if !machine::is_root() {
        let setup = Setup::proxy(&backend).args(["--listen", "127.0.0.1:0"]);
        return setup
            .config("user = 'root'")
            .run("serve")
            .fails(1, &["root"]);
    }
    assert_contains(&Setup::new().start().log(), "running as root");
    let server = Setup::proxy(&backend).config("user = 'nobody'").start();
    server.connect().assert_echoes(b"hello");
    for thread in std::fs::read_dir(server.proc_path("task")).unwrap() {
        let status = format!("task/{}/status", thread.unwrap().file_name().display());
        for ids in ["Uid:", "Gid:", "Groups:"] {
            assert!(
                !server.proc_line(&status, ids).contains(&"0".into()),
                "{ids}"
            );
        }
        assert_eq!(server.proc_line(&status, "CapPrm:"), ["0000000000000000"]);
    }
    assert_memory_is_hidden(&server);
}

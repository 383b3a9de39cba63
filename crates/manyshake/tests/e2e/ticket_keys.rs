//! Sessions that resume after a reload, and on other servers.

use crate::support::handshake::{Answer, Handshake};
use crate::support::*;
use std::fs;
use std::io::Write;

fn with_key(contents: impl AsRef<[u8]>) -> Setup {
    let setup = Setup::site("", "").file("tickets", contents);
    setup.args(["--ticket-key", "tickets"])
}

/// Gets a session for each handshake from `server`.
fn sessions(server: &Server) -> Vec<(Handshake, Tls)> {
    let clients: Vec<_> = Handshake::each()
        .map(|handshake| (handshake, handshake.client()))
        .collect();
    assert!(!resume(&clients, server));
    clients
}

/// All handshakes must agree.
#[track_caller]
fn resume(clients: &[(Handshake, Tls)], server: &Server) -> bool {
    let resumes = |(handshake, tls): &(Handshake, Tls)| match handshake.request(server, tls) {
        Answer::Refused(alert) => panic!("{alert:?}"),
        answer => matches!(answer, Answer::Resumed(_)),
    };
    let all: Vec<_> = clients.iter().map(resumes).collect();
    assert!(all.iter().all(|each| *each == all[0]), "{all:?}");
    all[0]
}

#[test]
fn servers_resume_each_others_sessions_if_they_have_the_same_bytes_in_any_form() {
    let base64 = "4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8=";
    let bytes: Vec<u8> = (0xe0..=0xff).collect();
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let first = with_key(&bytes).start();
    let from_windows = format!("\u{feff}{}\r\n", hex.to_uppercase());
    for contents in [
        format!("{hex}\n").into_bytes(),
        from_windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("{}\n{}\n", &base64[..20], &base64[20..]).into(),
        base64
            .replace('+', "-")
            .replace('/', "_")
            .replace('=', "")
            .into(),
    ] {
        assert!(resume(&sessions(&first), &with_key(contents).start()));
    }
    assert!(!resume(
        &sessions(&first),
        &with_key(random_bytes(1, 32)).start()
    ));
    assert!(!resume(&sessions(&first), &Setup::site("", "").start()));
}

#[test]
fn a_key_is_replaced_on_one_server_at_a_time_and_no_session_is_lost() {
    let [updated, behind] = [(); 2].map(|()| with_key(random_bytes(1, 48)).start());
    let new = with_key(random_bytes(2, 48)).start();
    let before = sessions(&updated);
    fs::write(updated.path("tickets"), random_bytes(2, 48)).unwrap();
    wait_until("the key is loaded", || {
        updated.log().contains("changed files are loaded")
    });
    assert!(resume(&before, &updated));
    for (from, to) in [
        (&updated, &behind),
        (&behind, &updated),
        (&updated, &new),
        (&new, &updated),
    ] {
        assert!(resume(&sessions(from), to));
    }

    fs::write(new.path("tickets"), "").unwrap();
    wait_until("the bad key is logged", || {
        new.log().contains("tickets: holds 0 bytes")
    });
    assert!(resume(&sessions(&new), &updated));
}

#[test]
fn sessions_outlive_a_reload_with_no_key_file() {
    for global in ["", "early_data = true"] {
        let server = Setup::site(global, "").start();
        let clients = sessions(&server);
        server.reload();
        assert!(resume(&clients, &server));
    }
}

#[test]
fn a_file_with_too_little_randomness_is_refused_and_not_shown() {
    let short_hex = "0123456789abcdef".repeat(3);
    for (contents, why) in [
        (random_bytes(1, 31), "tickets: holds 31 bytes"),
        (short_hex.clone().into(), "tickets: holds 24 bytes"),
        (vec![0; 80], "tickets: does not hold random bytes"),
        (
            Key::P256.cert_pem(&["a.test"]).into(),
            "tickets: does not hold random bytes",
        ),
    ] {
        let outcome = with_key(contents).run("check");
        outcome.fails(1, &[why, "openssl rand"]);
        assert!(!outcome.stderr.contains(&short_hex[..16]));
    }
    let setup = Setup::site("ticket_key = 'public/tickets'", "root = 'public'");
    let outcome = setup
        .file("public/tickets", random_bytes(1, 32))
        .run("check");
    assert_contains(&outcome.stderr, "lies in a folder that is served");
}

#[test]
fn a_replayed_tls12_hello_earns_no_new_ticket() {
    const EMPTY_TICKET: [u8; 4] = [4, 0, 0, 6];
    const CHANGE_CIPHER_SPEC: u8 = 20;
    let (server, handshake) = (Setup::site("", "").start(), Handshake::Tls12);
    let tls = handshake.client();
    handshake.request(&server, &tls);
    let mut client = tls.over(dial(server.address));
    let hello = client.unsent();
    client.socket.write_all(&hello).unwrap();
    let records = std::iter::repeat_with(|| read_record(&client.socket));
    let flight: Vec<_> = records
        .take_while(|record| record[0] != CHANGE_CIPHER_SPEC)
        .collect();
    assert!(has_bytes(&flight.concat(), &EMPTY_TICKET));
    for _ in 0..3 {
        assert!(matches!(
            handshake.request(&server, &tls),
            Answer::Resumed(_)
        ));
    }
}

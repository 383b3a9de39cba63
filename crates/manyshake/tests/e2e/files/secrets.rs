//! Keys, passwords, the configuration and the logs are not served, even from a root that has them.

use super::gzip;
use crate::support::http::{Message, Version};
use crate::support::*;
use flate2::Compression;
use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

#[track_caller]
fn assert_status(server: &Server, status: u16, names: &str) {
    for version in Version::each() {
        let mut connection = version.connect(server);
        for name in names.split_whitespace() {
            for coding in ["identity", "gzip"] {
                let request = Message::get(&format!("/{name}")).field("accept-encoding", coding);
                assert_eq!(connection.fetch(&request).status, status, "{name} {coding}");
            }
        }
    }
}

fn rename(server: &Server, from: &str, to: &str) {
    fs::rename(server.path(from), server.path(to)).unwrap();
}

fn pair(name: &str) -> String {
    Key::P384.cert_pem(&[name]) + &Key::P384.key_pem()
}

#[test]
fn nothing_that_was_loaded_is_served_under_any_name() {
    let global = "ticket_key = 'ticket'\nech_key = 'ech.pem'\nlog.access = 'access.log'";
    let sites = "root = '.'\n[[site.route]]\npath = '/in'\nbasic_auth = 'users'
        [[site]]\ncert = 'b.crt'\nkey = 'keys'\nkey_password_file = 'password.txt'\nreply = 'b'";
    let server = Setup::site(global, sites)
        .file("ticket", "0123456789abcdef".repeat(4))
        .file("users", format!("ann:{{SHA}}{}=", "A".repeat(27)))
        .file("password.txt", "word")
        .file("b.crt", Key::P384.cert_pem(&["b.test"]))
        .file("keys/b.key", Key::P384.key_pem())
        .file("keys/spare.key", Key::Ed25519.key_pem())
        .file("keys/notes.txt", "no key")
        .file("users.html", "")
        .file("localhost.pem.gz", gzip(b"key", Compression::fast()))
        .file("access.log.2.gz", gzip(b"log", Compression::fast()))
        .after(r#""$0" ech-key --public-name localhost --out ech.pem > /dev/null"#)
        .start();
    fs::create_dir(server.path("sub")).unwrap();
    for name in ["hard", "sub/index.html", "users.html.gz"] {
        fs::hard_link(server.path("localhost.pem"), server.path(name)).unwrap();
    }
    symlink("config.toml", server.path("soft")).unwrap();
    symlink(server.path("keys"), server.path("folder")).unwrap();
    assert_status(
        &server,
        404,
        "localhost.pem localhost.pem.gz config.toml ticket ech.pem users password.txt keys/b.key \
         keys/spare.key access.log access.log.2 access.log.2.gz stdout stderr hard soft sub/ \
         folder/b.key users.html.gz",
    );
    assert_status(&server, 200, "b.crt ca.pem keys/notes.txt users.html");
    let twin = Message::get("/users.html").field("accept-encoding", "gzip");
    assert_eq!(Version::Http1.fetch(&server, &twin).text(), "");
}

#[test]
fn a_secret_is_refused_from_the_moment_it_arrives_and_wherever_it_goes() {
    let sites = "root = '.'\n[[site]]\ncert = 'certs'\nreply = 'b'";
    let setup = Setup::site("log.access = 'access.log'", sites);
    let server = setup.file("certs/b.pem", pair("b.test")).start();
    symlink("localhost.pem", server.path("link")).unwrap();
    assert_status(&server, 200, "ca.pem");

    // No reload reads the configuration by itself.
    server.edit("reply = 'b'", "reply = 'c'");
    rename(&server, "localhost.pem", "retired");
    server.write("localhost.pem", pair("localhost"));
    server.write("certs/c.pem", pair("c.test"));
    let names = "config.toml localhost.pem link retired certs/c.pem";
    assert_status(&server, 404, names);

    rename(&server, "access.log", "first");
    server.signal("USR1");
    wait_until("the log is new", || server.path("access.log").exists());
    server.reload();
    rename(&server, "access.log", "second");
    assert_status(&server, 404, &format!("{names} first second"));
}

#[test]
fn a_secret_is_refused_from_the_moment_its_folder_is_swapped_in() {
    let sites = "root = 'live'\n[[site]]\ncert = 'live/certs'\nreply = 'b'
        [[site]]\ncert = 'live/c.pem'\nreply = 'c'";
    let mut setup = Setup::site("", sites);
    for (release, name) in [("1", "b.pem"), ("2", "b.pem"), ("3", "other.pem")] {
        setup = (setup.file(&format!("{release}/certs/{name}"), pair("b.test")))
            .file(&format!("{release}/c.pem"), pair("c.test"))
            .file(&format!("{release}/open/c.pem"), "no key");
    }
    let server = setup.after("ln -s 1 live").start();
    // The last scan comes well after all of the releases were written.
    let later = SystemTime::now() + Duration::from_millis(100);
    wait_until("the files have settled", || SystemTime::now() > later);
    server.reload();
    for (release, name) in [("2", "c.pem"), ("3", "certs/other.pem")] {
        symlink(release, server.path("next")).unwrap();
        rename(&server, "next", "live");
        assert_status(&server, 404, name);
        assert_status(&server, 200, "open/c.pem");
    }
}

#[test]
fn a_new_file_with_the_inode_number_or_the_name_of_an_old_key_is_served() {
    let setup = Setup::site("", "root = '.'").file("next.pem", pair("localhost"));
    let server = setup.start();
    assert_status(&server, 404, "localhost.pem");
    server.edit("localhost.pem", "next.pem");
    server.reload();
    fs::remove_file(server.path("localhost.pem")).unwrap();
    // ext4 gives the lowest free number first.
    let names = "localhost.pem a b c d";
    names.split(' ').for_each(|name| server.write(name, "new"));
    assert_status(&server, 200, names);
}

#[test]
fn a_link_into_the_acme_store_is_refused() {
    let acme = "acme = { directory = 'https://127.0.0.1:1/', directory_ca = 'ca.pem', \
                agree_to_terms = true, store = 'store' }";
    let setup = Setup::site(acme, "root = 'www'").file("www/a", "");
    let setup = setup.file("store/format", "manyshake acme store 1\n");
    let server = setup.file("store/ca/account.json", "{}").start();
    fs::hard_link(server.path("store/ca/account.json"), server.path("www/b")).unwrap();
    assert_status(&server, 404, "b");
    assert_status(&server, 200, "a");
}

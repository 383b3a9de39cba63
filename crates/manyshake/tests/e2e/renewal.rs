//! Certificate files that change while the server runs, with no signal.

mod dates;
mod names;

use crate::support::*;
use std::fs;
use std::os::unix::fs::symlink;

fn pair(key: Key, name: &str) -> String {
    key.cert_pem(&[name]) + &key.key_pem()
}

fn site(cert: &str, backend: &Backend) -> String {
    format!("[[site]]\ncert = {cert}\nto = '{}'\n", backend.url())
}

#[track_caller]
fn wait_until_shown(server: &Server, name: &str, key: Key) {
    wait_until(&format!("{name} shows {key:?}"), || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        Tls::new().name(name).connect(server).was_shown(key)
    });
}

#[test]
fn a_file_is_picked_up_however_it_is_replaced() {
    let backend = Backend::echo();
    let ways = ["rewritten", "renamed", "linked", "mounted", "folder"];
    let sites = ways.map(|way| site(&format!("'{way}'"), &backend)).concat();
    let mut setup = Setup::new().config(sites);
    for (path, way) in ["rewritten", "renamed", "1", "..1/tls", "folder/a"]
        .iter()
        .zip(ways)
    {
        setup = setup.file(path, pair(Key::P256, &format!("{way}.test")));
    }
    let links = "ln -s 1 linked && ln -s ..1 ..data && ln -s ..data/tls mounted";
    let server = setup.after(links).start();
    let mut open = Tls::new().name("renamed.test").connect(&server);

    fs::create_dir(server.path("..2")).unwrap();
    for (path, way) in ["rewritten", "new", "2", "..2/tls", "folder/a"]
        .iter()
        .zip(ways)
    {
        server.write(path, pair(Key::P384, &format!("{way}.test")));
    }
    fs::rename(server.path("new"), server.path("renamed")).unwrap();
    // As certbot does it, and as Kubernetes does.
    for (link, target) in [("linked", "2"), ("..data", "..2")] {
        symlink(target, server.path("link")).unwrap();
        fs::rename(server.path("link"), server.path(link)).unwrap();
    }
    for way in ways {
        wait_until_shown(&server, &format!("{way}.test"), Key::P384);
    }
    open.assert_echoes(b"undisturbed");
}

#[test]
fn each_way_of_change_is_noticed_by_itself() {
    let backend = Backend::echo();
    let setup = Setup::new().config(site("'linked'", &backend));
    let setup = setup.file("1", pair(Key::P256, "localhost"));
    let server = setup.after("ln -s 1 linked").start();
    server.write("2", pair(Key::P384, "localhost"));
    fs::remove_file(server.path("linked")).unwrap();
    symlink("2", server.path("linked")).unwrap();
    wait_until_shown(&server, "localhost", Key::P384);
    server.write("2", pair(Key::P256, "localhost"));
    wait_until_shown(&server, "localhost", Key::P256);
}

#[test]
fn a_pair_that_does_not_match_waits_and_holds_up_no_other() {
    let backend = Backend::echo();
    let sites = site("'cert'\nkey = 'key'", &backend) + &site("'other'", &backend);
    let setup = Setup::new().config(sites).file("key", Key::P256.key_pem());
    let setup = setup.file("cert", Key::P256.cert_pem(&["localhost"]));
    let server = setup.file("other", pair(Key::P256, "other.test")).start();
    // Nobody has asked for this to take effect.
    server.edit("[[site]]", "[[half written");

    server.write("key", Key::P384.key_pem());
    server.write("other", pair(Key::P384, "other.test"));
    wait_until_shown(&server, "other.test", Key::P384);
    server.wait_for_metric("configuration_stale", 1);
    assert_contains(&server.logged("its old contents stay"), "match");
    assert!(server.connect().was_shown(Key::P256));

    server.write("cert", Key::P384.cert_pem(&["localhost"]));
    wait_until_shown(&server, "localhost", Key::P384);
    server.wait_for_metric("configuration_stale", 0);
}

#[test]
fn files_that_are_not_watched_hold_up_no_renewal() {
    let sites = "to = 'https://127.0.0.1:1'\nbackend_ca = 'ca.pem'\n\
                 [[site]]\nnames = 'files.test'\nroot = 'public'";
    let server = Setup::site("", sites).file("public/a", "").start();
    fs::remove_file(server.path("ca.pem")).unwrap();
    fs::remove_dir_all(server.path("public")).unwrap();
    server.write("localhost.pem", pair(Key::P384, "localhost"));
    wait_until_shown(&server, "localhost", Key::P384);
}

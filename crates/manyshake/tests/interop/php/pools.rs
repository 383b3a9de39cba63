//! Kept connections, each of which ties up a child of php-fpm.

use super::{DUMP, Fpm, Socket, get};
use crate::support::http::{Message, Version};
use crate::support::*;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

fn sockets() -> impl Iterator<Item = Socket> {
    let both = [Socket::Unix, Socket::Tcp].into_iter();
    both.inspect(|socket| eprintln!("socket: {socket:?}"))
}

#[test]
fn connections_are_kept_unless_that_is_turned_off() {
    // The child's sockets tell its connection from any other.
    let script = "<?php foreach (glob('/proc/self/fd/*') as $fd) if (str_starts_with(@readlink($fd), 'socket')) echo readlink($fd);";
    for socket in sockets() {
        let fpm = Fpm::with(socket, "pm.max_children = 1");
        let setup = fpm.site("[[site.route]]\npath = '/id.php/off'\nfastcgi.keep_alive = false");
        let server = setup.file("www/id.php", script).start();
        let mut client = Version::Http1.connect(&server);
        let mut connections = |target| {
            let ids = (0..50).map(|_| client.fetch(&Message::get(target)).body);
            ids.collect::<HashSet<_>>().len()
        };
        assert!(connections("/id.php") < 50);
        assert_eq!(connections("/id.php/off"), 50);
    }
}

#[test]
fn no_request_starves_or_fails_with_few_children_that_keep_exiting() {
    for (socket, pool) in sockets().flat_map(|it| [(it, ""), (it, "pm.max_requests = 7")]) {
        let fpm = Fpm::with(socket, &format!("pm.max_children = 2\n{pool}"));
        let setup = fpm.site("").file("www/a.php", "<?php echo $_GET['n'];");
        let server = setup.args(["--workers", "3"]).start();
        let is_over = AtomicBool::new(false);
        let ask = |client: &mut http::Connection, method, number: usize| {
            let request = Message::request(method, &format!("/a.php?n={number}"));
            let response = client.fetch(&request.body(if method == "POST" { "x" } else { "" }));
            assert_eq!(response.text(), number.to_string(), "{response:?}");
        };
        thread::scope(|scope| {
            // These two could keep both children to themselves.
            for _ in 0..2 {
                scope.spawn(|| {
                    let mut client = Version::Http1.connect(&server);
                    while !is_over.load(Relaxed) {
                        ask(&mut client, "GET", 0);
                    }
                });
            }
            let others = [(); 6].map(|()| {
                scope.spawn(|| {
                    let mut client = Version::Http1.connect(&server);
                    (0..6).for_each(|number| ask(&mut client, ["GET", "POST"][number % 2], number));
                })
            });
            let results = others.map(|other| other.join());
            is_over.store(true, Relaxed);
            assert!(results.iter().all(Result::is_ok));
        });
        assert!(!server.log().contains("failed"), "{}", server.log());
    }
}

#[test]
fn an_idle_connection_does_not_keep_a_child_from_another_program() {
    let fpm = Fpm::with(Socket::Unix, "pm.max_children = 1");
    let servers = [(); 2].map(|()| fpm.site_with("timeouts.backend_idle = '1h'", "").start());
    for server in &servers {
        assert_eq!(get(server, "/").status, 200);
    }
}

#[test]
fn a_script_that_works_on_after_its_response_holds_up_no_request() {
    let script = "<?php echo 'early'; fastcgi_finish_request(); while (!file_exists('../go')) usleep(10000);";
    for socket in sockets() {
        let fpm = Fpm::with(socket, "pm.max_children = 2");
        let server = fpm.site("").file("www/cron.php", script).start();
        let mut client = Version::Http1.connect(&server);
        assert_eq!(client.fetch(&Message::get("/cron.php")).text(), "early");
        assert_eq!(client.fetch(&Message::get("/")).status, 200);
        std::fs::write(server.path("go"), "").unwrap();
    }
}

#[test]
fn a_script_that_works_on_after_its_content_length_has_that_compressed_at_once() {
    let script = "<?php header('Content-Length: 999'); echo str_repeat('a', 999); flush();
        while (!@unlink('../go')) usleep(1000);";
    let fpm = Fpm::new();
    let server = fpm
        .site("compress = true")
        .file("www/a.php", script)
        .start();
    let request = Message::get("/a.php").field("accept-encoding", "gzip");
    for version in Version::each() {
        let mut client = version.connect(&server);
        let mut exchange = client.send(&request);
        let head = exchange.head();
        std::fs::write(server.path("go"), "").unwrap();
        let body = exchange.body().unwrap();
        let len = body.len().to_string();
        assert_eq!(head.fields.get("content-length"), Some(&*len));
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(&body[..]));
        assert_eq!(text.unwrap(), "a".repeat(999));
        wait_until("the script has ended", || !server.path("go").exists());
    }
}

#[test]
fn what_a_script_writes_after_its_response_reaches_no_other_client() {
    // It writes once the next request waits unread on its connection, or that has been closed.
    let script = r#"<?php echo $_GET['who']; if ($_GET['who'] == 'first') {
        fastcgi_finish_request(); $port = sprintf(':%04X', PORT);
        do { usleep(1000); preg_match_all("/^ *\d+: \w+$port \S+ 01 \w+:(\w+)/m", file_get_contents('/proc/net/tcp'), $open); }
        while ($open[1] && hexdec(max($open[1])) < 100);
        echo "Set-Cookie: session=first\r\n\r\n"; flush(); }"#;
    let fpm = Fpm::with(Socket::Tcp, "pm.max_children = 1");
    let script = script.replace("PORT", fpm.url.rsplit(':').next().unwrap());
    let setup = fpm.site("").file("www/a.php", script);
    let server = setup.args(["--workers", "1"]).start();
    let mut clients = ["first", "second"].map(|who| (who, Version::Http1.connect(&server)));
    for (who, client) in &mut clients {
        let response = client.fetch(&Message::get(&format!("/a.php?who={who}")));
        let cookie = response.fields.get("set-cookie");
        assert_eq!((response.text(), cookie), (*who, None));
    }
}

#[test]
fn balancing_checks_and_time_limits_are_those_of_any_backend() {
    let (fpm, dead) = (Fpm::new(), Backend::dead());
    let site = format!(
        "root = 'www'\nto = ['fastcgi://{}', {{ url = '{}', max_requests = 1 }}]\n\
         health_check = {{ path = '/ping', required = true }}\n\
         [[site.route]]\npath = '/slow.php'\ntimeouts.first_byte = '50ms'",
        dead.address(),
        fpm.url
    );
    let setup = Setup::site("", &site).file("www/index.php", DUMP);
    let server = setup.file("www/slow.php", "<?php sleep(60);").start();
    for version in Version::each() {
        assert_eq!(
            version.fetch(&server, &Message::post("/").body("a")).status,
            200
        );
    }
    assert_eq!(get(&server, "/slow.php").status, 504);
}

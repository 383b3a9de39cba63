//! PHP by FastCGI, with a real php-fpm.

mod pools;
mod scripts;

use crate::program::Program;
use crate::support::http::{Message, Version};
use crate::support::*;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use tempfile::TempDir;

/// It lists its parameters, a line each.
const DUMP: &str =
    r#"<?php foreach ($_SERVER as $name => $value) if (is_string($value)) echo "$name=$value\n";"#;

#[derive(Clone, Copy, Debug)]
enum Socket {
    Unix,
    Tcp,
}

pub struct Fpm {
    pub url: String,
    program: Option<Program>,
    folder: TempDir,
}

impl Fpm {
    pub fn new() -> Self {
        Self::with(Socket::Unix, "pm.max_children = 2")
    }

    /// `pool` is lines of its pool's settings. It inherits its listener, so nobody has to wait.
    fn with(socket: Socket, pool: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().display().to_string();
        let (listener, address, kind) = match socket {
            Socket::Unix => {
                let address = format!("{path}/fpm.sock");
                let listener = UnixListener::bind(&address).unwrap();
                (OwnedFd::from(listener), address, "unix:")
            }
            Socket::Tcp => {
                let listener = TcpListener::bind("127.0.0.1:0").unwrap();
                let address = listener.local_addr().unwrap().to_string();
                (listener.into(), address, "")
            }
        };
        // It would run a file of any name, so that only the proxy stands in the way.
        let config = format!(
            "error_log = {path}/log\npid = {path}/pid\n[app]\nlisten = {address}\npm = static\n\
             security.limit_extensions =\nping.path = /ping\n{pool}\n\
             php_admin_value[session.save_path] = {path}\nphp_admin_value[post_max_size] = 30M\n\
             php_admin_value[upload_max_filesize] = 30M\nphp_admin_flag[log_errors] = on\n"
        );
        std::fs::write(folder.path().join("fpm.conf"), config).unwrap();
        let line = format!(
            "env FPM_SOCKETS={address}=9 $(ls /usr/sbin/php-fpm* | tail -n 1) --nodaemonize \
             --no-php-ini --allow-to-run-as-root --fpm-config {path}/fpm.conf 9<&0"
        );
        let mut program = Program::start_with_input(folder.path(), &line, listener.into());
        program.wait_until("it has a pid", |_| folder.path().join("pid").exists());
        Self {
            url: format!("fastcgi://{kind}{address}"),
            program: Some(program),
            folder,
        }
    }

    /// With the root `www`, whose `index.php` is [`DUMP`]. `rest` continues the site.
    fn site(&self, rest: &str) -> Setup {
        self.site_with("", rest)
    }

    fn site_with(&self, global: &str, rest: &str) -> Setup {
        let site = format!("root = 'www'\nto = '{}'\n{rest}", self.url);
        Setup::site(global, &site).file("www/index.php", DUMP)
    }
}

/// A kill would leave its children.
impl Drop for Fpm {
    fn drop(&mut self) {
        Program::start(self.folder.path(), "sh -c 'kill $(cat pid)'").finish();
        self.program.take().map(Program::finish);
    }
}

/// From the output of [`DUMP`].
#[track_caller]
fn param<'a>(response: &'a Message, name: &str) -> Option<&'a str> {
    assert_eq!(response.status, 200, "{response:?}");
    (response.text().lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

#[track_caller]
fn get(server: &Server, target: &str) -> Message {
    Version::Http1.fetch(server, &Message::get(target))
}

#[test]
fn a_session_lasts_from_one_request_to_the_next() {
    let fpm = Fpm::new();
    let script =
        "<?php session_start(); echo $_SESSION['n'] = ($_SESSION['n'] ?? 0) + $_REQUEST['add'];";
    let server = fpm.site("").file("www/count.php", script).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let first = client.fetch(&Message::get("/count.php?add=1"));
        let (cookie, _) = (first.fields.get("set-cookie").unwrap().split_once(';')).unwrap();
        let form = Message::post("/count.php")
            .field("content-type", "application/x-www-form-urlencoded")
            .field("cookie", "other=1")
            .field("cookie", cookie);
        let second = client.fetch(&form.body("add=20"));
        assert_eq!([first.text(), second.text()], ["1", "21"]);
    }
}

#[test]
fn an_upload_of_20_mb_and_of_unknown_length_arrives_whole() {
    let fpm = Fpm::with(Socket::Tcp, "pm.max_children = 1");
    let script = "<?php echo md5_file($_FILES['f']['tmp_name']) == md5_file('../sent') ? 'same ' : 'other ', $_FILES['f']['size'];";
    let data = random_bytes(1, 1_000_000).repeat(20);
    let setup = fpm.site("").file("www/up.php", script);
    let server = setup.file("sent", &data).start();
    let head = Message::post("/up.php").field("content-type", "multipart/form-data; boundary=b0");
    for version in Version::each() {
        let mut client = version.connect(&server);
        let mut upload = client.start(&head);
        upload.send("--b0\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n");
        data.chunks(500_000).for_each(|piece| upload.send(piece));
        upload.send("\r\n--b0--\r\n");
        upload.finish();
        assert_eq!(upload.response().text(), "same 20000000");
    }
}

#[test]
fn bodies_pass_both_ways_whether_buffered_or_not() {
    let (fpm, data) = (Fpm::new(), random_bytes(2, 300_000));
    let routes = "[[site.route]]\npath = '/echo.php/streamed'\nbuffer = false";
    let echo = "<?php echo file_get_contents('php://input');";
    let server = fpm.site(routes).file("www/echo.php", echo).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for target in ["/echo.php", "/echo.php/streamed"] {
            let put = Message::request("PUT", target);
            let with_trailer = put.clone().body(&data).trailer("x-sum", "1");
            for request in [
                put.clone(),
                put.clone().body("a"),
                put.body(&data),
                with_trailer,
            ] {
                assert_same(&client.fetch(&request).body, &request.body);
            }
            let head = Message::request("PUT", target).field("content-length", "1");
            let mut upload = client.start(&head.field("expect", "100-continue"));
            assert_eq!(upload.head().status, 100);
            upload.send("b");
            upload.finish();
            assert_eq!(upload.response().text(), "b");
        }
    }
}

#[test]
fn output_that_is_flushed_is_not_held_back() {
    let fpm = Fpm::new();
    let script = "<?php echo 'a'; flush(); while (!@unlink('../go')) usleep(1000); echo 'b';";
    let server = fpm.site("").file("www/events.php", script).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let mut events = client.send(&Message::get("/events.php"));
        assert_eq!(events.head().status, 200);
        events.assert_receives("a");
        std::fs::write(server.path("go"), "").unwrap();
        assert_eq!(events.body().unwrap(), b"b");
    }
}

#[test]
fn a_script_is_told_of_its_request_and_a_client_cannot_forge_that() {
    let fpm = Fpm::new();
    let params = "fastcgi.params = { APP = 'on ${header.x-app}', SERVER_SOFTWARE = 'other' }";
    let server = fpm.site(params).file("www/a b/remote.php", DUMP).start();
    let (root, port) = (server.path("www"), server.address.port().to_string());
    let root = root.to_str().unwrap();
    let target = "/a%20b//remote.php/dav/.x%3F/y.php?a=%20&b";
    let big = "x".repeat(20_000);
    let request = Message::request("PROPFIND", target)
        .field("x-app", "one")
        .field("x_app", "forged")
        .field("x.app", "forged")
        .field("x-big", &big)
        .field("x-app", "two")
        .field("proxy", "forged")
        .field("x-forwarded-proto", "http")
        .field("content_length", "7")
        .field("authorization", "Bearer t");
    for version in Version::each() {
        let response = version.fetch(&server, &request);
        assert!(!response.text().contains("forged"), "{}", response.text());
        for (name, value) in [
            ("SCRIPT_FILENAME", &format!("{root}/a b/remote.php")[..]),
            ("SCRIPT_NAME", "/a b/remote.php"),
            ("PATH_INFO", "/dav/.x?/y.php"),
            ("DOCUMENT_ROOT", root),
            ("REQUEST_URI", target),
            ("QUERY_STRING", "a=%20&b"),
            ("REQUEST_METHOD", "PROPFIND"),
            ("CONTENT_LENGTH", ""),
            ("HTTPS", "on"),
            ("REMOTE_ADDR", "127.0.0.1"),
            ("SERVER_NAME", "localhost"),
            ("SERVER_PORT", &port),
            ("SERVER_SOFTWARE", "other"),
            ("APP", "on one, two"),
            ("HTTP_HOST", "localhost"),
            ("HTTP_X_APP", "one, two"),
            ("HTTP_X_BIG", &big),
            ("HTTP_AUTHORIZATION", "Bearer t"),
        ] {
            assert_eq!(param(&response, name), Some(value), "{name}");
        }
    }
}

#[test]
fn a_head_that_needs_several_records_arrives_whole() {
    let fpm = Fpm::new();
    let server = fpm.site_with("max_header_bytes = '256KiB'", "").start();
    let (value, request) = ("v".repeat(40_000), Message::get("/"));
    let three = ["a", "b", "c"]
        .iter()
        .fold(request.clone(), |it, name| it.field(name, &value));
    let response = Version::Http1.fetch(&server, &three);
    for name in ["HTTP_A", "HTTP_B", "HTTP_C"] {
        assert!(param(&response, name) == Some(&value), "{name}");
    }
    let too_long = request.field("a", value.repeat(2));
    assert_eq!(Version::Http1.fetch(&server, &too_long).status, 431);
}

#[test]
fn a_script_sets_its_status_and_its_errors_are_logged() {
    let fpm = Fpm::new();
    let server = (fpm.site(""))
        .file("www/gone.php", "<?php http_response_code(410); echo 'no';")
        .file("www/away.php", "<?php header('Location: /there');")
        .file(
            "www/same.php",
            "<?php http_response_code(304); echo 'unwanted';",
        )
        .file(
            "www/log.php",
            r#"<?php error_log("one\ntwo\e[31m"); echo 'logged';"#,
        )
        .file(
            "www/dies.php",
            "<?php echo 'a'; flush(); exec('kill -9 ' . getmypid());",
        )
        .start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (method, target, status, text) in [
            ("GET", "/gone.php", 410, "no"),
            ("HEAD", "/gone.php", 410, ""),
            ("GET", "/same.php", 304, ""),
            ("GET", "/log.php", 200, "logged"),
        ] {
            let response = client.fetch(&Message::request(method, target));
            assert_eq!((response.status, response.text()), (status, text));
        }
        let away = client.fetch(&Message::get("/away.php"));
        assert_eq!(
            (away.status, away.fields.get("location")),
            (302, Some("/there"))
        );
        let mut cut = client.send(&Message::get("/dies.php"));
        assert!(cut.try_head().and_then(|_| cut.body()).is_err());
    }
    let line = r#"wrote to stderr: "PHP message: one\ntwo\u{1b}[31m""#;
    wait_until("the error is logged", || server.log().contains(line));
}

#[test]
fn a_scripts_output_is_compressed_unless_it_is_shorter_than_it_says() {
    let fpm = Fpm::new();
    let script = "<?php if ($_GET) header('Content-Length: 5000'); echo str_repeat('ab', 2000);";
    let server = fpm
        .site("compress = true")
        .file("www/page.php", script)
        .start();
    let request = |target| Message::get(target).field("accept-encoding", "gzip");
    for version in Version::each() {
        let page = version.fetch(&server, &request("/page.php"));
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(&page.body[..]));
        assert_eq!(text.unwrap(), "ab".repeat(2000));
        let mut short = version.connect(&server).send(&request("/page.php?short"));
        assert!(short.try_head().and_then(|_| short.body()).is_err());
    }
}

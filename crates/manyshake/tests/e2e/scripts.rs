//! `script`. The crate `script` has the tests of the language and its limits.

use crate::flow::resident_bytes;
use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::io::Write;

fn start(site: &str, source: &str) -> Server {
    let setup = Setup::site("workers = 1", site);
    setup.file("edge.lua", source).start()
}

/// With a backend that the test plays.
fn proxy(rest: &str, source: &str) -> (Server, HttpBackend) {
    let backend = HttpBackend::new(Protocol::Http);
    let site = format!("to = '{}'\nscript = 'edge.lua'\n{rest}", backend.url());
    (start(&site, source), backend)
}

fn text(server: &Server, target: &str) -> String {
    Version::Http1
        .fetch(server, &Message::get(target))
        .text()
        .into()
}

#[test]
fn it_changes_a_request_and_its_response() {
    let source = "
        function on_request(request)
          if request.headers['x-tea'] then return { status = 418, body = 'pot' } end
          local headers = request.headers
          headers['x-user'] = headers.cookie .. ' ' .. request.client .. ' ' .. tostring(headers['x-real-ip'])
          headers['x-secret'], headers['x-two'] = nil, { 1, 2 }
          request.context.path, request.path = request.path, '/v2' .. request.path
        end
        function on_response(response, request)
          response.headers['x-was'] = response.status .. ' ' .. request.context.path .. ' ' .. request.path
          response.status, response.headers.server = 404, nil
        end";
    let (server, backend) = proxy("", source);
    let forged = ["X_User", "x-secret", "x-real-ip"].into_iter();
    let request = forged.fold(Message::post("/a%20b?c"), |it, name| {
        it.field(name, "forged")
    });
    let request = request
        .field("cookie", "a=1")
        .field("cookie", "b=2")
        .body("up");
    for version in Version::each() {
        let mut client = version.connect(&server);
        let tea = client.fetch(&Message::get("/").field("X-Tea", "1"));
        assert_eq!((tea.status, tea.text()), (418, "pot"));

        let (mut front, mut back) = (client.send(&request), backend.accept());
        let seen = back.whole_request();
        assert_eq!((&*seen.target, seen.text()), ("/v2/a%20b?c", "up"));
        assert_eq!(seen.fields.get("x-user"), Some("a=1; b=2 127.0.0.1 nil"));
        assert_eq!(seen.fields.all("x-two"), ["1", "2"]);
        assert!(!format!("{seen:?}").contains("forged"), "{seen:?}");
        back.respond(&Message::response(403).field("server", "old").body("no"));
        let response = front.response();
        assert_eq!((response.status, response.text()), (404, "no"));
        assert_eq!(response.fields.get("x-was"), Some("403 /a b /v2/a b"));
        assert_eq!(response.fields.get("server"), None);
    }
}

#[test]
fn a_failure_costs_one_request_and_names_its_line() {
    let source = "function on_request(request)
          if request.path == '/spin' then while true do pcall(string.find, ('a'):rep(9999), '.-.-.-b') end end
          if request.path == '/grow' then local text = ('a'):rep(1 << 30) end
          if request.path == '/split' then request.headers.a = 'b\\r\\nc: d' end
          if request.path == '/forge' then request.headers.x_forwarded_for = '10.0.0.1' end
          if request.path == '/user' then request.headers['Remote_User'] = 'root' end
        end
        function on_response(response, request)
          if request.path == '/late' then error('too late') end
        end";
    let backend = HttpBackend::saying("secret");
    let site = format!(
        "to = '{0}'\nscript = {{ file = 'edge.lua', time_limit = '20ms' }}\n\
        [[site.route]]\npath = '/admin'\nforward_auth = {{ url = '{0}', copy = 'Remote-User' }}",
        backend.url()
    );
    let server = start(&site, source);
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (target, line) in [
            ("/spin", "2: the script has passed its `time_limit`"),
            ("/grow", "3: the script has passed its `memory_limit`"),
            ("/split", "4: the header `a` cannot have a line break"),
            ("/forge", "5: a script cannot change `x_forwarded_for`"),
            ("/user", "6: a script cannot change `Remote_User`"),
            ("/late", "9: too late"),
        ] {
            let response = client.fetch(&Message::get(target));
            assert_eq!(
                (response.status, response.text()),
                (500, "500 Internal Server Error\n")
            );
            server.wait_for_log(&format!("edge.lua:{line}"));
            assert_eq!(client.fetch(&Message::get("/")).text(), "secret");
        }
    }
}

#[test]
fn a_changed_path_meets_the_rules_of_where_it_leads() {
    let backend = HttpBackend::saying("in");
    let site = format!(
        "to = '{}'\nscript = 'edge.lua'\n[[site.route]]\npath = '/admin'\ndeny = 'all'\n\
        [[site.route]]\npath = '/inner'\ninternal = true",
        backend.url()
    );
    let server = start(
        &site,
        "function on_request(request) request.url = request.query end",
    );
    for version in Version::each() {
        for (target, statuses) in [
            ("/open", &[200][..]),
            ("/admin/a", &[403]),
            ("/ADMIN", &[403]),
            ("/open/../admin", &[400, 403]),
            ("/open/..;/admin", &[400, 403]),
            ("/inner", &[404]),
        ] {
            let status = version
                .fetch(&server, &Message::get(&format!("/?{target}")))
                .status;
            assert!(statuses.contains(&status), "{target}: {status}");
        }
    }
}

#[test]
fn it_picks_a_backend_and_gets_no_other() {
    let (a, b, dead) = (
        HttpBackend::saying("a"),
        HttpBackend::saying("b"),
        Backend::dead(),
    );
    let site = format!(
        "to = ['{}', {{ url = '{}', weight = 0 }}, 'http://{}']\nscript = 'edge.lua'",
        a.url(),
        b.url(),
        dead.url()
    );
    let source = "function on_request(request)\nrequest.backend = tonumber(request.query) or request.query end";
    let server = start(&site, source);
    for (choice, answer) in [
        ("1", "a"),
        ("2", "b"),
        ("2", "b"),
        (b.url(), "b"),
        ("3", "502"),
        ("4", "500"),
    ] {
        let text = text(&server, &format!("/?{choice}"));
        assert!(text.starts_with(answer), "{choice}: {text}");
    }
    server.wait_for_log("edge.lua:2: `request.backend` is none of");
}

#[test]
fn a_fetch_holds_no_worker() {
    let (api, dead) = (HttpBackend::new(Protocol::H2c), Backend::dead());
    let site = format!(
        "reply = 'passed'\nscript = {{ file = 'edge.lua', backends = {{ api = '{}', dead = 'http://{}' }} }}",
        api.url(),
        dead.url()
    );
    let source = "function on_request(request)
          if request.query == '' then return end
          local options = { method = 'POST', body = request.path, headers = { host = 'api.test' } }
          options.timeout = request.path == '/slow' and 0.05 or nil
          local got, why = fetch(request.query, '/ask', options)
          return { body = got and request.path .. got.status .. got.headers.a .. got.body or why }
        end";
    let server = start(&site, source);
    let waiting = Version::each().map(|version| {
        let path = format!("/{version:?}");
        let front = version
            .connect(&server)
            .send(&Message::get(&format!("{path}?api")));
        (path, front, api.accept())
    });
    let waiting: Vec<_> = waiting.collect();
    assert_eq!(text(&server, "/"), "passed");
    for (path, mut front, mut back) in waiting.into_iter().rev() {
        let asked = back.whole_request();
        assert_eq!(
            (&*asked.method, &*asked.host, asked.text()),
            ("POST", "api.test", &*path)
        );
        back.respond(&Message::response(201).field("A", "-").body(&path));
        assert_eq!(front.response().text(), format!("{path}201-{path}"));
    }
    assert_contains(&text(&server, "/?dead"), "the backend");

    let mut front = Version::Http1.connect(&server).send(&Message::get("/?api"));
    let mut back = api.accept();
    back.start_response(&Message::response(200));
    back.send_until_abandoned();
    assert_contains(front.response().text(), "the backend's answer");
    assert_contains(&text(&server, "/slow?api"), "in time");
}

#[test]
fn a_changed_file_takes_effect_and_a_bad_one_does_not() {
    let says = |word| format!("function on_request() return {{ body = '{word}' }} end");
    let routes = "[[site.route]]\npath = '/files'\nroot = 'www'\nscript = false";
    let setup = Setup::site("", &format!("script = 'www/edge.lua'\n{routes}"));
    // As Notepad saves it.
    let server = setup
        .file("www/edge.lua", format!("\u{feff}--\r\n{}", says("one")))
        .start();
    assert_eq!(text(&server, "/"), "one");
    assert!(!text(&server, "/files/edge.lua").contains("function"));

    server.write("www/edge.lua", says("two"));
    wait_until("the file is seen", || text(&server, "/") == "two");
    server.write("www/edge.lua", "\nfunction on_request(");
    server.wait_for_log("edge.lua:2:");
    assert!(!server.try_reload());
    assert_eq!(text(&server, "/"), "two");
    server.write("www/edge.lua", says("three"));
    server.reload();
    wait_until("the workers have it", || text(&server, "/") == "three");
}

#[test]
fn a_script_whose_globals_fill_its_memory_starts_afresh_and_fails_nobody() {
    let source = "function on_request()
          all, count = { all, ('a'):rep(100000) }, (count or 0) + 1
          return { body = count }
        end";
    let server = start(
        "script = { file = 'edge.lua', memory_limit = '1MiB' }",
        source,
    );
    let mut client = Version::Http1.connect(&server);
    for _ in 0..40 {
        let response = client.fetch(&Message::get("/"));
        assert_eq!(response.status, 200);
        assert!(response.text().parse::<u8>().unwrap() < 20);
    }
    server.wait_for_log("edge.lua: its globals have filled its `memory_limit`");
}

#[test]
fn what_one_request_holds_takes_no_memory_from_another() {
    let api = HttpBackend::new(Protocol::Http);
    let site = format!(
        "script = {{ file = 'edge.lua', memory_limit = '1MiB', time_limit = '60s', backends = {{ api = '{}' }} }}",
        api.url()
    );
    let source = "function on_request(request)
          count = (count or 0) + 1
          local all, wanted = {}, tonumber(request.query)
          for i = 1, wanted do all[i] = ('a'):rep(10000) end
          if request.path == '/wait' then fetch('api', '/') end
          return { body = #all .. ' ' .. count }
        end";
    let server = start(&site, source);
    let waiting = Vec::from_iter(Version::each().map(|version| {
        let front = version.connect(&server).send(&Message::get("/wait?80"));
        (front, api.accept())
    }));
    assert_contains(&text(&server, "/?500"), "500 Internal");
    let wanted = format!("80 {}", waiting.len() + 2);
    assert_eq!(text(&server, "/?80"), wanted);
    for (mut front, mut back) in waiting {
        back.respond(&Message::ok(""));
        assert_eq!(front.response().text(), wanted);
    }
}

#[test]
fn a_reload_that_removes_every_script_frees_their_memory() {
    let script = "script = { file = 'edge.lua', memory_limit = '1GiB', time_limit = '60s' }";
    let source = "function on_request() kept = ('a'):rep(1 << 10):rep(1 << 17) end";
    let server = start(&format!("reply = 'a'\n{script}"), source);
    let before = resident_bytes(&server);
    assert_eq!(text(&server, "/"), "a");
    assert!(resident_bytes(&server) > before + (100 << 20));
    server.edit(script, "");
    server.reload();
    wait_until("it is freed", || {
        text(&server, "/") == "a" && resident_bytes(&server) < before + (64 << 20)
    });
}

#[test]
fn a_clients_dots_do_not_climb_out_of_a_path_that_it_writes() {
    let backend = HttpBackend::saying("in");
    let site = format!(
        "to = '{0}'\nscript = {{ file = 'edge.lua', backends = {{ api = '{0}' }} }}",
        backend.url()
    );
    let source = "function on_request(request)
          if request.path == '/ask' then return fetch('api', '/users/' .. request.query) end
          request.path = '/users/' .. request.query
        end";
    let server = start(&site, source);
    for (target, status) in [
        ("/?ann", 200),
        ("/?../admin", 400),
        ("/ask?ann?../a", 200),
        ("/ask?%2e%2e/admin", 500),
    ] {
        let response = Version::Http1.fetch(&server, &Message::get(target));
        assert_eq!(response.status, status, "{target}");
    }
}

#[test]
fn a_call_that_waits_outlasts_a_reload_but_not_its_client() {
    let api = Backend::tcp();
    let site = format!(
        "script = {{ file = 'edge.lua', backends = {{ api = 'http://{}' }} }}",
        api.url()
    );
    let source = "function on_request(request)
          if request.query == '' then fetch('api', '/', { timeout = 3600 }) end
          return { body = 'old' }
        end";
    let server = start(&site, source);
    let ask = || {
        let front = Version::Http2.connect(&server).send(&Message::get("/"));
        let back = api.accept();
        assert_eq!(read_exactly(&back, 4), b"GET ");
        (front, back)
    };
    let ((leaver, abandoned), (mut stayer, back)) = (ask(), ask());
    server.write(
        "edge.lua",
        "function on_request() return { body = 'new' } end",
    );
    server.reload();
    wait_until("the worker has it", || text(&server, "/?probe") == "new");
    drop(leaver);
    read_to_end(abandoned);
    (&back).write_all(b"HTTP/1.1 204 OK\r\n\r\n").unwrap();
    assert_eq!(stayer.response().text(), "old");
}

#[test]
fn a_fragment_does_not_get_round_it() {
    let source = "function on_request(request)
          if not request.path:find('%.css$') then return { status = 403 } end
        end";
    let server = start("reply = 'in'\nscript = 'edge.lua'", source);
    let raw = RawHttp1::send(&server, "GET /secret#.css HTTP/1.1\r\nHost: a.test\r\n\r\n");
    assert_eq!(raw.response().status, 400);
    assert_eq!(text(&server, "/a%23b.css"), "in");
}

#[test]
fn a_status_that_has_no_body_keeps_the_connection_in_step() {
    let source =
        "function on_response(response, request) response.status = tonumber(request.query) end";
    let (server, backend) = proxy("compress = true", source);
    let page = Message::ok("a".repeat(5000)).field("content-type", "text/html");
    let unchanged = Message::response(304).field("content-length", "5000");
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (answer, status) in [(&page, 204), (&page, 304), (&unchanged, 200), (&page, 204)] {
            let request = Message::get(&format!("/?{status}")).field("accept-encoding", "gzip");
            let mut front = client.send(&request);
            backend.accept().respond(answer);
            let response = front.response();
            assert_eq!((response.status, response.text()), (status, ""));
        }
    }
}

#[test]
fn a_status_that_has_no_body_does_not_wait_for_the_backends() {
    let (server, backend) = proxy("", "function on_response(it) it.status = 304 end");
    let head = Message::response(200).field("content-length", "5000");
    for version in Version::each() {
        let mut client = version.connect(&server);
        let mut front = client.send(&Message::get("/"));
        let mut back = backend.accept();
        back.start_response(&head);
        let response = front.response();
        assert_eq!((response.status, response.text()), (304, ""));
        back.wait_until_abandoned();
    }
}

#[test]
fn check_compiles_it() {
    for (setting, source, hint) in [
        (
            "'edge.lua'",
            "\nlocal a = = 1",
            "edge.lua:2: unexpected symbol",
        ),
        (
            "'edge.lua'",
            "require 'cjson'",
            "edge.lua:1: attempt to call a nil value (global 'require')",
        ),
        ("'edge.lua'", "", "on_request"),
        ("'missing.lua'", "", "missing.lua"),
        ("''", "", "a Lua file"),
        ("{ file = 'edge.lua', memory_limit = 10 }", "", "1MiB"),
        (
            "{ file = 'edge.lua', backends = { a = '127.0.0.1:1' } }",
            "",
            "http://",
        ),
        ("'edge.lua'\nto = '127.0.0.1:1'", "", "for HTTP"),
    ] {
        let setup = Setup::site("", &format!("script = {setting}")).file("edge.lua", source);
        setup.run("check").fails(1, &["config.toml:", hint]);
    }
}

#[test]
fn a_path_that_reads_two_ways_does_not_get_round_it() {
    let backend = HttpBackend::saying("in");
    let site = format!(
        "to = '{}'\n[[site.route]]\npath = '/app'\nscript = 'edge.lua'",
        backend.url()
    );
    let source = "function on_request(request)
          if not request.path:find('^/app/public/') then return { status = 403 } end
        end";
    let check = Setup::site("", &site).file("edge.lua", source).run("check");
    assert_contains(&check.succeeds(), "through the script edge.lua");
    let server = start(&site, source);
    for (target, status) in [
        ("/other", 200),
        ("/app/public/a", 200),
        ("/app/secret", 403),
        ("/%61pp//secret", 403),
        ("/other/..;/app/secret", 400),
        ("/app;a/secret", 400),
        ("/app/public/..;/secret", 400),
        ("/app/secret/../public/a", 400),
    ] {
        assert_eq!(
            Version::Http2.fetch(&server, &Message::get(target)).status,
            status,
            "{target}"
        );
    }
}

#[test]
fn on_response_sees_the_route_that_a_backend_redirects_to() {
    let source = "function on_response(response, request) response.headers.seen = request.path end";
    let (server, backend) = proxy(
        "[[site.route]]\npath = '/inner'\ninternal = true\nreply = 'inner'",
        source,
    );
    let mut front = Version::Http1
        .connect(&server)
        .send(&Message::get("/outer"));
    backend
        .accept()
        .respond(&Message::ok("").field("x-accel-redirect", "/inner"));
    let response = front.response();
    assert_eq!(
        (response.text(), response.fields.get("seen")),
        ("inner", Some("/inner"))
    );
}

#[test]
fn print_writes_one_line_to_the_log() {
    let source = "function on_request(request)\nprint('asked for', request.path, nil) end";
    let server = start("reply = 'a'\nscript = 'edge.lua'", source);
    assert_eq!(text(&server, "/a%0Ab"), "a");
    server.wait_for_log(r"edge.lua:2: asked for /a\nb nil");
}

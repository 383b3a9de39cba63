//! Files in front of an application: gunicorn, and a single-page app in Chromium.

use crate::chromium::Chromium;
use crate::program::Program;
use crate::support::http::{Message, Version};
use crate::support::*;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

/// It answers with the method, the path and the body.
const APP: &str = r#"
def app(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"app {environ['REQUEST_METHOD']} {environ['PATH_INFO']}".encode(), environ["wsgi.input"].read()]
"#;

struct Gunicorn {
    url: String,
    program: Option<Program>,
    files: Setup,
}

impl Gunicorn {
    fn start() -> Self {
        let files = Setup::new().file("app.py", APP);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (line, input) = (
            "gunicorn --bind fd://9 --pid pid app:app 9<&0",
            OwnedFd::from(listener),
        );
        let mut program = Program::start_with_input(&files.path(""), line, input.into());
        program.wait_until("it has a pid", |_| files.path("pid").exists());
        let program = Some(program);
        Self {
            url,
            program,
            files,
        }
    }
}

/// A kill would leave its worker.
impl Drop for Gunicorn {
    fn drop(&mut self) {
        Program::start(&self.files.path(""), "sh -c 'kill $(cat pid)'").finish();
        self.program.take().map(Program::finish);
    }
}

#[test]
fn gunicorn_gets_what_is_no_file() {
    let gunicorn = Gunicorn::start();
    let site = format!("root = 'public'\nto = '{}'", gunicorn.url);
    let server = Setup::site("", &site)
        .file("public/static/a.css", "css")
        .start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (request, text) in [
            (Message::get("/static/a.css"), "css"),
            (Message::get("/"), "app GET /"),
            (Message::get("/static"), "app GET /static"),
            (Message::get("/users/7"), "app GET /users/7"),
            (
                Message::post("/static/a.css").body("!"),
                "app POST /static/a.css!",
            ),
        ] {
            assert_eq!(client.fetch(&request).text(), text);
        }
    }
}

#[test]
fn chromium_opens_a_single_page_app_at_a_deep_link() {
    let gunicorn = Gunicorn::start();
    let site = format!(
        "root = 'dist'\nfallback = '/index.html'\n\
         [[site.route]]\npath = '/assets/'\nfallback = false\n\
         [[site.route]]\npath = '/api/'\nrewrite = '/'\nto = '{}'",
        gunicorn.url
    );
    let page = "<!doctype html><link rel=stylesheet href=/assets/a.css><script type=module src=/assets/a.js></script><body>";
    // The requests block, so that the page is whole at its load event.
    let script = "const ask = path => { const it = new XMLHttpRequest(); it.open('GET', path, false); it.send(); return it; };\n\
        document.body.textContent = [getComputedStyle(document.body).color, \
        ask('/api' + location.pathname).responseText, ask('/assets/gone.js').status].join('|');";
    let server = Setup::site("", &site)
        .file("dist/index.html", page)
        .file("dist/assets/a.css", "body { color: rgb(1, 2, 3) }")
        .file("dist/assets/a.js", script)
        .start();
    let url = format!("https://localhost:{}/users/7", server.address.port());
    assert_contains(
        &Chromium::new(&server).dom(&url),
        "rgb(1, 2, 3)|app GET /users/7|404",
    );
}

//! Starts a recipe as the manual has it. Only its addresses, its absolute paths and the source of
//! its certificates are replaced.

use crate::markdown::page;
use crate::program::Program;
use crate::support::http::*;
use crate::support::*;
use std::collections::HashMap;
use std::os::unix::net::UnixStream;

const PHP_SOCKET: &str = "run/php/php-fpm.sock";

/// Says which script runs, and with what.
const SCRIPT: &str = r#"<?php
foreach ($_SERVER as $name => $value) {
    if (is_string($value)) header("got-" . strtr($name, "_", "-") . ": $value");
}
echo "ran ", $_SERVER["SCRIPT_NAME"];
"#;

pub struct Recipe {
    text: String,
    setup: Setup,
    backends: Vec<HttpBackend>,
}

impl Recipe {
    pub fn new(title: &str) -> Self {
        let sections = page("docs/recipes.md");
        let section = sections.iter().find(|section| section.title == title);
        let mut text: String = section.unwrap().blocks_in("toml").collect();
        for top in ["/var/", "/srv/", "/home/", "/run/"] {
            text = text.replace(&format!("\"{top}"), &format!("\"{}", &top[1..]));
            text = text.replace(&format!("unix:{top}"), &format!("unix:{}", &top[1..]));
        }
        let (setup, backends) = (Setup::new(), Vec::new());
        Self {
            text,
            setup: setup.after("export STICKY_SECRET=0123456789abcdef"),
            backends,
        }
    }

    pub fn replace(mut self, old: &str, new: &str) -> Self {
        assert_contains(&self.text, old);
        self.text = self.text.replace(old, new);
        self
    }

    /// Stands in for the backend at `url`, and answers with `name` and the target. It gives back
    /// each header `X` as `got-X`, and each `reply-X` as `X`.
    pub fn backend(self, url: &str, name: &'static str) -> Self {
        self.service(url, move |request| {
            let mut response = Message::ok(format!("{name} {}", request.target));
            for (field, value) in &request.fields.0 {
                response = match field.strip_prefix("reply-") {
                    Some(field) => response.field(field, value),
                    None => response.field(&format!("got-{field}"), value),
                };
            }
            response.field("got-host", request.host)
        })
    }

    pub fn service(
        self,
        url: &str,
        answer: impl Fn(Message) -> Message + Clone + Send + 'static,
    ) -> Self {
        let protocol = match url.starts_with("h2c") {
            true => Protocol::H2c,
            false => Protocol::Http,
        };
        self.stand_in(url, HttpBackend::new(protocol).answer(answer))
    }

    pub fn stand_in(mut self, url: &str, backend: HttpBackend) -> Self {
        self = self.replace(url, backend.url());
        self.backends.push(backend);
        self
    }

    /// Each file holds its own name, and each script is [`SCRIPT`].
    pub fn files(mut self, root: &str, names: &[&str]) -> Self {
        for name in names {
            let text = match name.ends_with(".php") {
                true => SCRIPT.into(),
                false => format!("file {name}"),
            };
            self.setup = self.setup.file(&format!("{root}/{name}"), text);
        }
        self
    }

    pub fn path(&self, path: &str) -> std::path::PathBuf {
        self.setup.path(path)
    }

    pub fn start(self) -> Running {
        let table: toml::Table = self.text.parse().unwrap();
        let sites = table["site"].as_array().unwrap();
        let ends_tls = |site: &&toml::Value| {
            site.get("tls")
                .is_none_or(|tls| tls.as_str() == Some("postgres"))
        };
        let (mut setup, mut text, mut names) = (self.setup, self.text, Vec::new());
        for site in sites.iter().filter(ends_tls) {
            let own = match &site["names"] {
                toml::Value::Array(own) => own.clone(),
                one => vec![one.clone()],
            };
            let own: Vec<_> = own.iter().flat_map(toml::Value::as_str).collect();
            let file = format!("{}.pem", own[0]);
            setup = setup.cert(&file, Key::P256, &own);
            let line = text
                .lines()
                .find(|line| line.starts_with("names") && line.contains(own[0]));
            let line = line.unwrap().to_owned();
            text = text.replacen(&line, &format!("{line}\ncert = '{file}'"), 1);
            names.push(own[0].to_owned());
        }
        let php = text.contains(PHP_SOCKET).then(|| php_fpm(&setup));
        Running {
            host: names.pop().unwrap_or_default(),
            server: setup.config(text).start(),
            _backends: (self.backends, php),
        }
    }
}

fn php_fpm(setup: &Setup) -> Program {
    let socket = setup.path(PHP_SOCKET);
    std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let pool = format!(
        "[global]\nerror_log = /dev/null\n[www]\nlisten = {}\npm = static\npm.max_children = 2\n",
        socket.display()
    );
    std::fs::write(setup.path("php-fpm.conf"), pool).unwrap();
    // In a namespace of its own, its children end with it.
    let line = "unshare --map-root-user --pid --kill-child \
        /usr/sbin/php-fpm[0-9]* --nodaemonize --allow-to-run-as-root -n -y php-fpm.conf";
    let mut php = Program::start(&setup.path(""), line);
    php.wait_until("php-fpm listens", |_| UnixStream::connect(&socket).is_ok());
    php
}

pub struct Running {
    pub server: Server,
    /// Stands in for `localhost` in requests. It is the last site's first name.
    host: String,
    _backends: (Vec<HttpBackend>, Option<Program>),
}

impl Running {
    /// Sends `request` by each version of HTTP, which must all get the same status and body.
    #[track_caller]
    pub fn fetch(&self, request: Message) -> Message {
        let mut answers = Version::each().map(|version| self.fetch_by(version, &request));
        let first = answers.next().unwrap();
        for other in answers {
            assert_eq!((other.status, &other.body), (first.status, &first.body));
        }
        first
    }

    pub fn fetch_by(&self, version: Version, request: &Message) -> Message {
        let mut connection = self.connect(version, &request.host);
        connection.fetch(&request.clone().host(self.host(&request.host)))
    }

    pub fn connect(&self, version: Version, host: &str) -> Connection {
        version.connect_as(&Tls::new().name(self.host(host)), self.server.address)
    }

    fn host<'a>(&'a self, host: &'a str) -> &'a str {
        if host == "localhost" {
            &self.host
        } else {
            host
        }
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Message {
        self.fetch(Message::get(target))
    }

    /// Each request is a target, perhaps after a method. Its answer is the body of a 200, or else
    /// the status and any `Location`.
    #[track_caller]
    pub fn assert_answers(&self, expected: &[(&str, &str)]) {
        let mut wrong = HashMap::new();
        for (request, wanted) in expected {
            let (method, target) = request.split_once(' ').unwrap_or(("GET", request));
            let got = summary(&self.fetch(Message::request(method, target)));
            if got != *wanted {
                wrong.insert(request, got);
            }
        }
        assert!(wrong.is_empty(), "the wrong answers are {wrong:#?}");
    }
}

pub fn summary(response: &Message) -> String {
    match (response.status, response.fields.get("location")) {
        (200, _) => response.text().into(),
        (status, Some(location)) => format!("{status} {location}"),
        (status, None) => status.to_string(),
    }
}

#[track_caller]
pub fn assert_fields(response: &Message, expected: &[(&str, Option<&str>)]) {
    for (name, value) in expected {
        assert_eq!(response.fields.get(name), *value, "{name} in {response:?}");
    }
}

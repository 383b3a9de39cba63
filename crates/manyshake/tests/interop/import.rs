//! One configuration, served by nginx and by its import. Generated requests must fare the same.

mod apps;
mod directives;
mod generated;
mod guards;
mod request;

use crate::program::Program;
use crate::support::*;
use request::{Answer, Probe};
use std::collections::HashSet;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

/// They say what they were sent. `{dir}/auth.sock` lets in whoever has the header `X-Token`.
const BACKENDS: &str = r#"
    map $server_addr $seen {
        default "$request_method $request_uri host=$http_host one=$http_x_one two=$http_x_two user=$http_remote_user";
    }
    server { listen unix:{dir}/a.sock; add_header X-Backend a; return 200 "a $seen"; }
    server { listen unix:{dir}/b.sock; add_header X-Backend b; return 200 "b $seen"; }
    server { listen unix:{dir}/h2.sock http2; return 200 "h2 $seen"; }
    server {
        listen {tcp};
        location / { return 200 "tcp $seen"; }
        location /moved { return 302 http://$http_host/new; }
        location /cookie { add_header Set-Cookie id=1; add_header Set-Cookie other=2; return 204; }
    }
    server {
        listen unix:{dir}/auth.sock;
        location = /verify { add_header Remote-User $http_x_token; if ($http_x_token) { return 204; } return 401; }
    }"#;

const UPSTREAMS: &str =
    "upstream a { server unix:{dir}/a.sock; } upstream b { server unix:{dir}/b.sock; }";

/// `ann`, whose password is `secret`.
const USERS: &str = "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n";

struct Pair {
    theirs: SocketAddr,
    ours: Server,
    toml: String,
    notes: String,
    has_files: bool,
    _programs: [Program; 2],
    /// Keeps the port, which the others use on other addresses, from other tests.
    _port: Backend,
    folder: TempDir,
}

impl Pair {
    /// `http` is the inside of that block. Each of `files` holds its own name.
    fn new(http: &str, files: &[&str]) -> Self {
        Self::whole(
            &format!("http {{ {{quiet}} {UPSTREAMS}\n{http} }}"),
            files,
            0,
        )
    }

    /// In `config`, `{front}` is the address to listen on, and `{dir}` the folder with the files.
    fn whole(config: &str, files: &[&str], code: i32) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Backend::dead());
        let dir = folder.path();
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755)).unwrap();
        for name in files {
            write(dir, name, &contents(name));
        }
        write(dir, "users", USERS);
        write(dir, "ca.pem", &AUTHORITY.pem());
        write(
            dir,
            "site.pem",
            &(Key::P256.cert_pem(&["localhost"]) + &Key::P256.key_pem()),
        );
        let address = |host| SocketAddr::from(([127, 0, 0, host], port.address().port()));
        let (theirs, ours, tcp) = (address(2), address(3), address(4));
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let quiet = temporary
            .map(|it| format!("{it}_temp_path {{dir}}/{it};"))
            .concat()
            + "access_log off;";
        let save = |name: &str, text: &str, front: SocketAddr| {
            let text =
                format!("{text}\ndaemon off; master_process off; pid {name}.pid; events {{}}");
            let text = text
                .replace("{quiet}", &quiet)
                .replace("{dir}", dir.to_str().unwrap());
            write(
                dir,
                name,
                &text
                    .replace("{front}", &front.to_string())
                    .replace("{tcp}", &tcp.to_string()),
            );
        };
        let backends = format!("http {{ {{quiet}} client_max_body_size 0; {BACKENDS} }}");
        let programs = [
            ("backends.conf", &*backends, tcp),
            ("theirs.conf", config, theirs),
        ]
        .map(|(name, text, front)| {
            save(name, text, front);
            let mut nginx = Program::start(
                dir,
                &format!("nginx -p {} -c {name} -e stderr", dir.display()),
            );
            // It writes that once it has bound every address.
            nginx.wait_until("nginx listens", |_| {
                dir.join(format!("{name}.pid")).exists()
            });
            nginx
        });
        save("ours.conf", config, ours);
        let import = Setup::new()
            .args(["nginx", dir.join("ours.conf").to_str().unwrap()])
            .run("import");
        assert_eq!(import.code, Some(code), "{}", import.stderr);
        eprintln!("{}{}", import.stdout, import.stderr);
        Self {
            theirs,
            ours: Setup::new().config(&import.stdout).start(),
            toml: import.stdout,
            notes: import.stderr,
            has_files: !files.is_empty(),
            _programs: programs,
            _port: port,
            folder,
        }
    }

    /// nginx's answer, and ours.
    fn ask(&self, probe: &Probe) -> [Answer; 2] {
        [self.theirs, self.ours.address].map(|address| probe.send(address))
    }

    /// Returns the answer, which must be the same.
    #[track_caller]
    fn same(&self, probe: &Probe) -> Answer {
        let [theirs, ours] = self.ask(probe);
        assert_eq!(theirs, ours, "{probe:?}");
        ours
    }

    /// Sends `count` requests whose paths are made of `words`, and returns the answers that agreed.
    fn compare(&self, host: &str, words: &[&str], count: usize, seed: u64) -> HashSet<Answer> {
        let (mut random, mut agreed) = (fastrand::Rng::with_seed(seed), HashSet::new());
        let mut faults = Vec::new();
        for _ in 0..count {
            let probe = Probe::generate(&mut random, host, words);
            let [theirs, ours] = self.ask(&probe);
            if theirs == ours {
                agreed.insert(ours);
            } else if !self.may_be_stricter(&probe, &theirs, &ours) {
                faults.push(format!(
                    "{probe:?}\n  nginx: {theirs:?}\n  ours:  {ours:?}\n"
                ));
            }
        }
        assert!(
            faults.is_empty(),
            "{} differ:\n{}",
            faults.len(),
            faults[..faults.len().min(8)].concat()
        );
        agreed
    }

    /// We differ on purpose only by refusing, and only where the manual says so.
    fn may_be_stricter(&self, probe: &Probe, theirs: &Answer, ours: &Answer) -> bool {
        // A rule covers a name with and without its slash, also after `/index.php`, and the path that
        // a rewrite leads to.
        let is_guarded = |path: &str| {
            let stem = path.trim_start_matches("/index.php").trim_end_matches('/');
            let stems = [stem, path.trim_end_matches('/')];
            let twins = stems
                .into_iter()
                .flat_map(|stem| ["", "/", "/other"].map(|end| format!("{stem}{end}")));
            let ask = |target: String| {
                Probe {
                    target,
                    ..probe.clone()
                }
                .send(self.theirs)
            };
            twins
                .filter(|it: &String| !it.is_empty())
                .any(|it| ask(it).status == ours.status)
        };
        let path = |target: &str| target.split('?').next().unwrap().to_owned();
        let get = |target: &str| {
            Probe {
                method: "GET",
                target: target.into(),
                body_bytes: 0,
                ..probe.clone()
            }
            .send(self.theirs)
            .body
        };
        let seen = if probe.method == "HEAD" {
            get(&probe.target)
        } else {
            theirs.body.clone()
        };
        let rewritten = (seen.split(' ').nth(2))
            .filter(|it| it.starts_with('/') && path(it) != path(&probe.target));
        let is_write_to_files = self.has_files && !["GET", "HEAD"].contains(&probe.method);
        match (theirs.status, ours.status) {
            // The one exception: where nginx finds a file that takes no such method, we go on to the fallback.
            (405, _) | (301, 308 | 405) | (403 | 404, 405) if is_write_to_files => true,
            // PCRE's `$` and `.` treat a line feed apart. Only a refusal has to hold.
            (..400, _) | (404, _)
                if probe.target.contains("%0a") && (theirs.status < 400 || self.has_files) =>
            {
                true
            }
            // A folder without an index.
            (403, 404) if self.has_files => true,
            // nginx's own `html` folder is not served.
            (405, 404) => true,
            // The length is looked at earlier or later.
            (413, 401 | 403) | (301, 413) => true,
            // A rewrite may not get round the headers that another route sets for the same backend.
            (200, 400)
                if rewritten
                    .is_some_and(|it| get(it).split(' ').next() == seen.split(' ').next()) =>
            {
                true
            }
            (_, 400 | 401 | 403 | 404 | 413) if probe.is_odd => true,
            (_, 401 | 403 | 404 | 413) | (301, 302) => {
                is_guarded(&path(&probe.target))
                    || rewritten.is_some_and(|it| is_guarded(&path(it)))
            }
            _ => false,
        }
    }
}

/// A script says how it was run, and any other file its name.
fn contents(name: &str) -> String {
    let parameters = [
        "REQUEST_METHOD",
        "REQUEST_URI",
        "QUERY_STRING",
        "PATH_INFO",
        "APP",
    ]
    .map(|it| format!("$_SERVER['{it}'] ?? ''"));
    match name.ends_with(".php") {
        true => format!(
            "<?php echo implode(' ', ['ran:{name}', {}]);",
            parameters.join(", ")
        ),
        false => format!("file:{name}"),
    }
}

fn write(folder: &Path, name: &str, text: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Each of `marks` starts the status and body of one of `answers`, so the comparison was not idle.
#[track_caller]
fn assert_reached(answers: &HashSet<Answer>, marks: &[&str]) {
    let lines: Vec<_> = answers
        .iter()
        .map(|it| format!("{} {}", it.status, it.body))
        .collect();
    let missed: Vec<_> = marks
        .iter()
        .filter(|mark| !lines.iter().any(|it| it.starts_with(**mark)))
        .collect();
    assert!(missed.is_empty(), "no request got {missed:?}");
}

fn connect(address: SocketAddr, source: u8) -> TcpStream {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket
        .bind(&SocketAddr::from(([127, 0, 0, source], 0)).into())
        .unwrap();
    socket.connect(&address.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.into()
}

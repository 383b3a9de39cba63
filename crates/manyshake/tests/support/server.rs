//! Runs the real binary in a folder of its own.

use super::pki::AUTHORITY;
use super::{Backend, Client, End, Key, Tls, assert_contains, dial, read_to_end, wait_until};
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// The files and flags of a run. The program starts in the folder that holds the files, among
/// which is always the authority's `ca.pem`.
pub struct Setup {
    folder: TempDir,
    args: Vec<String>,
    prelude: String,
    has_own_listen: bool,
}

impl Setup {
    pub fn new() -> Self {
        let setup = Self {
            folder: TempDir::new().unwrap(),
            args: Vec::new(),
            prelude: String::new(),
            has_own_listen: false,
        };
        setup.file("ca.pem", AUTHORITY.pem())
    }

    /// Serves `localhost` from `backend`, with an ECDSA key unless [`Self::key`] replaces it.
    pub fn proxy(backend: &Backend) -> Self {
        let setup = Self::new().key(Key::P256);
        setup.args(["--cert", "localhost.pem", "--to", backend.url()])
    }

    /// Serves `localhost` as an HTTP site. `global` and `site` are lines of the configuration.
    pub fn site(global: &str, site: &str) -> Self {
        let config = format!("{global}\n[[site]]\ncert = 'localhost.pem'\n{site}\n");
        Self::new().key(Key::P256).config(config)
    }

    /// Writes `localhost.pem`.
    pub fn key(self, key: Key) -> Self {
        self.cert("localhost.pem", key, &["localhost"])
    }

    /// Writes a certificate and its key into one file.
    pub fn cert(self, path: &str, key: Key, names: &[&str]) -> Self {
        self.file(path, key.cert_pem(names) + &key.key_pem())
    }

    pub fn config(self, toml: impl AsRef<[u8]>) -> Self {
        self.file("config.toml", toml)
            .args(["--config", "config.toml"])
    }

    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Leaves the top-level `listen` to the configuration.
    pub fn own_listen(mut self) -> Self {
        self.has_own_listen = true;
        self
    }

    /// Runs a shell command, such as `ulimit` or `export`, in the process before the program.
    pub fn after(mut self, command: &str) -> Self {
        self.prelude += &format!("{command} && ");
        self
    }

    /// Starts `serve`, and waits until it listens. Unless the flags say otherwise, it has one
    /// worker and takes free ports.
    #[track_caller]
    pub fn start(mut self) -> Server {
        self = self.with_patient_limits();
        for default in [
            ["--listen", "127.0.0.1:0"],
            ["--admin", "127.0.0.1:0"],
            ["--workers", "1"],
        ] {
            let is_set = self.has_own_listen && default[0] == "--listen";
            if !is_set && !self.args.iter().any(|arg| arg == default[0]) {
                self = self.args(default);
            }
        }
        let mut process = self.spawn("serve");
        wait_until("the server listens", || {
            assert_eq!(process.child.try_wait().unwrap(), None, "it has exited");
            let stdout = process.read("stdout");
            stdout.contains("try: ") && stdout.ends_with('\n')
        });
        let stdout = process.read("stdout");
        let addresses = |prefix| -> Vec<SocketAddr> {
            let lines = stdout.lines().filter_map(|line| line.strip_prefix(prefix));
            lines.map(|address| address.parse().unwrap()).collect()
        };
        Server {
            address: addresses("listening on ")[0],
            addresses: addresses("listening on "),
            admin: addresses("admin on ")[0],
            process,
        }
    }

    /// Runs `command` with just the flags given, until it exits.
    pub fn run(self, command: &str) -> Outcome {
        self.spawn(command).wait()
    }

    /// A stalled machine must not run into a time limit that the test did not ask for. A run with
    /// no flags, or with a configuration under another name, is left as it is.
    fn with_patient_limits(self) -> Self {
        let own = fs::read_to_string(self.path("config.toml")).unwrap_or_default();
        let limits = [
            "timeouts.handshake",
            "timeouts.connect",
            "timeouts.request_head",
        ]
        .into_iter();
        let unset = limits.filter(|name| !own.contains(name) && !own.contains("[timeouts]"));
        let toml = unset
            .map(|name| format!("{name} = '10m'\n"))
            .collect::<String>()
            + &own;
        if self.args.is_empty() || self.args.iter().any(|arg| arg == "--config") {
            self.file("config.toml", toml)
        } else {
            self.config(toml)
        }
    }

    fn spawn(self, command: &str) -> Process {
        // Cargo puts a test in `deps`, and the binary beside that folder.
        let test = std::env::current_exe().unwrap();
        let binary = test.parent().unwrap().with_file_name("manyshake");
        let child = Command::new("sh")
            .args(["-c", &format!(r#"{}exec "$0" "$@""#, self.prelude)])
            .arg(binary)
            .arg(command)
            .args(&self.args)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap())
            .spawn();
        Process {
            child: child.unwrap(),
            setup: self,
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Returns standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Standard error must have all of `parts`, and standard output nothing.
    #[track_caller]
    pub fn fails(&self, code: i32, parts: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{self:#?}");
        for part in parts {
            assert_contains(&self.stderr, part);
        }
    }
}

/// A running `manyshake serve`. Dropping it kills it, and shows its log if the test has failed.
pub struct Server {
    /// The first of `addresses`.
    pub address: SocketAddr,
    pub addresses: Vec<SocketAddr>,
    pub admin: SocketAddr,
    process: Process,
}

impl Server {
    /// A client with the default settings, whose handshake is done.
    #[track_caller]
    pub fn connect(&self) -> Client {
        Tls::new().connect(self)
    }

    /// All that the backend says to a new client, before it closes cleanly.
    #[track_caller]
    pub fn answer(&self, tls: &Tls) -> String {
        let (bytes, end) = read_to_end(tls.connect(self));
        assert_eq!(end, End::Clean);
        String::from_utf8(bytes).unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.process.setup.path(path)
    }

    pub fn stdout(&self) -> String {
        self.process.read("stdout")
    }

    pub fn log(&self) -> String {
        self.process.read("stderr")
    }

    /// The admin port's whole response.
    pub fn admin_get(&self, path: &str) -> String {
        let mut socket = dial(self.admin);
        let request = format!("GET {path} HTTP/1.1\r\nHost: admin\r\nConnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        String::from_utf8(read_to_end(socket).0).unwrap()
    }

    /// Adds up the samples of `manyshake_NAME` that have the labels in `query`, which is
    /// `NAME label=value ...`. There must be such a sample.
    #[track_caller]
    pub fn metric(&self, query: &str) -> u64 {
        let mut words = query.split(' ');
        let name = format!("manyshake_{}", words.next().unwrap());
        let labels: Vec<_> = words.map(|word| word.replace('=', "=\"") + "\"").collect();
        let page = self.admin_get("/metrics");
        let samples = page.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(&name)
                && labels.iter().all(|label| line.contains(label))
        });
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        let sum = values.reduce(|sum, value| sum + value);
        sum.unwrap_or_else(|| panic!("no {query} in:\n{page}"))
    }

    #[track_caller]
    pub fn wait_for_metric(&self, query: &str, value: u64) {
        wait_until(&format!("{query} is {value}"), || {
            self.metric(query) == value
        });
    }

    /// The path of `name` in the server's folder under `/proc`.
    pub fn proc_path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.process.child.id())
    }

    /// The words after `label` in a file such as `status` or `limits`.
    pub fn proc_line(&self, name: &str, label: &str) -> Vec<String> {
        let text = fs::read_to_string(self.proc_path(name)).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(label));
        line.unwrap().split_whitespace().map(Into::into).collect()
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.process.child.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    /// Runs `act` while the server stands still, so that it finds all that happened at once.
    pub fn while_frozen<T>(&self, act: impl FnOnce() -> T) -> T {
        self.signal("STOP");
        wait_until("every thread has stopped", || {
            let mut threads = fs::read_dir(self.proc_path("task")).unwrap();
            threads.all(|thread| {
                let status = fs::read_to_string(thread.unwrap().path().join("status"));
                status.is_ok_and(|status| status.contains("(stopped)"))
            })
        });
        let result = act();
        self.signal("CONT");
        result
    }

    /// Waits until the server exits.
    pub fn wait(mut self) -> Outcome {
        self.process.wait()
    }
}

struct Process {
    child: Child,
    setup: Setup,
}

impl Process {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.setup.path(name)).unwrap_or_default()
    }

    fn wait(&mut self) -> Outcome {
        wait_until("the program exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.read("stderr");
        if std::thread::panicking() {
            eprintln!("log of manyshake {:?}:\n{log}", self.setup.args);
        } else {
            // A panic in a connection's task would otherwise pass for a closed connection.
            assert!(
                !log.contains("panicked") || log.contains("on purpose"),
                "{log}"
            );
        }
    }
}

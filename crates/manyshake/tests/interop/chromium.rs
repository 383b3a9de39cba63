//! Runs headless Chromium on a page.

use crate::program::{Program, run};
use crate::support::Server;
use std::os::unix::fs::MetadataExt;
use tempfile::TempDir;

/// It reaches nothing but this machine. A later flag of the same name overrides one of these.
const FLAGS: &str = "--headless --disable-gpu --disable-dev-shm-usage --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server \
    --host-resolver-rules='MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";

/// A browser with a new profile, which trusts the server's `ca.pem`.
pub struct Chromium {
    /// Its home folder. The profile is `profile` in there.
    pub home: TempDir,
    flags: String,
}

impl Chromium {
    pub fn new(server: &Server) -> Self {
        let home = TempDir::new().unwrap();
        let store = home.path().join(".pki/nssdb");
        std::fs::create_dir_all(&store).unwrap();
        let certutil = format!("certutil -d 'sql:{}'", store.display());
        run(server, &format!("{certutil} -N --empty-password"));
        if server.path("ca.pem").exists() {
            run(server, &format!("{certutil} -A -n ca -t C,, -i ca.pem"));
        }
        // As root it does not start with a sandbox.
        let is_root = home.path().metadata().unwrap().uid() == 0;
        let flags = format!("{FLAGS} {}", if is_root { "--no-sandbox" } else { "" });
        Self { home, flags }
    }

    /// Adds flags, as a shell reads them.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags = format!("{} {flags}", self.flags);
        self
    }

    /// The page's HTML after its load event. With `--virtual-time-budget=MS`, its timers and
    /// fetches run for that much longer.
    #[track_caller]
    pub fn dom(&self, url: &str) -> String {
        let line = format!(
            "env HOME=\"$PWD\" chromium --user-data-dir=profile {} --dump-dom '{url}'",
            self.flags
        );
        Program::start(self.home.path(), &line).finish().succeeds()
    }
}

#[test]
fn chromium_trusts_the_server_and_shows_its_page() {
    let server = crate::support::Setup::site("", "root = 'public'")
        .file(
            "public/index.html",
            "<script>document.write(navigator.userAgent)</script>",
        )
        .start();
    let url = format!("https://localhost:{}/", server.address.port());
    let browser = Chromium::new(&server).flags("--user-agent=tester");
    crate::support::assert_contains(&browser.dom(&url), "<body>tester");
}

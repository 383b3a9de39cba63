//! Opens a page in headless Firefox.

use crate::network;
use crate::program::{Program, run};
use crate::support::Server;
use std::fs;

/// By default it keeps to TCP for a certificate from a private authority.
const PREFERENCES: &str =
    "user_pref('network.http.http3.disable_when_third_party_roots_found', false);\n";

/// It has a new profile, which trusts the server's `ca.pem`. The server must be in a
/// [network of its own](network::apart), so that the browser reaches nothing else.
pub fn open(server: &Server, url: &str) -> Program {
    open_without(server, url, &[])
}

/// With these preferences turned off.
pub fn open_without(server: &Server, url: &str, features: &[&str]) -> Program {
    let lines = features
        .iter()
        .map(|name| format!("user_pref('{name}', false);\n"));
    let preferences: String = lines.chain([PREFERENCES.into()]).collect();
    fs::create_dir(server.path("profile")).unwrap();
    fs::write(server.path("profile/user.js"), preferences).unwrap();
    run(server, "certutil -d sql:profile -N --empty-password");
    run(server, "certutil -d sql:profile -A -n ca -t C,, -i ca.pem");
    let line =
        format!("env HOME=\"$PWD\" firefox-esr --headless --no-remote --profile profile '{url}'");
    Program::start(&server.path(""), &network::beside(server, &line))
}

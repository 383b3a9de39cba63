//! The rules of sites and routes.

mod addresses;
mod answers;
mod forward_auth;
mod limits;
mod passwords;
mod scopes;
mod settings;

use crate::support::http::{Connection, Message, Version};
use crate::support::*;
use base64ct::{Base64, Encoding};

/// The tests say who the client is in `X-Forwarded-For`.
const TRUSTING: &str = "trusted_proxies = ['127.0.0.1', '172.16.0.0/12']";

/// A line of an htpasswd file.
fn user(name: &str, password: &str) -> String {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    let digest = digest(&SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes());
    format!("{name}:{{SHA}}{}\n", base64(digest.as_ref()))
}

fn base64(bytes: &[u8]) -> String {
    Base64::encode(bytes, &mut [0; 2048]).unwrap().into()
}

/// `credentials` are a name, a colon and a password.
fn get_as(credentials: &str, target: &str) -> Message {
    let value = format!("Basic {}", base64(credentials.as_bytes()));
    Message::get(target).field("authorization", value)
}

fn get_from(client: &str, target: &str) -> Message {
    Message::get(target).field("x-forwarded-for", client)
}

#[track_caller]
fn assert_statuses(server: &Server, rows: &[(Message, u16)]) {
    for version in Version::each() {
        let mut client: Connection = version.connect(server);
        for (request, status) in rows {
            assert_eq!(client.fetch(request).status, *status, "{request:?}");
        }
    }
}

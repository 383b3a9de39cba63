//! The values of a site's TLS policy.

use crate::forms::{one_of, parse, unknown_name};
use manyshake_tls::{Group, Suite, Version};

/// What a site with `client_ca` does with a client that has no certificate.
#[derive(Clone, Copy, PartialEq)]
pub enum ClientCert {
    Required,
    Optional,
}

parse!(ClientCert, |text| {
    let needs = [("required", Self::Required), ("optional", Self::Optional)];
    one_of("value", text, needs)
});

/// `"1.2"` or `"1.3"`, also as a number or as other servers spell it.
#[derive(Clone, Copy)]
pub struct MinVersion(pub Version);

parse!(MinVersion, |text| {
    let text = text.to_ascii_lowercase();
    match text
        .trim_start_matches("tls")
        .trim_start_matches(['v', ' '])
    {
        "1.2" => Ok(Self(Version::Tls12)),
        "1.3" => Ok(Self(Version::Tls13)),
        _ => Err(r#"give "1.2" or "1.3"; no other version of TLS is supported"#.into()),
    }
});

#[derive(Clone, Copy)]
pub struct SuiteName(pub Suite);

parse!(SuiteName, |name| {
    let unknown = || unknown("cipher suite", name, &Suite::ALL.map(Suite::name));
    Suite::named(name).map(Self).ok_or_else(unknown)
});

#[derive(Clone, Copy)]
pub struct GroupName(pub Group);

parse!(GroupName, |name| {
    let unknown = || unknown("group", name, &Group::ALL.map(Group::name));
    Group::named(name).map(Self).ok_or_else(unknown)
});

fn unknown(kind: &str, name: &str, valid: &[&str]) -> String {
    if name.contains([':', ',', ' ', '!']) {
        let valid = valid.join(", ");
        return format!("give a list of names, each in its own quotes (valid: {valid})");
    }
    unknown_name(kind, name, valid)
}

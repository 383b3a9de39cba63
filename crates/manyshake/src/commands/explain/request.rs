//! The request that the arguments of `explain` describe.

use manyshake_config::listeners::ListenerKind;
use manyshake_http::{Fields, Length, Method, Request, is_authority};
use manyshake_template::percent_encode;
use std::net::IpAddr;

#[derive(Clone)]
pub struct Url {
    /// Those that can answer its scheme.
    pub kinds: &'static [ListenerKind],
    /// As it was written, or else the scheme's.
    pub port: u16,
    /// With any port.
    authority: String,
    target: String,
}

#[derive(Clone)]
pub struct Header(String, String);

pub fn url(text: &str) -> Result<Url, &'static str> {
    use ListenerKind::{PlainHttp, PlainTcp, Postgres, Tls};
    const FORM: &str = "give a URL such as https://example.com/a?b, or tcp://HOST:PORT";
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let (kinds, usual_port): (&[_], _) = match &*scheme.to_ascii_lowercase() {
        "https" | "wss" | "tls" => (&[Tls], Some(443)),
        "http" | "ws" => (&[PlainHttp], Some(80)),
        "postgres" | "postgresql" => (&[Postgres], Some(5432)),
        "tcp" => (&[PlainTcp, Tls, Postgres], None),
        _ => return Err(FORM),
    };
    let rest = rest.split('#').next().unwrap_or_default();
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if authority.contains('@') {
        return Err("give a password as --header 'Authorization: Basic …'");
    }
    let port = match authority
        .rsplit_once(':')
        .filter(|_| !authority.ends_with(']'))
    {
        Some((_, port)) => port.parse().ok(),
        None => usual_port,
    };
    // As a client does. A backslash stays, since it matters to the route.
    let pieces = target
        .split('\\')
        .map(|it| percent_encode(it.as_bytes(), b""));
    let target = Vec::from_iter(pieces).join("\\");
    Ok(Url {
        kinds,
        port: port.filter(|_| is_authority(authority)).ok_or(FORM)?,
        authority: authority.into(),
        target: format!("/{}", target.strip_prefix('/').unwrap_or(&target)),
    })
}

pub fn header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once(':').unwrap_or_default();
    let value = value.trim();
    let is_sound = match &*name.to_ascii_lowercase() {
        "host" => is_authority(value),
        "content-length" => value.parse::<u64>().is_ok(),
        _ => Fields::is_name(name) && !value.contains(|c: char| c.is_control() && c != '\t'),
    };
    (is_sound.then(|| Header(name.into(), value.into())))
        .ok_or("give a name, a colon and a value that fits it, as in 'X-Beta: 1'")
}

impl Url {
    /// What a client's handshake would ask for, which is never an address.
    pub fn server_name(&self) -> Option<String> {
        let request = self.request(Method::GET, &[]);
        let name = request.host_name().trim_end_matches('.');
        let is_address = name.starts_with('[') || name.parse::<IpAddr>().is_ok();
        (!is_address).then(|| name.to_ascii_lowercase())
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        let request = self.request(Method::GET, &[]);
        request.host_name().trim_matches(['[', ']']).parse() == Ok(address)
    }

    pub fn request(&self, method: Method, headers: &[Header]) -> Request {
        let mut request = Request::new(method, self.target.clone(), self.authority.clone());
        for Header(name, value) in headers {
            match &*name.to_ascii_lowercase() {
                "host" => request.host.clone_from(value),
                "upgrade" => request.upgrade = Some(value.clone().into()),
                "content-length" => request.length = Length::Known(value.parse().unwrap_or(0)),
                "transfer-encoding" => request.length = Length::Unknown,
                _ if Fields::is_end_to_end(name) => request.fields.push(name, value),
                _ => {}
            }
        }
        request
    }
}

//! The requests that both servers get, and what counts of an answer.

use crate::support::*;
use fastrand::Rng;
use std::io::{Read, Write};
use std::net::SocketAddr;

pub const PASSWORD: &str = "Authorization: Basic YW5uOnNlY3JldA==";

#[derive(Clone, Debug)]
pub struct Probe {
    pub method: &'static str,
    pub host: String,
    pub target: String,
    pub headers: Vec<&'static str>,
    pub body_bytes: usize,
    /// The last byte of its address on loopback.
    pub source: u8,
    /// Its path is not in the normal form, so servers could read it in several ways.
    pub is_odd: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Answer {
    pub status: u16,
    /// Those that the configurations here decide on.
    pub headers: Vec<String>,
    /// Empty for either server's own page.
    pub body: String,
}

impl Probe {
    pub fn get(target: &str) -> Self {
        Self {
            method: "GET",
            host: "site.test".into(),
            target: target.into(),
            headers: Vec::new(),
            body_bytes: 0,
            source: 1,
            is_odd: false,
        }
    }

    pub fn generate(random: &mut Rng, host: &str, words: &[&str]) -> Self {
        let mut path: String = (0..random.usize(1..=3) - usize::from(random.u8(..20) == 0))
            .map(|_| format!("/{}", random.choice(words).unwrap()))
            .collect();
        if path.is_empty() || random.u8(..4) == 0 {
            path.push('/');
        }
        let is_odd = random.u8(..6) == 0;
        if is_odd {
            path = match random.u8(..7) {
                0 => format!("/{path}"),
                1 => format!("/{}/..{path}", random.choice(words).unwrap()),
                2 => format!("/.{path}"),
                3 => path.replacen('a', "%61", 1),
                4 => path.to_uppercase(),
                5 => format!("{path}%0a"),
                _ => format!("{path};x"),
            };
        }
        let method = random
            .choice([
                "GET", "GET", "GET", "GET", "HEAD", "POST", "DELETE", "OPTIONS",
            ])
            .unwrap();
        let headers = [
            PASSWORD,
            "X-One: client",
            "X-Token: bob",
            "User-Agent: BadBot",
            "X-Forwarded-For: 10.1.2.3",
        ];
        Self {
            method,
            host: host.into(),
            target: path + random.choice(["", "", "?v=1", "?q=a&v=2"]).unwrap(),
            headers: headers
                .into_iter()
                .filter(|_| random.u8(..3) == 0)
                .collect(),
            body_bytes: if method == "POST" {
                random.choice([10, 1500, 3000]).unwrap()
            } else {
                0
            },
            source: random.u8(1..=7),
            is_odd,
        }
    }

    pub fn send(&self, address: SocketAddr) -> Answer {
        self.exchange(super::connect(address, self.source))
    }

    /// On HTTP/1.0, so that the body comes as it is.
    pub fn exchange(&self, mut stream: impl Read + Write) -> Answer {
        let Self {
            method,
            host,
            target,
            body_bytes,
            ..
        } = self;
        let headers: String = self.headers.iter().flat_map(|it| [it, "\r\n"]).collect();
        let head = format!(
            "{method} {target} HTTP/1.0\r\nHost: {host}\r\n{headers}Content-Length: {body_bytes}\r\n\r\n"
        );
        // A refusal may come before the body is out.
        let _ = stream.write_all((head + &"x".repeat(*body_bytes)).as_bytes());
        let text = String::from_utf8_lossy(&read_to_end(stream).0).into_owned();
        let (head, body) = text
            .split_once("\r\n\r\n")
            .unwrap_or_else(|| panic!("no answer to {self:?}"));
        let status = head[9..12].parse().unwrap();
        let lines = head
            .lines()
            .skip(1)
            .map(|it| it.split_once(": ").unwrap_or((it, "")));
        let mut headers: Vec<_> = lines
            .filter_map(|(name, value)| self.header(&name.to_lowercase(), value))
            .collect();
        headers.sort();
        let is_ours =
            body.starts_with("file:") || body.starts_with("text:") || (200..300).contains(&status);
        let body = if is_ours && !head.contains("gzip") {
            body
        } else {
            ""
        };
        Answer {
            status,
            headers,
            body: normal_words(body),
        }
    }

    fn header(&self, name: &str, value: &str) -> Option<String> {
        let value = match name {
            // nginx makes it absolute, with its own port.
            "location" if value.starts_with(&format!("http://{}", self.host)) => {
                &value[7 + value[7..].find('/')?..]
            }
            "location" | "content-encoding" | "set-cookie" => value,
            "cache-control" if value != "no-store" => value,
            "x-request-id" | "x-content-type-options" => return None,
            _ if name.starts_with("x-") => value,
            _ => return None,
        };
        Some(format!("{name}: {}", normal_words(value)))
    }
}

/// Where nginx replaces a prefix it normalises the path, and we keep the rest as it came.
fn normal_words(text: &str) -> String {
    let normal = |word: &str| {
        let (path, query) = word.split_at(word.find('?').unwrap_or(word.len()));
        match path.starts_with('/') {
            true => {
                String::from_utf8_lossy(&manyshake_http::path::normalize(path.as_bytes()))
                    .into_owned()
                    + query
            }
            false => word.into(),
        }
    };
    // An empty argument means nothing.
    let text = text.replace("& ", " ");
    text.split(' ').map(normal).collect::<Vec<_>>().join(" ")
}

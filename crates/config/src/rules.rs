//! The values of the rules that a site or a route can have.

pub use crate::forms::{Short, Switch};

use crate::values::{Network, Text, Time};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::Deserialize;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// A member of `allow` or `deny`: an address, a range, or `all`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Clients(pub Vec<IpNet>);

impl TryFrom<String> for Clients {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "all" {
            return Ok(Self(vec![
                Ipv4Net::default().into(),
                Ipv6Net::default().into(),
            ]));
        }
        let network = text
            .parse::<Network>()
            .map_err(|why| why + r#", or "all""#)?
            .0;
        // Clients on IPv4 are known by their IPv4 address, whichever socket they came to.
        let address = network.addr().to_canonical();
        if address != network.addr() {
            return Err("write an IPv4 address without ::ffff:".into());
        }
        Ok(Self(vec![network]))
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub file: PathBuf,
    pub realm: Option<String>,
}

impl FromStr for BasicAuth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file = text.into();
        Ok(Self { file, realm: None })
    }
}

#[derive(Clone, Copy, Deserialize, Hash)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub rate: Rate,
    pub burst: Option<NonZero<u32>>,
}

impl FromStr for RateLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = Rate::try_from(text.to_owned())?;
        Ok(Self { rate, burst: None })
    }
}

#[derive(Clone, Copy, Deserialize, Hash)]
#[serde(try_from = "String")]
pub struct Rate {
    pub count: NonZero<u32>,
    pub period: Duration,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = |(count, period): (&str, &str)| {
            let one = if period.starts_with(char::is_numeric) {
                ""
            } else {
                "1"
            };
            let Time(period) = format!("{one}{period}")
                .parse()
                .ok()
                .filter(|_| !period.is_empty())?;
            let count = count.parse().ok()?;
            Some(Self { count, period })
        };
        let rate = text.split_once('/').and_then(parse);
        rate.ok_or(r#"give a rate such as "10/s", "600/m" or "5/10m""#.into())
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redirect {
    pub to: Text,
    pub status: Option<u16>,
    pub keep_path: Option<bool>,
    pub keep_query: Option<bool>,
}

impl FromStr for Redirect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self {
            to: text.parse()?,
            status: None,
            keep_path: None,
            keep_query: None,
        })
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixedReply {
    pub status: Option<u16>,
    pub body: Option<Text>,
}

impl FromStr for FixedReply {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.parse() {
            Ok(status) => Self {
                status: Some(status),
                body: None,
            },
            Err(_) => Self {
                status: None,
                body: Some(text.parse()?),
            },
        })
    }
}

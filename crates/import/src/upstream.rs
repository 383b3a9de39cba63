//! `upstream` blocks, and the addresses that stand in their place.

use crate::document::{Settings, Value};
use crate::notes::Problem;
use crate::scope::{Context, Scope};
use crate::syntax::Directive;

pub struct Backends {
    /// `to` and `balance`.
    pub settings: Settings,
    /// Of those that are in use.
    pub urls: Vec<String>,
    /// They are those of an `upstream` block.
    pub is_group: bool,
}

impl Backends {
    pub fn new(
        context: &Context<'_>,
        scope: &Scope<'_>,
        scheme: &str,
        host: &str,
        at: &Directive,
    ) -> Result<Self, Problem> {
        let url = |address: &str| match (scheme, address.starts_with("unix:")) {
            ("tcp", true) => address.to_owned(),
            _ => format!("{scheme}://{address}"),
        };
        let mut groups = scope.0.iter().flat_map(|block| block.all("upstream"));
        let Some(group) = groups.find(|it| it.arg(0).eq_ignore_ascii_case(host)) else {
            let (settings, urls) = (Settings::one("to", url(host)), vec![url(host)]);
            return Ok(Self {
                settings,
                urls,
                is_group: false,
            });
        };
        context.check(&[group])?;
        let (mut backends, mut urls) = (Vec::new(), Vec::new());
        for server in group.all("server") {
            let address = server.arg(0);
            // In a group the port is 80, whatever the scheme.
            let lacks_port =
                scheme == "https" && (!address.contains(':') || address.ends_with(']'));
            let url = url(address) + if lacks_port { ":80" } else { "" };
            let mut table = Settings::default();
            for (theirs, ours) in [("weight", "weight"), ("max_conns", "max_requests")] {
                let number = server.option(theirs).map(str::parse::<u32>).transpose();
                let number = number.map_err(|_| server.invalid())?.filter(|&it| it > 0);
                number
                    .into_iter()
                    .for_each(|it| table.set(ours, u64::from(it)));
            }
            if server.has("down") {
                table.set("weight", 0);
            } else if server.has("backup") {
                table.set("backup", true);
            } else {
                urls.push(url.clone());
            }
            backends.push(if table.0.is_empty() {
                Value::from(url)
            } else {
                table.and("url", url).into()
            });
        }
        if backends.is_empty() {
            return Err(at.problem(format!("the upstream {host} has no server")));
        }
        let mut settings = Settings::one("to", Value::several(backends));
        balance(context, group)
            .into_iter()
            .for_each(|it| settings.set("balance", it));
        Ok(Self {
            settings,
            urls,
            is_group: true,
        })
    }
}

fn balance(context: &Context<'_>, group: &Directive) -> Option<Value> {
    let by = |key: String| Some(Settings::one("hash", key).into());
    if group.all("least_conn").next().is_some() {
        return Some("least-connections".into());
    } else if group.all("ip_hash").next().is_some() {
        return by("client.address".into());
    }
    let hash = group.all("hash").next()?;
    let ours = manyshake_template::nginx_equivalent(hash.arg(0).trim_start_matches('$'))
        .filter(|_| !hash.arg(0).trim_start_matches('$').contains('$'));
    let key = ours
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches("${")
        .trim_end_matches('}');
    let keys = [
        "client.address",
        "request.host",
        "request.path",
        "request.url",
        "header.",
        "cookie.",
    ];
    if keys.iter().any(|it| key.starts_with(it)) {
        return by(key.into());
    }
    context.notes.missing(
        hash.problem("`hash`: its key is an address, a host, a path, a header or a cookie"),
    );
    None
}

//! The rules of the locations that a request passes.

use super::{Kind, Result, Run};
use crate::addresses::AddressRules;
use crate::document::{Settings, Value};
use crate::scope::{self, Scope};
use crate::syntax::Directive;
use crate::text::Text;

const DEFAULT_BODY_BYTES: u64 = 1 << 20;

#[derive(Clone, Default, PartialEq)]
pub struct Rules {
    addresses: AddressRules,
    basic_auth: Option<Settings>,
    forward_auth: Option<Settings>,
    /// The headers of its answer that the backend gets, each with the name that it gets there.
    pub copied: Vec<(String, String)>,
    rate_limit: Option<Settings>,
    max_body_bytes: Option<u64>,
    pub is_internal: bool,
}

impl Rules {
    pub fn has_password(&self) -> bool {
        self.basic_auth.is_some()
    }

    pub fn refuse_all(&mut self) {
        self.addresses.allow = Some(Vec::new());
    }

    pub fn admits_like(&self, other: &Self) -> bool {
        (&self.addresses, &self.basic_auth, &self.forward_auth)
            == (&other.addresses, &other.basic_auth, &other.forward_auth)
    }

    pub fn write(self, settings: &mut Settings) {
        self.addresses.write(settings);
        let (kept, renamed): (Vec<_>, Vec<_>) =
            (self.copied.iter()).partition(|(from, to)| from.eq_ignore_ascii_case(to));
        let forward_auth = self.forward_auth.map(|mut table| {
            if !kept.is_empty() {
                table.set("copy", Value::list(kept.iter().map(|(_, to)| to.as_str())));
            }
            renamed
                .iter()
                .for_each(|(from, to)| table.set_in("rename", from, to.as_str()));
            table
        });
        let values = [
            ("basic_auth", self.basic_auth.map(Value::Table)),
            ("forward_auth", forward_auth.map(Value::Table)),
            ("rate_limit", self.rate_limit.map(Value::Table)),
            ("max_body_bytes", self.max_body_bytes.map(Value::Bytes)),
            ("internal", self.is_internal.then_some(true.into())),
        ];
        (values.into_iter())
            .for_each(|(key, value)| value.into_iter().for_each(|it| settings.set(key, it)));
    }
}

impl<'a> Run<'_, 'a> {
    /// nginx compares the length in each location that a path leads to, but in no named one.
    pub(super) fn limit_body(&mut self, scope: &Scope<'a>) -> Result<()> {
        let limit = match scope.get("client_max_body_size") {
            Some(it) => scope::bytes(it.arg(0)).ok_or_else(|| it.invalid())?,
            None => DEFAULT_BODY_BYTES,
        };
        if limit > 0 && !self.request.is_subrequest {
            self.rules.max_body_bytes = Some(limit.min(self.rules.max_body_bytes.unwrap_or(limit)));
        }
        Ok(())
    }

    /// Whether anybody gets in.
    pub(super) fn admit(&mut self, scope: &Scope<'a>) -> Result<bool> {
        if self.request.is_subrequest {
            return Ok(true);
        }
        let (basic, service) = (
            scope.unless_off("auth_basic"),
            scope.unless_off("auth_request"),
        );
        let basic = match basic.zip(scope.get("auth_basic_user_file")) {
            Some((realm, users)) => self.basic_auth(scope, realm, users)?.map(|it| (it, realm)),
            None => None,
        };
        let mut addresses = AddressRules::new(scope)?;
        let mut lines = scope.list(&["allow", "deny"]);
        if let Some(satisfy) = scope.get("satisfy").filter(|it| it.arg(0) == "any")
            && (basic.is_some() || service.is_some())
        {
            if lines
                .first()
                .is_some_and(|it| it.name == "allow" && it.arg(0) == "all")
            {
                return self.limit_rate(scope).map(|()| true);
            } else if lines.iter().any(|it| it.name == "allow")
                || (basic.is_some() && service.is_some())
            {
                let text = "`satisfy any`: every client has to sign in, whatever its address";
                self.notes.missing(satisfy.problem(text));
            }
            (addresses, lines) = (AddressRules::default(), Vec::new());
        }
        if let Some(line) = lines
            .first()
            .filter(|_| !addresses.is_open() && !addresses.is_closed())
        {
            self.server.trust.check(scope, line)?;
        }
        self.rules.addresses.restrict(addresses);
        if self.rules.addresses.is_closed() {
            return Ok(false);
        }
        self.limit_rate(scope)?;
        if let Some((table, realm)) = basic {
            keep_one(&mut self.rules.basic_auth, table, realm)?;
        }
        if let Some(service) = service {
            let table = self.forward_auth(scope, service)?;
            keep_one(&mut self.rules.forward_auth, table, service)?;
        }
        Ok(true)
    }

    /// `None` if a variable turns it off.
    fn basic_auth(
        &mut self,
        scope: &Scope<'a>,
        realm: &Directive,
        users: &Directive,
    ) -> Result<Option<Settings>> {
        let table = Settings::one("file", self.server.context.file(users)?);
        match self.expand(realm.arg(0), scope)?.as_literal() {
            Some("off") => Ok(None),
            Some(text) => Ok(Some(table.and("realm", text))),
            None => Err(realm
                .problem("the realm of `auth_basic` cannot depend on the request")
                .into()),
        }
    }

    /// Only the first location with a limit counts a request.
    fn limit_rate(&mut self, scope: &Scope<'a>) -> Result<()> {
        let limit = match scope.list(&["limit_req"])[..] {
            _ if self.rules.rate_limit.is_some() || scope.is_on("limit_req_dry_run") => {
                return Ok(());
            }
            [] => return Ok(()),
            [limit] => limit,
            [_, second, ..] => {
                return Err(second
                    .problem("a route has one `rate_limit`; keep the strictest `limit_req`")
                    .into());
            }
        };
        let mut zones = scope.0.iter().flat_map(|block| block.all("limit_req_zone"));
        let zone = zones.find(|zone| {
            zone.option("zone").and_then(|it| it.split(':').next()) == limit.option("zone")
        });
        let zone = zone.ok_or_else(|| limit.problem("this `limit_req` has no `limit_req_zone`"))?;
        let key = self.expand(zone.arg(0), scope)?;
        if key.is_empty() {
            return Ok(());
        } else if !key.is("binary_remote_addr") && !key.is("remote_addr") {
            return Err(zone
                .problem("`rate_limit` counts by the client's address only")
                .into());
        }
        self.server.trust.check(scope, limit)?;
        let rate = zone
            .option("rate")
            .ok_or_else(|| zone.invalid())?
            .replace("r/", "/");
        let burst: u32 = limit
            .option("burst")
            .unwrap_or("0")
            .parse()
            .map_err(|_| limit.invalid())?;
        // nginx's burst leaves out the first request.
        self.rules.rate_limit =
            Some(Settings::one("rate", rate).and("burst", u64::from(burst) + 1));
        let text = "`rate_limit` refuses with 429, delays no request, and counts apart on each route that has it";
        self.notes.differs(limit.problem(text));
        Ok(())
    }

    fn forward_auth(&mut self, scope: &Scope<'a>, service: &'a Directive) -> Result<Settings> {
        let main = self.request.clone();
        self.request.is_subrequest = true;
        let outcome = self.redirect_internally(service.arg(0), service);
        let asked = std::mem::replace(&mut self.request, main);
        let (mut outcome, target) = (
            outcome?,
            super::script::with_query(&asked.uri, &asked.query.text()),
        );
        let (Kind::Proxy(urls), Some(target)) = (&outcome.kind, target.as_literal()) else {
            return Err(service
                .problem("`auth_request` must lead to a `proxy_pass` with a fixed path")
                .into());
        };
        let colon = |url: &str| if url.contains("//unix:") { ":" } else { "" };
        let urls = urls
            .iter()
            .map(|url| format!("{url}{}{target}", colon(url)));
        let mut table = Settings::one("url", Value::several(urls));
        for (key, value) in outcome.settings.take("request_headers").0 {
            match (value, key.get(2)) {
                (value, Some(name)) => table.set_in("headers", name, value),
                (Value::List(names), None) => names.iter().for_each(|name| {
                    if let Value::String(name) = name {
                        table.set_in("headers", name, "");
                    }
                }),
                _ => {}
            }
        }
        for (theirs, ours) in [
            ("backend_ca", "ca"),
            ("backend_name", "server_name"),
            ("timeouts.first_byte", "timeout"),
        ] {
            outcome
                .settings
                .remove(theirs)
                .into_iter()
                .for_each(|value| table.set(ours, value));
        }
        for set in scope.list(&["auth_request_set"]) {
            let (name, value) = (
                set.arg(0).trim_start_matches('$'),
                self.expand(set.arg(1), scope)?,
            );
            // Under another name, so that it is not taken for a header of the backend's.
            let header = value
                .as_variable()
                .and_then(|it| it.strip_prefix("upstream_http_"));
            let value = header.map_or(value.clone(), |it| {
                Text::variable(&format!("{AUTH_HEADER}{it}"))
            });
            self.request
                .variables
                .insert(name.to_ascii_lowercase(), value);
        }
        self.sign_in(scope)?
            .into_iter()
            .for_each(|it| table.set("sign_in", it));
        Ok(table)
    }
}

/// What the names of the variables start with that stand for the service's headers.
pub const AUTH_HEADER: &str = "auth_request_http_";

fn keep_one(rule: &mut Option<Settings>, table: Settings, at: &Directive) -> Result<()> {
    match *rule.get_or_insert_with(|| table.clone()) == table {
        true => Ok(()),
        false => Err(at
            .problem(format!(
                "some requests pass two different `{}`, and a route has one",
                at.name
            ))
            .into()),
    }
}

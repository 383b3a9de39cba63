//! The servers of the `stream` block.

use crate::addresses::AddressRules;
use crate::document::{Section, Settings, Value};
use crate::notes::Problem;
use crate::scope::{self, Context, Scope};
use crate::site::{self, Draft, Listener, Trust};
use crate::syntax::Directive;
use crate::upstream::Backends;

pub fn translate(context: &Context<'_>, trust: &Trust) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for stream in context.main.all("stream") {
        for server in stream.all("server") {
            let all = site::listeners(server, context.notes).into_iter();
            let (secure, plain): (Vec<_>, Vec<_>) = all.partition(|it| it.has_tls);
            for listeners in [secure, plain].into_iter().filter(|it| !it.is_empty()) {
                let server = StreamServer {
                    context,
                    scope: Scope(vec![stream, server]),
                    trust,
                    listeners,
                };
                drafts.extend(server.drafts());
            }
        }
    }
    drafts
}

struct StreamServer<'c, 'a> {
    context: &'c Context<'a>,
    scope: Scope<'a>,
    trust: &'c Trust,
    /// All with TLS, or all without.
    listeners: Vec<Listener>,
}

impl StreamServer<'_, '_> {
    /// One, or one for each backend of a `map` by the ClientHello's name.
    fn drafts(&self) -> Vec<Draft> {
        let (server, has_tls) = (self.scope.own(), self.listeners[0].has_tls);
        let draft = |section, names| {
            Draft::new(
                self.context,
                server,
                section,
                has_tls,
                self.listeners.clone(),
                names,
            )
        };
        let target = self.scope.value("proxy_pass").unwrap_or_default();
        let is_by_name = |map: &&Directive| {
            map.args == ["$ssl_preread_server_name", target] && self.scope.is_on("ssl_preread")
        };
        let Some(map) = self.scope.0[0]
            .all("map")
            .find(is_by_name)
            .filter(|_| !has_tls)
        else {
            return vec![draft(self.section(target, false), Vec::new())];
        };
        let entries = map
            .children()
            .iter()
            .filter(|it| it.args.len() == 1 && it.name != "default");
        let mut targets: Vec<(&str, Vec<&Directive>)> = Vec::new();
        for entry in entries {
            match targets
                .iter_mut()
                .find(|(target, _)| *target == entry.arg(0))
            {
                Some((_, entries)) => entries.push(entry),
                None => targets.push((entry.arg(0), vec![entry])),
            }
        }
        let default = map.all("default").last().map_or("", |it| it.arg(0));
        let has_wildcards = map.all("hostnames").next().is_some();
        // The names that these stand for would go to the default.
        let is_lost = |it: &Directive| {
            it.name.starts_with('~')
                || it.name == "include"
                || (has_wildcards && it.name.ends_with('*'))
        };
        let lost = map.children().iter().find(|it| is_lost(it));
        let default = lost.map_or(default, |it| {
            self.context
                .notes
                .error(it.problem("this entry is not translated, so the map's default is closed"));
            ""
        });
        let mut drafts = vec![draft(self.section(default, true), Vec::new())];
        for (target, entries) in targets {
            // Without `hostnames`, a star is a character that no name has.
            let keys = entries
                .into_iter()
                .filter(|it| has_wildcards || !it.name.starts_with(['*', '.']));
            let names = site::names(keys.map(|it| (it.name.as_str(), it)), self.context.notes);
            drafts.push(draft(self.section(target, true), names));
        }
        drafts
    }

    /// An empty `target` is one that nginx refuses.
    fn section(&self, target: &str, passes_through: bool) -> Result<Section, Problem> {
        let (context, scope) = (self.context, &self.scope);
        let mut settings = match (passes_through, self.listeners[0].has_tls) {
            (true, _) => Settings::one("tls", "passthrough"),
            (_, true) => site::tls_settings(context, scope)?,
            _ => Settings::one("tls", false),
        };
        match self.relay(target) {
            Ok(relay) if !target.is_empty() || !passes_through => settings.extend(relay),
            result => {
                result
                    .err()
                    .filter(|_| !target.is_empty() || !passes_through)
                    .into_iter()
                    .for_each(|it| context.notes.error(it));
                // A TCP site needs a backend, even one that nobody reaches.
                settings = settings.and("to", "tcp://127.0.0.1:9").and("deny", "all");
            }
        }
        Ok(Section {
            settings,
            ..Section::default()
        })
    }

    fn relay(&self, target: &str) -> Result<Settings, Problem> {
        let (context, scope, server) = (self.context, &self.scope, self.scope.own());
        context.check(&[context.main, scope.0[0], server])?;
        let pass = scope
            .get("proxy_pass")
            .ok_or_else(|| server.problem("this server has no `proxy_pass`"))?;
        if target.contains('$') {
            return Err(
                pass.problem("a backend can depend only on a `map` of $ssl_preread_server_name")
            );
        } else if let Some(listen) = server.all("listen").find(|it| it.has("proxy_protocol")) {
            return Err(listen.problem("`proxy_protocol`: list its senders in `accept_proxy_from`"));
        }
        let mut settings = Backends::new(context, scope, "tcp", target, pass)?.settings;
        let rules = AddressRules::new(scope)?;
        if let Some(line) = scope
            .list(&["allow", "deny"])
            .first()
            .filter(|_| self.trust.has_senders())
        {
            return Err(
                line.problem("this rule would go by the PROXY header that an HTTP server takes")
            );
        }
        rules.write(&mut settings);
        if scope.is_on("proxy_protocol") {
            settings.set("send_proxy", 1);
        }
        for (theirs, ours) in [
            ("proxy_connect_timeout", "connect"),
            ("proxy_timeout", "idle"),
        ] {
            if let Some(it) = scope.get(theirs) {
                settings.set_in(
                    "timeouts",
                    ours,
                    Value::time(scope::milliseconds(it.arg(0)).ok_or_else(|| it.invalid())?),
                );
            }
        }
        Ok(settings)
    }
}

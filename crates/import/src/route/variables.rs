//! The values of nginx's variables, of `set` and of `map`.

use super::{Result, Run};
use crate::condition::Condition;
use crate::pattern::escape;
use crate::scope::Scope;
use crate::syntax::Directive;
use crate::text::{self, Part, Text};

/// Of one value. `set $a $a$a` doubles one.
const MAX_BYTES: usize = 64 << 10;
/// Of maps that use maps.
const MAX_DEPTH: usize = 16;

impl<'a> Run<'_, 'a> {
    pub(super) fn expand(&mut self, text: &str, scope: &Scope<'a>) -> Result<Text> {
        self.expand_within(text, scope, 0)
    }

    /// Fails if it has a variable that we have not.
    pub(super) fn checked(&self, text: Text, at: &Directive) -> Result<Text> {
        match text.unknown() {
            Some(name) => Err(at
                .problem(format!(
                    "`{}` uses ${name}, which has no value here",
                    at.name
                ))
                .into()),
            None => Ok(text),
        }
    }

    fn expand_within(&mut self, text: &str, scope: &Scope<'a>, depth: usize) -> Result<Text> {
        let mut pieces = text.split('$');
        let mut all = Text::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (name, rest) = text::split_variable(piece);
            all = all
                .join(&self.variable(&name.to_ascii_lowercase(), scope, depth)?)
                .join(&rest.into());
            if all.size() > MAX_BYTES || depth > MAX_DEPTH {
                return Err(scope
                    .own()
                    .problem("a value here is too long, or made of too many maps")
                    .into());
            }
        }
        Ok(all)
    }

    fn variable(&mut self, name: &str, scope: &Scope<'a>, depth: usize) -> Result<Text> {
        let (request, server) = (&self.request, self.server);
        if let Some(value) = request.variables.get(name) {
            return Ok(value.clone());
        } else if let Ok(number) = name.parse::<usize>() {
            return Ok(request
                .groups
                .get(number.wrapping_sub(1))
                .cloned()
                .unwrap_or_default());
        }
        let by_tls = |with: &str, without| Text::from(if server.has_tls { with } else { without });
        let is_named = |argument: &str| {
            argument
                .strip_prefix('$')
                .is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let all = |name| scope.0.iter().flat_map(move |block| block.all(name));
        if let Some(map) = all("map").filter(|map| is_named(map.arg(1))).last() {
            let value = self.map(map, scope, depth + 1)?;
            if map.all("volatile").next().is_none() {
                self.request.variables.insert(name.into(), value.clone());
            }
            return Ok(value);
        } else if let Some(argument) = name.strip_prefix("arg_") {
            return Ok(request.query.argument(argument));
        }
        // `set` may override these for some requests, and they keep their value for the others.
        let has_own_value = || {
            let mut blocks = ["geo", "split_clients"].into_iter().flat_map(all);
            name == "invalid_referer"
                || ["cookie_", "geoip_", "http_"]
                    .iter()
                    .any(|it| name.starts_with(it))
                || blocks.any(|it| it.args.last().is_some_and(|it| is_named(it)))
                || all("geoip2")
                    .flat_map(Directive::children)
                    .any(|it| is_named(&it.name))
        };
        Ok(match name {
            "uri" | "document_uri" => request.uri.clone(),
            "args" | "query_string" => request.query.text(),
            "scheme" => by_tls("https", "http"),
            "https" => by_tls("on", ""),
            "server_port" if server.port.is_some() => {
                server.port.unwrap_or_default().to_string().as_str().into()
            }
            "server_name" => {
                let first = server
                    .scope
                    .own()
                    .all("server_name")
                    .next()
                    .map_or("", |it| it.arg(0));
                match first.contains(['*', '~']) || ["", "_"].contains(&first) {
                    true => Text::variable("host"),
                    false => first
                        .trim_start_matches('.')
                        .to_ascii_lowercase()
                        .as_str()
                        .into(),
                }
            }
            _ if has_own_value() => Text::variable(name),
            // It is set for other requests than this one.
            _ if (server.directives.iter()).any(|it| it.name == "set" && is_named(it.arg(0))) => {
                Text::default()
            }
            _ => Text::variable(name),
        })
    }

    /// Plain keys come first, then the longest wildcard, then expressions in their order.
    fn map(&mut self, map: &'a Directive, scope: &Scope<'a>, depth: usize) -> Result<Text> {
        let source = self.expand_within(map.arg(0), scope, depth)?;
        if let Some(include) = map.all("include").next() {
            return Err(include
                .problem(format!("cannot read {}", include.arg(0)))
                .into());
        }
        let default = map.all("default").last().map_or("", |it| it.arg(0));
        let has_wildcards = map.all("hostnames").next().is_some();
        let is_wildcard =
            |key: &str| has_wildcards && (key.starts_with(['*', '.']) || key.ends_with('*'));
        let mut entries: Vec<_> = map.children().iter().collect();
        entries.retain(|it| it.name != "default" && it.args.len() == 1);
        entries.sort_by_key(|it| match it.name.as_str() {
            key if key.starts_with('~') => (3, 0),
            key if is_wildcard(key) => (1 + u8::from(key.ends_with('*')), usize::MAX - key.len()),
            _ => (0, 0),
        });
        if let ([only], Some(name)) = (&entries[..], source.as_variable())
            && only.name.is_empty()
            && default == map.arg(0)
            && let Some(text) = self.expand_within(only.arg(0), scope, depth)?.as_literal()
            && !text.contains(['}', '$'])
        {
            return Ok([Part::Either(name.into(), text.into())]
                .into_iter()
                .collect());
        }
        let groups = self.request.groups.clone();
        for entry in entries {
            let key = entry.name.as_str();
            let is_taken = match (key.strip_prefix("~*"), key.strip_prefix('~')) {
                (Some(pcre), _) => self.matches(&source, pcre, true, entry)?,
                (_, Some(pcre)) => self.matches(&source, pcre, false, entry)?,
                _ if is_wildcard(key) => {
                    let pcre = match key.strip_prefix('.') {
                        Some(domain) => format!(r"^(?:.*\.)?{}$", escape(domain)),
                        None => format!("^{}$", escape(key).replace(r"\*", ".+")),
                    };
                    self.matches(&source, &pcre, true, entry)?
                }
                _ => self.equals(&source, key.strip_prefix('\\').unwrap_or(key), true, entry)?,
            };
            // nginx tries no expression on an empty value.
            let takes_empty = |pcre: &str| {
                Condition::of_pcre(self.patterns, pcre.trim_start_matches('*'), false)
                    .is_ok_and(|all| all[0].pattern.captures("").is_some())
            };
            let needs_value = key.strip_prefix('~').is_some_and(takes_empty);
            if is_taken && (!needs_value || self.is_set(&source, entry)?) {
                return self.expand_within(entry.arg(0), scope, depth);
            }
            self.request.groups.clone_from(&groups);
        }
        self.expand_within(default, scope, depth)
    }
}

//! Turns what `if`, `map`, `rewrite` and `location` compare into a route's conditions.

use super::{Result, Run};
use crate::condition::{Condition, Subject, Test, implies, is_possible};
use crate::pattern::{Demand, Pattern, escape, is_satisfiable};
use crate::pcre;
use crate::syntax::Directive;
use crate::text::{Part, Text};
use std::rc::Rc;

const METHODS: &str = "GET HEAD POST PUT DELETE OPTIONS PATCH TRACE CONNECT MKCOL COPY MOVE \
    PROPFIND PROPPATCH LOCK UNLOCK REPORT SEARCH PURGE TRACK DEBUG QUERY";

impl Run<'_, '_> {
    pub(super) fn equals(
        &mut self,
        value: &Text,
        text: &str,
        ignores_case: bool,
        at: &Directive,
    ) -> Result<bool> {
        if let Some(value) = value.as_literal() {
            return Ok(value == text || (ignores_case && value.eq_ignore_ascii_case(text)));
        } else if text.is_empty() {
            return Ok(!self.is_set(value, at)?);
        }
        let flags = if ignores_case { "(?i)" } else { "" };
        let pattern = self.patterns.get(&format!("{flags}^{}$", escape(text)));
        let conditions = [Condition::path(pattern.map_err(|why| at.problem(why))?)];
        Ok(self.meets(value, &conditions, at)?.is_some())
    }

    /// Sets `$1` and the named groups.
    pub(super) fn matches(
        &mut self,
        value: &Text,
        pcre: &str,
        ignores_case: bool,
        at: &Directive,
    ) -> Result<bool> {
        self.request.groups.clear();
        let conditions = match Condition::of_pcre(self.patterns, pcre, ignores_case) {
            Ok(conditions) => conditions,
            Err(why) => return self.holds(&Test::Opaque(at.problem(why))),
        };
        let pattern = self.meets(value, &conditions, at)?;
        Ok(pattern
            .inspect(|pattern| self.capture(value, pattern))
            .is_some())
    }

    pub(super) fn is_set(&mut self, value: &Text, at: &Directive) -> Result<bool> {
        let anything = Condition::path(self.patterns.starting("", "."));
        Ok(self.meets(value, &[anything], at)?.is_some())
    }

    pub(super) fn path_matches(&mut self, source: &str, at: &Directive) -> Result<bool> {
        let pattern = self.patterns.get(source).map_err(|why| at.problem(why))?;
        self.text_meets(&self.request.uri.clone(), &[Condition::path(pattern)], at)
    }

    pub(super) fn method_is(&mut self, mut methods: Vec<String>) -> Result<bool> {
        let has = |name: &str| methods.iter().any(|it| it == name);
        // A route for GET takes HEAD too, so that needs one of its own before it.
        if has("GET") && !has("HEAD") {
            if self.method_is(vec!["HEAD".into()])? {
                return Ok(false);
            }
            methods.push("HEAD".into());
        }
        methods.retain(|it| it.bytes().all(|byte| byte.is_ascii_uppercase()));
        let pattern = self
            .patterns
            .starting("", &format!("(?:{})$", methods.join("|")));
        Ok(!methods.is_empty()
            && self.holds(&Test::All(
                [Condition::new(Subject::Method, pattern)].into(),
            ))?)
    }

    /// If it does, the pattern that has the groups.
    fn meets(
        &mut self,
        value: &Text,
        conditions: &[Condition],
        at: &Directive,
    ) -> Result<Option<Rc<Pattern>>> {
        let accepts = |text: &str| {
            (conditions.iter()).all(|it| it.pattern.captures(text).is_some() == it.matches)
        };
        let name = value.as_variable().unwrap_or_default();
        let subject = match name.split_once('_') {
            _ if name == "host" => Subject::Header("host".into()),
            _ if name == "content_type" => Subject::Header("content-type".into()),
            Some(("http", header)) => Subject::Header(header.replace('_', "-")),
            Some(("arg", argument)) => Subject::Query(argument.into()),
            Some(("request", "method")) if !accepts("UNKNOWN") => {
                let named = conditions[0]
                    .pattern
                    .source
                    .split(|c: char| !c.is_ascii_alphabetic());
                let all = named.chain(METHODS.split(' ')).map(str::to_ascii_uppercase);
                let mut methods: Vec<_> = all.filter(|it| accepts(it)).collect();
                methods.sort();
                methods.dedup();
                return Ok(self
                    .method_is(methods)?
                    .then(|| conditions[0].pattern.clone()));
            }
            _ => {
                return Ok(self
                    .text_meets(value, conditions, at)?
                    .then(|| conditions[0].pattern.clone()));
            }
        };
        // To nginx, what is absent is empty. To a route it matches nothing.
        if accepts("") && name != "host" && !self.is_set(value, at)? {
            return Ok(Some(conditions[0].pattern.clone()));
        }
        let mut ours = Vec::new();
        for Condition {
            pattern, matches, ..
        } in conditions
        {
            let source = match name {
                "host" => pcre::for_host_header(&pattern.source),
                _ => pattern.source.clone(),
            };
            let pattern = self.patterns.get(&source).map_err(|why| at.problem(why))?;
            ours.push(Condition {
                subject: subject.clone(),
                pattern,
                matches: *matches,
            });
        }
        let pattern = ours[0].pattern.clone();
        Ok(self.holds(&Test::All(ours.into()))?.then_some(pattern))
    }

    /// `conditions` are about a path, but `value` stands in its place.
    pub(super) fn text_meets(
        &mut self,
        value: &Text,
        conditions: &[Condition],
        at: &Directive,
    ) -> Result<bool> {
        if value.is("uri") {
            return self.holds(&Test::All(conditions.into()));
        } else if let Some(text) = value.as_literal() {
            return Ok(
                (conditions.iter()).all(|it| it.pattern.captures(text).is_some() == it.matches)
            );
        }
        let language = self
            .patterns
            .get(&value.language())
            .ok()
            .filter(|_| value.head().starts_with('/'));
        let language: Vec<_> = language.into_iter().map(Condition::path).collect();
        if !language.is_empty() && !is_possible(&language, conditions) {
            return Ok(false);
        }
        let open = conditions
            .iter()
            .filter(|it| language.is_empty() || !implies(&language, it));
        let on_path: Option<Vec<_>> = open.map(|it| self.before_rewrite(value, it)).collect();
        let what = match value.as_variable() {
            Some("request_uri") => {
                "a route cannot test $request_uri; test $uri or $arg_NAME".into()
            }
            Some(name) => format!("a route cannot test ${name}"),
            None => "a route cannot test a rewritten path or a combination of variables".to_owned(),
        };
        self.holds(
            &on_path.map_or_else(|| Test::Opaque(at.problem(what)), |it| Test::All(it.into())),
        )
    }

    /// The same condition on the client's path, if `value` is that path with another start.
    fn before_rewrite(&self, value: &Text, condition: &Condition) -> Option<Condition> {
        let (new, pattern) = (value.head(), &condition.pattern);
        let old = match value.strip_prefix(&new.into())?.parts() {
            [Part::Variable(name)] if name == "uri" => String::new(),
            [Part::Group(it, 1)]
                if self.is_of_path(it)
                    && (it.is_tail() || matches!(it.rest(), Some("(.+)" | "(.+)$"))) =>
            {
                it.prefix.clone()
            }
            _ => return None,
        };
        let moved = pattern.prefix.strip_prefix(new).zip(pattern.rest());
        let guess = match moved {
            Some((between, rest)) => self
                .patterns
                .get(&format!("^{}{rest}", escape(&(old.clone() + between))))
                .ok()?,
            None => pattern.clone(),
        };
        let slash = if old.is_empty() { "/" } else { "" };
        let (new, old) = (format!("{new}{slash}"), old + slash);
        let differ = |matches: bool| {
            let before = Demand {
                pattern: &guess,
                start: &old,
                matches,
            };
            is_satisfiable(&[
                before,
                Demand {
                    pattern,
                    start: &new,
                    matches: !matches,
                },
            ])
        };
        (!differ(true) && !differ(false)).then(|| Condition {
            pattern: guess.clone(),
            ..condition.clone()
        })
    }

    pub(super) fn is_of_path(&self, pattern: &Pattern) -> bool {
        !(self.known.iter()).any(|it| it.subject != Subject::Path && *it.pattern == *pattern)
    }

    /// `value` matches `pattern`.
    pub(super) fn capture(&mut self, value: &Text, pattern: &Rc<Pattern>) {
        let literals = value.as_literal().and_then(|text| pattern.captures(text));
        let tail = value
            .strip_prefix(&pattern.prefix.as_str().into())
            .filter(|_| pattern.is_tail());
        let is_tested = value.is("uri") || !self.is_of_path(pattern);
        self.request.groups.clear();
        for (position, (name, _)) in pattern.groups().into_iter().enumerate() {
            let text = match (&literals, &tail) {
                (Some(texts), _) => texts[position + 1].as_str().into(),
                (_, Some(tail)) => tail.clone(),
                _ if is_tested => Text::group(pattern, position + 1),
                // No variable of ours has this name, so using it is an error.
                _ => Text::variable(&format!("{} (a group of a rewritten path)", position + 1)),
            };
            if let Some(name) = name {
                self.request
                    .variables
                    .insert(name.to_ascii_lowercase(), text.clone());
            }
            self.request.groups.push(text);
        }
    }
}

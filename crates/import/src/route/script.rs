//! `return`, `rewrite`, `if`, `set` and `break`, which run in their order before any access rule.

use super::{Kind, Outcome, Query, Result, Run};
use crate::condition::{Subject, Test};
use crate::document::Settings;
use crate::scope::Scope;
use crate::syntax::Directive;
use crate::text::{Part, Text};
use std::ops::ControlFlow::{self, Break, Continue};

/// The script ends, and maybe the request too.
type Flow = ControlFlow<Option<Outcome>>;

impl<'a> Run<'_, 'a> {
    /// In a location, `scope` becomes that of the last `if` that held.
    pub(super) fn script(&mut self, scope: &mut Scope<'a>) -> Result<Option<Outcome>> {
        let outer = scope.clone();
        Ok(self
            .steps(outer.own().children(), &outer, scope)?
            .break_value()
            .flatten())
    }

    fn steps(
        &mut self,
        steps: &'a [Directive],
        outer: &Scope<'a>,
        scope: &mut Scope<'a>,
    ) -> Result<Flow> {
        for (position, step) in steps.iter().enumerate() {
            let flow = match step.name.as_str() {
                "set" => self.set(step, scope).map(Continue)?,
                "return" => Break(Some(self.answer(step, scope)?)),
                "rewrite" => self.rewrite(step, scope)?,
                "break" => self.stay(),
                "if" if is_for_missing_files(outer, &steps[position..]) => {
                    return self.unless_file(step, outer).map(|it| Break(Some(it)));
                }
                "if" if self.is_true(step, scope)? => {
                    self.server.context.check(&[step])?;
                    if outer.own().name == "location" {
                        *scope = outer.with(step);
                    }
                    self.steps(step.children(), outer, scope)?
                }
                _ => Continue(()),
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(Continue(()))
    }

    fn set(&mut self, set: &Directive, scope: &Scope<'a>) -> Result<()> {
        let name = set.arg(0).trim_start_matches('$').to_ascii_lowercase();
        let value = self.expand(set.arg(1), scope)?;
        match name.as_str() {
            "args" => self.request.query = Query::new(&value),
            "limit_rate" => self
                .notes
                .missing(set.problem("$limit_rate: transfers go at full speed")),
            _ => drop(self.request.variables.insert(name, value)),
        }
        Ok(())
    }

    fn stay(&mut self) -> Flow {
        self.request.has_left_prefix |= std::mem::take(&mut self.request.has_new_uri);
        Break(None)
    }

    fn is_true(&mut self, test: &'a Directive, scope: &Scope<'a>) -> Result<bool> {
        let (left, operator, right) = match operands(test)[..] {
            [variable] => {
                let value = self.expand(variable, scope)?;
                return Ok(self.is_set(&value, test)? && !self.equals(&value, "0", false, test)?);
            }
            [left, operator, right] => (self.expand(left, scope)?, operator, right),
            [_, _] => {
                let text = "a route cannot test for a file; use try_files";
                return self.holds(&Test::Opaque(test.problem(text)));
            }
            _ => return Err(test.invalid().into()),
        };
        let holds = match operator.trim_start_matches('!') {
            "=" => match self.expand(right, scope)?.as_literal() {
                Some(right) => self.equals(&left, right, false, test)?,
                None => self.holds(&Test::Opaque(
                    test.problem("a route cannot compare two variables"),
                ))?,
            },
            "~" => self.matches(&left, right, false, test)?,
            "~*" => self.matches(&left, right, true, test)?,
            _ => return Err(test.invalid().into()),
        };
        Ok(holds != operator.starts_with('!'))
    }

    /// `if (!-e $request_filename) { … }`, the forerunner of `try_files`.
    fn unless_file(&mut self, test: &'a Directive, scope: &Scope<'a>) -> Result<Outcome> {
        self.server.context.check(&[test])?;
        if !self.admit(scope)? {
            return self.respond(scope, Outcome::closed());
        }
        let entries = ["$uri", "$uri/"];
        let entries = &entries[..1 + usize::from(operands(test)[0] == "!-e")];
        self.files_or(scope, entries, test, &mut |run| {
            run.serve(scope.with(test)).map(Some)
        })
    }

    fn answer(&mut self, step: &'a Directive, scope: &Scope<'a>) -> Result<Outcome> {
        let (status, text) = match step.arg(0).parse() {
            Ok(status) => (status, step.args.get(1)),
            Err(_) => (302, step.args.first()),
        };
        let text = text.map(|text| self.expand(text, scope)).transpose()?;
        let outcome = match (status, text) {
            (301..=303 | 307 | 308, Some(url)) => {
                let stem = url
                    .strip_suffix("args")
                    .and_then(|it| it.strip_suffix("is_args"));
                redirect(
                    self.location(stem.clone().unwrap_or(url), step)?,
                    status,
                    stem.is_some(),
                )
            }
            (444, _) => {
                self.notes.differs(step.problem(
                    "`return 444` answers with 403, and does not just close the connection",
                ));
                Outcome::closed()
            }
            (200..=599, Some(body)) if status != 204 => {
                let reply = Settings::one("status", u64::from(status))
                    .and("body", self.checked(body, step)?);
                Outcome::new(Kind::Reply(status), Settings::one("reply", reply))
            }
            (200..=299 | 400..=599, _) => return self.fail(status, scope),
            _ => return Err(step.invalid().into()),
        };
        self.respond(scope, outcome)
    }

    /// Fails unless `url` is a whole URL or a path, which no client may choose between.
    fn location(&self, url: Text, at: &Directive) -> Result<Text> {
        let is_valid = match url.parts().first() {
            Some(Part::Literal(start)) => {
                ["/", "http://", "https://"]
                    .iter()
                    .any(|it| start.starts_with(it))
                    && !start.starts_with("//")
            }
            Some(Part::Variable(name)) => name == "uri" || name == "request_uri",
            Some(Part::Group(pattern, _)) => self.is_of_path(pattern),
            _ => false,
        };
        match is_valid {
            true => self.checked(url, at),
            false => Err(at
                .problem("a redirect must start with https://, http:// or one /")
                .into()),
        }
    }

    /// Answers with `status`, unless an `error_page` takes the request elsewhere.
    pub(super) fn fail(&mut self, status: u16, scope: &Scope<'a>) -> Result<Outcome> {
        if let Some((page, target)) = self
            .handler(scope, status)
            .filter(|_| !self.request.is_fallback)
        {
            return self.hand_over(target, page);
        }
        let mut outcome = Outcome::reply(status);
        // As rules, these also keep the path from a folder's index script and from PATH_INFO.
        if self.server.has("fastcgi_pass")
            && !self.request.is_internal
            && scope.own().name == "location"
        {
            match status {
                403 => outcome = Outcome::closed(),
                404 => self.rules.is_internal = true,
                _ => {}
            }
        }
        self.refuse_by_rule(status, scope.own());
        self.respond(scope, outcome)
    }

    /// A reply takes only the exact spelling. A rule also takes `delete` for DELETE, `?A=` for `?a=`,
    /// and either of two values.
    fn refuse_by_rule(&mut self, status: u16, at: &Directive) {
        let is_own = !self.request.is_fallback && !self.request.is_subrequest;
        let Some(last) = self.known.last().filter(|_| is_own) else {
            return;
        };
        // A whole folder has no other spelling, and its rule would cover rewritten paths too.
        let is_name = last.matches && !last.pattern.is_prefix() && last.pattern.source != "^/$";
        match (status, &last.subject) {
            (_, Subject::Path) if !is_name => {}
            (403, _) => self.rules.refuse_all(),
            (404, _) => self.rules.is_internal = true,
            (400.., Subject::Method | Subject::Query(_)) if last.matches => {
                let text = format!(
                    "`return {status}` answers with 403, as a rule that covers other spellings too"
                );
                self.notes.differs(at.problem(text));
                self.rules.refuse_all();
            }
            _ => {}
        }
    }

    fn rewrite(&mut self, step: &'a Directive, scope: &Scope<'a>) -> Result<Flow> {
        if !self.matches(&self.request.uri.clone(), step.arg(0), false, step)? {
            return Ok(Continue(()));
        }
        let (replacement, flag) = (step.arg(1), step.arg(2));
        let drops_query = replacement.ends_with('?');
        let target = self.expand(replacement.strip_suffix('?').unwrap_or(replacement), scope)?;
        let is_url = ["http://", "https://", "$scheme"]
            .iter()
            .any(|it| replacement.starts_with(it));
        if is_url || ["redirect", "permanent"].contains(&flag) {
            let query = Some(&self.request.query)
                .filter(|_| !drops_query && target.strip_suffix("request_uri").is_none());
            let (own, keeps) = query.map_or((Text::default(), false), |it| {
                (it.own.clone(), !it.drops_original)
            });
            let url = self.location(with_query(&target, &own), step)?;
            let outcome = redirect(url, if flag == "permanent" { 301 } else { 302 }, keeps);
            return self.respond(scope, outcome).map(|it| Break(Some(it)));
        }
        let (uri, query) = split_target(&target);
        let (old, new) = (
            self.request.query.clone(),
            query.clone().unwrap_or_default(),
        );
        self.request.query = match drops_query {
            true => query.unwrap_or(Query {
                drops_original: true,
                ..new
            }),
            false => Query {
                own: joined(&new.own, &old.own),
                ..old
            },
        };
        (
            self.request.uri,
            self.request.has_new_uri,
            self.request.is_internal,
        ) = (uri, true, true);
        Ok(match flag {
            "" => Continue(()),
            "last" => Break(None),
            "break" => self.stay(),
            _ => return Err(step.invalid().into()),
        })
    }
}

impl Query {
    fn new(text: &Text) -> Self {
        let Some(own) = text.strip_suffix("args") else {
            return Self {
                own: text.clone(),
                drops_original: true,
            };
        };
        let mut parts = own.parts().to_vec();
        if let Some(Part::Literal(last)) = parts.last_mut() {
            last.truncate(last.trim_end_matches('&').len());
        }
        Self {
            own: parts.into_iter().collect(),
            drops_original: false,
        }
    }

    /// `$arg_NAME`, which is the first of that name.
    pub(super) fn argument(&self, name: &str) -> Text {
        let start = format!("{name}=");
        let mut literals = self.own.parts().iter().filter_map(|part| match part {
            Part::Literal(text) => Some(text),
            _ => None,
        });
        let is_it = |pair: &&str| pair.to_ascii_lowercase().starts_with(&start);
        match literals.find_map(|text| text.split('&').find(is_it)) {
            Some(pair) if self.own.as_literal().is_some() => pair[start.len()..].into(),
            // No variable of ours has this name, so using it is an error.
            Some(_) => Text::variable(&format!("{{arg_{name}}} of a rewritten query")),
            None if self.drops_original => Text::default(),
            None => Text::variable(&format!("arg_{name}")),
        }
    }

    pub(super) fn text(&self) -> Text {
        match self.drops_original {
            true => self.own.clone(),
            false => joined(&self.own, &Text::variable("args")),
        }
    }
}

pub fn redirect(to: Text, status: u16, keeps_query: bool) -> Outcome {
    let is_whole = to.strip_suffix("request_uri").is_some();
    let mut table = Settings::one("to", to).and("status", u64::from(status));
    if !is_whole {
        table.set("keep_path", false);
    }
    if keeps_query {
        table.set("keep_query", true);
    }
    Outcome::new(Kind::Redirect, Settings::one("redirect", table))
}

/// Its path, and its query if it has one.
pub(super) fn split_target(target: &Text) -> (Text, Option<Query>) {
    let (path, query) = target.split_query();
    let (path, query) = match path.strip_suffix("request_uri").filter(|_| query.is_none()) {
        Some(start) => (start.join(&Text::variable("uri")), Some(Query::default())),
        None => (path, query.as_ref().map(Query::new)),
    };
    match path.parts() {
        [Part::Literal(start), Part::Group(it, 1)] if it.is_tail() && it.prefix == *start => {
            (Text::variable("uri"), query)
        }
        _ => (path, query),
    }
}

pub fn with_query(target: &Text, query: &Text) -> Text {
    let mark = if target.split_query().1.is_some() {
        "&"
    } else {
        "?"
    };
    match query.is_empty() {
        true => target.clone(),
        false => target.join(&mark.into()).join(query),
    }
}

fn joined(one: &Text, other: &Text) -> Text {
    let mark = if one.is_empty() || other.is_empty() {
        ""
    } else {
        "&"
    };
    one.join(&mark.into()).join(other)
}

/// The words between an `if`'s parentheses.
fn operands(test: &Directive) -> Vec<&str> {
    let mut words: Vec<_> = test.args.iter().map(String::as_str).collect();
    match words.last().and_then(|last| last.strip_suffix(')')) {
        Some("") => drop(words.pop()),
        Some(last) => words[test.args.len() - 1] = last,
        None => return Vec::new(),
    }
    match words.first().and_then(|first| first.strip_prefix('(')) {
        Some("") => drop(words.remove(0)),
        Some(first) => words[0] = first,
        None => return Vec::new(),
    }
    words
}

/// Whether the first of `steps` tests for a missing file, and the location otherwise just serves it.
fn is_for_missing_files(scope: &Scope<'_>, steps: &[Directive]) -> bool {
    let is_step = |it: &Directive| ["if", "return", "rewrite"].contains(&it.name.as_str());
    let has_handler = |it: &Directive| it.name == "try_files" || it.name.ends_with("_pass");
    matches!(
        operands(&steps[0])[..],
        ["!-e" | "!-f", "$request_filename"]
    ) && scope.own().name == "location"
        && !steps[1..].iter().any(is_step)
        && !scope.own().children().iter().any(has_handler)
}

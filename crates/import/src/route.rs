//! Follows a request through nginx's phases, with its parts left open.
//!
//! Wherever nginx would look at one of them, [`Run::holds`] takes the next of the answers that it
//! was given, or stops the run to ask for one.

mod access;
mod comparisons;
mod error_pages;
mod fastcgi;
mod files;
mod headers;
mod index;
mod proxy;
mod script;
mod variables;

pub use index::DEFAULT_INDEX;

use crate::condition::{Condition, Test, implies, is_possible};
use crate::document::{Section, Settings, Value};
use crate::locations::{self, Candidate, Locations, PASSES};
use crate::notes::{Notes, Problem};
use crate::pattern::Patterns;
use crate::scope::{Context, Scope};
use crate::site::Trust;
use crate::syntax::Directive;
use crate::text::Text;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

/// nginx's own limit on internal redirects.
const MAX_REDIRECTS: usize = 10;

/// A `server` block, on its ports with TLS or on those without.
pub struct Server<'c, 'a> {
    pub context: &'c Context<'a>,
    pub scope: Scope<'a>,
    pub locations: Locations<'a>,
    pub trust: &'c Trust,
    pub has_tls: bool,
    /// If it has just one.
    pub port: Option<u16>,
    /// Every directive in it, however deep.
    pub directives: Vec<&'a Directive>,
    /// The `internal` locations that nginx leads to by itself. No backend has to name those.
    pub entered: RefCell<HashSet<*const Directive>>,
    pub is_entered_complete: bool,
}

impl Server<'_, '_> {
    pub fn close(&self, problem: Problem) -> Outcome {
        let comment = format!("CLOSED: {problem}");
        self.context.notes.error(problem);
        Outcome {
            comment,
            is_translated: false,
            ..Outcome::closed()
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.directives
            .iter()
            .any(|directive| directive.name == name)
    }
}

/// What a route is to do.
#[derive(Clone)]
pub struct Outcome {
    pub kind: Kind,
    pub settings: Settings,
    /// A `path` with which some of the settings are simpler, and those. `false` leaves one out.
    pub at_path: Option<(String, Settings)>,
    pub comment: String,
    pub is_translated: bool,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Closed,
    Reply(u16),
    Redirect,
    /// With the whole path of the file that is asked for.
    Files(Text),
    /// With the backends' URLs.
    Proxy(Vec<String>),
    FastCgi,
}

impl Outcome {
    fn new(kind: Kind, settings: Settings) -> Self {
        Self {
            kind,
            settings,
            at_path: None,
            comment: String::new(),
            is_translated: true,
        }
    }

    fn closed() -> Self {
        Self::new(
            Kind::Closed,
            Settings::one("allow", Value::List(Vec::new())),
        )
    }

    fn reply(status: u16) -> Self {
        Self::new(
            Kind::Reply(status),
            Settings::one("reply", u64::from(status)),
        )
    }

    pub fn has_backend(&self) -> bool {
        matches!(self.kind, Kind::Proxy(_) | Kind::FastCgi)
    }
}

impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        (&self.settings, self.is_translated) == (&other.settings, other.is_translated)
    }
}

pub enum Stop {
    /// It needs one more answer.
    Fork(Test),
    Closed(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Closed(problem)
    }
}

type Result<T> = std::result::Result<T, Stop>;

/// Adds to `answers` those that follow from the others.
pub fn follow(server: &Server<'_, '_>, answers: &mut Vec<bool>) -> Result<Outcome> {
    let mut run = Run {
        server,
        notes: server.context.notes,
        patterns: &server.context.patterns,
        answers,
        position: 0,
        known: Vec::new(),
        request: Request::new(),
        rules: access::Rules::default(),
        first: None,
    };
    let mut outcome = run.start()?;
    let block = run.first.unwrap_or(server.scope.own());
    let words: String = block.args.iter().flat_map(|word| [word, " "]).collect();
    outcome.comment = format!("{} {words}({})", block.name, block.origin);
    if outcome.kind != Kind::Closed {
        run.rules.write(&mut outcome.settings);
    }
    let routes = vec![Section {
        settings: outcome.settings.clone(),
        ..Section::default()
    }];
    let checked = Section {
        routes,
        ..Section::default()
    }
    .check();
    checked.map_err(|why| block.problem(format!("manyshake refuses its translation: {why}")))?;
    Ok(outcome)
}

struct Run<'r, 'a> {
    server: &'r Server<'r, 'a>,
    notes: &'r Notes,
    patterns: &'r Patterns,
    answers: &'r mut Vec<bool>,
    position: usize,
    /// What the answers so far say of the request.
    known: Vec<Condition>,
    request: Request,
    rules: access::Rules,
    /// The location that the client's own path led to.
    first: Option<&'a Directive>,
}

/// What nginx keeps of a request as it goes.
#[derive(Clone, Default)]
struct Request {
    uri: Text,
    query: Query,
    variables: HashMap<String, Text>,
    /// From `$1`.
    groups: Vec<Text>,
    /// The location is searched for again.
    has_new_uri: bool,
    /// It was rewritten and stays in its location, so `proxy_pass` replaces no prefix.
    has_left_prefix: bool,
    is_internal: bool,
    is_subrequest: bool,
    /// It is for the file that `try_files` falls back on.
    is_fallback: bool,
    /// An `error_page` has handed it on.
    has_failed: bool,
    redirects: usize,
}

/// `own`, and then the client's.
#[derive(Clone, Default, PartialEq)]
struct Query {
    own: Text,
    drops_original: bool,
}

impl Request {
    fn new() -> Self {
        Self {
            uri: Text::variable("uri"),
            ..Self::default()
        }
    }

    /// The client's query is lost, unless `target` has it.
    fn replace_target(&mut self, target: &Text) {
        let (uri, query) = script::split_target(target);
        self.query = query.unwrap_or(Query {
            drops_original: true,
            ..Query::default()
        });
        self.uri = uri;
    }
}

impl<'a> Run<'_, 'a> {
    fn holds(&mut self, test: &Test) -> Result<bool> {
        let conditions = test.conditions();
        if self.position == self.answers.len() {
            let is_certain = || {
                matches!(test, Test::All(_)) && conditions.iter().all(|it| implies(&self.known, it))
            };
            match is_possible(&self.known, conditions) {
                true if !is_certain() => return Err(Stop::Fork(test.clone())),
                answer => self.answers.push(answer),
            }
        }
        let answer = self.answers[self.position];
        self.position += 1;
        match (answer, conditions) {
            (true, _) => self.known.extend_from_slice(conditions),
            (false, [only]) => self.known.push(only.negated()),
            (false, _) => {}
        }
        Ok(answer)
    }

    fn start(&mut self) -> Result<Outcome> {
        let mut scope = self.server.scope.clone();
        self.server.context.check(&scope.0)?;
        match self.script(&mut scope)? {
            Some(outcome) => Ok(outcome),
            None => self.search(),
        }
    }

    fn search(&mut self) -> Result<Outcome> {
        let Candidate {
            conditions,
            scope,
            groups,
            adds_slash,
            problem,
        } = self.find()?;
        let location = scope.own();
        self.first.get_or_insert(location);
        (self.request.has_new_uri, self.request.has_left_prefix) = (false, false);
        problem.map_or(Ok(()), Err)?;
        self.server.context.check(&scope.0)?;
        if let Some(position) = groups {
            self.capture(&self.request.uri.clone(), &conditions[position].pattern);
        }
        if scope.get("internal").is_some() && !self.enter_internal(&scope) {
            return self.respond(&scope, Outcome::reply(404));
        }
        self.limit_body(&scope)?;
        if adds_slash {
            let to = Text::from(locations::parse(location).1);
            return self.respond(&scope, script::redirect(to, 301, true));
        }
        self.serve(scope)
    }

    fn find(&mut self) -> Result<Candidate<'a>> {
        let (server, uri) = (self.server, self.request.uri.clone());
        for (test, candidate) in &server.locations.candidates {
            let is_taken = match uri.is("uri") {
                true => self.holds(test)?,
                false => self.text_meets(&uri, test.conditions(), candidate.scope.own())?,
            };
            if is_taken {
                return Ok(candidate.clone());
            }
        }
        Err(server.scope.own().invalid().into())
    }

    /// Whether the request goes on in this `internal` location.
    fn enter_internal(&mut self, scope: &Scope<'a>) -> bool {
        let (mut entered, location) = (
            self.server.entered.borrow_mut(),
            std::ptr::from_ref(scope.own()),
        );
        if self.request.is_internal {
            entered.insert(location);
            return true;
        }
        // Our `internal` would also refuse the requests that a rewrite or a fallback leads there.
        self.rules.is_internal = self.server.is_entered_complete && !entered.contains(&location);
        self.rules.is_internal
    }

    fn serve(&mut self, mut scope: Scope<'a>) -> Result<Outcome> {
        if let Some(except) = scope.own().all("limit_except").last() {
            let mut methods: Vec<_> = except
                .args
                .iter()
                .map(|it| it.to_ascii_uppercase())
                .collect();
            if methods.iter().any(|it| it == "GET") {
                methods.push("HEAD".into());
            }
            if !self.method_is(methods)? {
                self.server.context.check(&[except])?;
                scope = scope.with(except);
            }
        }
        if let Some(outcome) = self.script(&mut scope)? {
            return Ok(outcome);
        } else if self.request.has_new_uri {
            self.count_redirect(scope.own())?;
            return self.search();
        }
        self.content(&scope)
    }

    fn content(&mut self, scope: &Scope<'a>) -> Result<Outcome> {
        if !self.admit(scope)? {
            return self.respond(scope, Outcome::closed());
        }
        if let Some(status) = scope.location().all("stub_status").next() {
            self.notes.missing(
                status.problem("`stub_status`: set `admin` for metrics and a status page"),
            );
            return self.respond(scope, Outcome::reply(404));
        }
        let pass_of = |block: &'a Directive| PASSES.iter().find_map(|name| block.all(name).last());
        let tries = scope.own().all("try_files").last();
        let outcome = match (
            pass_of(scope.own()).or_else(|| pass_of(scope.location())),
            tries,
        ) {
            (Some(pass), _) if pass.name == "fastcgi_pass" => self.fastcgi(scope, pass, tries)?,
            (Some(pass), None) => self.proxy(scope, pass)?,
            (Some(_), Some(tries)) => {
                let text = "`try_files` beside a backend passes on only the paths that are files, as no route can";
                return Err(tries.problem(text).into());
            }
            (None, _) => return self.files(scope, tries),
        };
        self.respond(scope, outcome)
    }

    /// To a named location or another target, as `try_files` and `error_page` do.
    fn redirect_internally(&mut self, target: &str, at: &Directive) -> Result<Outcome> {
        let target = self.expand(target, &self.server.scope.clone())?;
        self.redirect_to(&target, at)
    }

    fn redirect_to(&mut self, target: &Text, at: &Directive) -> Result<Outcome> {
        self.count_redirect(at)?;
        let Some(target) = target.as_literal().filter(|it| it.starts_with('@')) else {
            self.request.replace_target(target);
            return self.start();
        };
        let mut named = self.server.scope.own().all("location");
        let named = named.find(|location| location.arg(0) == target);
        let named = named.ok_or_else(|| at.problem(format!("there is no location {target}")))?;
        self.server.context.check(&[named])?;
        self.request.has_new_uri = false;
        self.serve(self.server.scope.with(named))
    }

    fn count_redirect(&mut self, at: &Directive) -> Result<()> {
        self.request.is_internal = true;
        self.request.redirects += 1;
        match self.request.redirects > MAX_REDIRECTS {
            true => Err(at
                .problem("some requests are redirected in a circle here")
                .into()),
            false => Ok(()),
        }
    }
}

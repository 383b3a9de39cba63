//! Lists a server's locations so that the first match is the one that nginx would choose.
//!
//! nginx takes an exact location at once. Otherwise it finds the longest prefix, searches that
//! one's nested locations, and then tries the regular expressions in order, unless the prefix has
//! `^~`. The prefix is used if none matches.

use crate::condition::{Condition, Test, without_implied};
use crate::notes::Problem;
use crate::scope::{Context, Scope};
use crate::syntax::Directive;
use std::cmp::Reverse;
use std::collections::HashSet;

/// Of one server's locations, and of the routes that they come to.
pub const MAX_ROUTES: usize = 5000;

pub const PASSES: [&str; 3] = ["proxy_pass", "fastcgi_pass", "grpc_pass"];

#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Exact,
    Prefix,
    /// `^~`
    FinalPrefix,
    Regex {
        ignores_case: bool,
    },
    Named,
}

/// How a location matches, and what.
pub fn parse(location: &Directive) -> (Match, &str) {
    let (first, ignores_case) = (location.arg(0), location.arg(0).starts_with("~*"));
    let (kind, modifier) = match first.as_bytes() {
        [b'=', ..] => (Match::Exact, 1),
        [b'^', b'~', ..] => (Match::FinalPrefix, 2),
        [b'~', ..] => (Match::Regex { ignores_case }, 1 + usize::from(ignores_case)),
        [b'@', ..] => (Match::Named, 0),
        _ => (Match::Prefix, 0),
    };
    (
        kind,
        location
            .args
            .get(1)
            .map_or(&first[modifier..], String::as_str),
    )
}

#[derive(Clone)]
pub struct Candidate<'a> {
    pub conditions: Vec<Condition>,
    pub scope: Scope<'a>,
    /// The position in `conditions` of the expression that sets `$1`.
    pub groups: Option<usize>,
    /// The request lacks the location's last slash, and is redirected.
    pub adds_slash: bool,
    /// Its expression cannot be used, so `conditions` take more than it does.
    pub problem: Option<Problem>,
}

pub struct Locations<'a> {
    /// The last has no conditions.
    pub candidates: Vec<(Test, Candidate<'a>)>,
}

impl<'a> Locations<'a> {
    pub fn new(context: &Context<'a>, server: &Scope<'a>) -> Result<Self, Problem> {
        let mut locations = Self {
            candidates: Vec::new(),
        };
        let whole = Candidate {
            conditions: Vec::new(),
            scope: server.clone(),
            groups: None,
            adds_slash: false,
            problem: None,
        };
        locations.add_block(context, whole, &[])?;
        Ok(locations)
    }

    pub fn at(&self, path: &str) -> Option<&Candidate<'a>> {
        let holds = |it: &Condition| it.pattern.captures(path).is_some() == it.matches;
        let mut candidates = self.candidates.iter().map(|(_, candidate)| candidate);
        candidates.find(|candidate| candidate.conditions.iter().all(holds))
    }

    /// `outer` are the expressions of the blocks around it that nginx still tries afterwards.
    fn add_block(
        &mut self,
        context: &Context<'a>,
        block: Candidate<'a>,
        outer: &[Scope<'a>],
    ) -> Result<(), Problem> {
        let own = block.scope.own();
        let is_regex = |it: &Directive| matches!(parse(it).0, Match::Regex { .. });
        let regexes = own.all("location").filter(|it| is_regex(it));
        let mut regexes: Vec<_> = regexes.map(|it| block.scope.with(it)).collect();
        regexes.extend_from_slice(outer);
        let literal =
            |it: &&Directive| !is_regex(it) && parse(it).0 != Match::Named && !is_regex(own);
        let mut literals: Vec<_> = own.all("location").filter(literal).collect();
        literals.sort_by_key(|it| Reverse(parse(it).1.len()));
        let inner = |location, path: &str, end| {
            let mut inner = Candidate {
                scope: block.scope.with(location),
                ..block.clone()
            };
            (inner.conditions).push(Condition::path(context.patterns.starting(path, end)));
            inner
        };

        let paths: HashSet<_> = literals.iter().map(|it| parse(it).1).collect();
        for &location in &literals {
            let (kind, path) = parse(location);
            if kind == Match::Exact {
                self.push(inner(location, path, "$"))?;
            }
            let passes = PASSES
                .iter()
                .any(|name| location.all(name).next().is_some());
            let stem = path
                .strip_suffix('/')
                .filter(|it| !it.is_empty() && !paths.contains(it));
            if let Some(stem) = stem.filter(|_| passes) {
                self.push(Candidate {
                    adds_slash: true,
                    ..inner(location, stem, "$")
                })?;
            }
        }

        literals.retain(|it| parse(it).0 != Match::Exact);
        let is_final = |it: &Directive| parse(it).0 == Match::FinalPrefix;
        let special = literals
            .iter()
            .filter(|it| is_final(it) || it.all("location").next().is_some());
        let special: Vec<_> = special.map(|it| parse(it).1).collect();
        // These, and any longer ones within them, have other expressions than the rest.
        let comes_first =
            |it: &&Directive| special.iter().any(|path| parse(it).1.starts_with(path));
        let (first, last): (Vec<_>, Vec<_>) = literals.into_iter().partition(comes_first);
        for location in first {
            let after = if is_final(location) { outer } else { &regexes };
            self.add_block(context, inner(location, parse(location).1, ""), after)?;
        }
        for scope in &regexes {
            self.add_block(context, regex(context, &block, scope), &[])?;
        }
        for location in last {
            self.push(inner(location, parse(location).1, ""))?;
        }
        self.push(block)
    }

    fn push(&mut self, candidate: Candidate<'a>) -> Result<(), Problem> {
        if self.candidates.len() == MAX_ROUTES {
            return Err(too_many(candidate.scope.own()));
        }
        let test = Test::All(without_implied(candidate.conditions.clone()).into());
        self.candidates.push((test, candidate));
        Ok(())
    }
}

pub fn too_many(at: &Directive) -> Problem {
    at.problem(format!(
        "this server comes to more than {MAX_ROUTES} routes"
    ))
}

/// The requests of `block` that the location of `scope` matches.
fn regex<'a>(context: &Context<'a>, block: &Candidate<'a>, scope: &Scope<'a>) -> Candidate<'a> {
    let (kind, source) = parse(scope.own());
    let mut candidate = Candidate {
        scope: scope.clone(),
        ..block.clone()
    };
    let ignores_case = kind == Match::Regex { ignores_case: true };
    match Condition::of_pcre(&context.patterns, source, ignores_case) {
        Ok(conditions) => {
            candidate.groups = Some(candidate.conditions.len());
            candidate.conditions.extend(conditions);
        }
        Err(why) => {
            // Every match starts with the plain text after a `^`, but for a character that repeats.
            let text = source
                .strip_prefix('^')
                .filter(|_| !ignores_case && !source.contains('|'));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "/_-".contains(c);
            let text = text.unwrap_or_default();
            let rest = text.trim_start_matches(is_plain);
            let length =
                (text.len() - rest.len()).saturating_sub(rest.starts_with(['*', '?', '{']).into());
            (candidate.conditions).push(Condition::path(
                context.patterns.starting(&text[..length], ""),
            ));
            candidate.problem = Some(scope.own().problem(why));
        }
    }
    candidate
}

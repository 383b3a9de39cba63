//! What a request must be like to take a route.

use crate::notes::Problem;
use crate::pattern::{Demand, Pattern, Patterns, is_satisfiable};
use crate::pcre;
use std::rc::Rc;

/// More negations than this are not weighed against a condition, which is then taken to be possible.
const MAX_NEGATIONS: usize = 12;

#[derive(Clone, PartialEq)]
pub enum Subject {
    Path,
    /// Its pattern is `^(?:A|B)$`.
    Method,
    Header(String),
    Query(String),
}

/// That a part of the request matches a pattern, or does not.
#[derive(Clone, PartialEq)]
pub struct Condition {
    pub subject: Subject,
    pub pattern: Rc<Pattern>,
    pub matches: bool,
}

impl Condition {
    pub fn new(subject: Subject, pattern: Rc<Pattern>) -> Self {
        let matches = true;
        Self {
            subject,
            pattern,
            matches,
        }
    }

    pub fn path(pattern: Rc<Pattern>) -> Self {
        Self::new(Subject::Path, pattern)
    }

    /// For an expression as nginx has it. The first of them has its groups.
    pub fn of_pcre(
        patterns: &Patterns,
        pcre: &str,
        ignores_case: bool,
    ) -> Result<Vec<Self>, String> {
        let refusal = |why: &str| format!("the expression {pcre} cannot be used: {why}");
        let respelled =
            pcre::respell(pcre, ignores_case).map_err(|it| refusal(&format!("it has {it}")))?;
        let get = |source: &str| {
            patterns
                .get(source)
                .map(Self::path)
                .map_err(|why| refusal(&why))
        };
        let mut all = vec![get(&respelled.source)?];
        if let Some(except) = &respelled.except {
            all.push(get(except)?.negated());
        }
        Ok(all)
    }

    pub fn negated(&self) -> Self {
        let matches = !self.matches;
        Self {
            matches,
            ..self.clone()
        }
    }

    pub fn methods(&self) -> impl Iterator<Item = &str> {
        let source = self.pattern.source.trim_start_matches("^(?:");
        source.trim_end_matches(")$").split('|')
    }

    /// Whether both are about the start of one text, and want different ones.
    fn diverges(&self, other: &Self) -> bool {
        let (one, another) = (&self.pattern.prefix, &other.pattern.prefix);
        self.subject == other.subject && !one.starts_with(another) && !another.starts_with(one)
    }
}

/// Something that nginx asks of a request.
#[derive(Clone, PartialEq)]
pub enum Test {
    All(Rc<[Condition]>),
    /// One that no route can ask.
    Opaque(Problem),
}

impl Test {
    pub fn conditions(&self) -> &[Condition] {
        match self {
            Self::All(conditions) => conditions,
            Self::Opaque(_) => &[],
        }
    }
}

/// False only if no request meets both `known` and `more`.
pub fn is_possible(known: &[Condition], more: &[Condition]) -> bool {
    let all = || more.iter().chain(known);
    let matched: Vec<_> = all().filter(|it| it.matches).collect();
    let diverges = |one: &Condition| matched.iter().any(|other| one.diverges(other));
    if more.iter().any(|one| one.matches && diverges(one)) {
        return false;
    }
    more.iter()
        .enumerate()
        .all(|(position, Condition { subject, .. })| {
            if more[..position]
                .iter()
                .any(|earlier| earlier.subject == *subject)
            {
                return true;
            }
            let about = || all().filter(|it| it.subject == *subject);
            let negations = about()
                .filter(|it| !it.matches && !diverges(it))
                .take(MAX_NEGATIONS);
            let weighed = about().filter(|it| it.matches).chain(negations);
            // Every path starts with a slash.
            let start = if *subject == Subject::Path { "/" } else { "" };
            let demands = weighed.map(|it| Demand {
                pattern: &it.pattern,
                start,
                matches: it.matches,
            });
            is_satisfiable(&demands.collect::<Vec<_>>())
        })
}

/// True only if every request that meets `known` meets `condition`.
pub fn implies(known: &[Condition], condition: &Condition) -> bool {
    known.contains(condition) || !is_possible(known, &[condition.negated()])
}

/// The same requests, in fewer conditions.
pub fn without_implied(mut conditions: Vec<Condition>) -> Vec<Condition> {
    let mut position = 0;
    while position < conditions.len() {
        let condition = conditions.remove(position);
        // That something absent matches nothing is not weighed, so only paths can imply.
        let is_implied = conditions.contains(&condition)
            || (condition.subject == Subject::Path && implies(&conditions, &condition));
        if !is_implied {
            conditions.insert(position, condition);
            position += 1;
        }
    }
    conditions
}

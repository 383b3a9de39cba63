//! Finds the few `when` routes of one prefix that a request can meet, however many there are.

use super::{Conditions, Reading, Subject};
use manyshake_template::{Regex, RegexSet};

/// So many regular expressions are tried in one pass. A much larger set outgrows the cache of its
/// automaton, and gets slow.
const RUN_LEN: usize = 32;
/// Fewer are as quick one by one.
const MIN_RUN_LEN: usize = 4;

/// The positions of routes or rules, in order.
#[derive(Default)]
pub struct ConditionIndex(Vec<Run>);

/// Neighbours whose first regular expressions look at the same thing.
struct Run {
    positions: Vec<usize>,
    /// Those expressions, as written and then, for rules, in any letter case.
    filter: Option<(Subject, Vec<RegexSet>)>,
}

impl ConditionIndex {
    /// Only one that `is_for_rules` can tell which conditions [may hold](Self::possible).
    pub fn new(members: &[(usize, &Conditions)], is_for_rules: bool) -> Self {
        fn first<'a>(member: &(usize, &'a Conditions)) -> Option<(&'a Subject, &'a Regex)> {
            member.1.expressions().next()
        }
        let subject = |member| Some(first(member)?.0);
        let alike = members.chunk_by(|a, b| first(a).map(|it| it.0) == first(b).map(|it| it.0));
        let runs = alike.flat_map(|alike| alike.chunks(RUN_LEN)).map(|run| {
            let set = |case| Regex::any_of(run.iter().flat_map(first).map(|it| it.1), case);
            let cases = [false].into_iter().chain(is_for_rules.then_some(true));
            let subject = subject(&run[0]).filter(|_| run.len() >= MIN_RUN_LEN);
            Run {
                positions: run.iter().map(|&(position, _)| position).collect(),
                filter: subject
                    .and_then(|it| Some((it.clone(), cases.map(set).collect::<Option<_>>()?))),
            }
        });
        Self(runs.collect())
    }

    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.passing(|_, _| true)
    }

    /// At least all those whose conditions hold.
    pub fn candidates(&self, of: Reading<'_>) -> impl Iterator<Item = usize> {
        self.passing(move |subject, test| subject.any(of, test))
    }

    /// At least all those whose conditions may hold, with any of these `index` files.
    pub fn possible(&self, of: Reading<'_>, index: &[String]) -> impl Iterator<Item = usize> {
        self.passing(move |subject, test| subject.any_lenient(of, index, test))
    }

    fn passing(
        &self,
        any_value: impl Fn(&Subject, &dyn Fn(&[u8]) -> bool) -> bool,
    ) -> impl Iterator<Item = usize> {
        let runs = self.0.iter().filter(move |run| {
            run.filter.as_ref().is_none_or(|(subject, sets)| {
                any_value(subject, &|value| sets.iter().any(|set| set.is_match(value)))
            })
        });
        runs.flat_map(|run| run.positions.iter().copied())
    }
}

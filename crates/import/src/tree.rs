//! Finds every way that a request can take through a server, by asking for each in turn.

use crate::condition::{Condition, Test, implies, is_possible};
use crate::locations::{MAX_ROUTES, too_many};
use crate::notes::Problem;
use crate::route::{self, Outcome, Server, Stop};

/// Of tests that all hold for one request.
const MAX_DEPTH: usize = 32;

/// The first fork whose test holds is taken.
#[derive(PartialEq)]
struct Tree {
    forks: Vec<(Test, Tree)>,
    otherwise: Outcome,
}

/// One of a list in which the first match wins.
#[derive(Clone)]
pub struct Entry {
    /// Each held, at the fork with this position, on the way to it.
    pub tests: Vec<(usize, Test)>,
    pub outcome: Outcome,
}

impl Entry {
    pub fn conditions(&self) -> Vec<Condition> {
        (self.tests.iter())
            .flat_map(|(_, test)| test.conditions())
            .cloned()
            .collect()
    }
}

/// The last entry takes every request.
pub fn entries(server: &Server<'_, '_>) -> Result<Vec<Entry>, Problem> {
    let mut explorer = Explorer {
        server,
        answers: Vec::new(),
        known: Vec::new(),
        leaves: 0,
    };
    let mut entries = Vec::new();
    flatten(explorer.explore(0)?, &mut Vec::new(), &mut entries);
    Ok(entries)
}

struct Explorer<'s, 'c, 'a> {
    server: &'s Server<'c, 'a>,
    /// To the tests that a request meets, in their order.
    answers: Vec<bool>,
    /// The conditions of those that held.
    known: Vec<Condition>,
    leaves: usize,
}

impl Explorer<'_, '_, '_> {
    fn explore(&mut self, depth: usize) -> Result<Tree, Problem> {
        self.leaves += 1;
        if self.leaves > MAX_ROUTES || depth > MAX_DEPTH {
            return Err(too_many(self.server.scope.own()));
        }
        let mut forks = Vec::new();
        let otherwise = loop {
            let test = match route::follow(self.server, &mut self.answers) {
                Ok(outcome) => break outcome,
                Err(Stop::Closed(problem)) => break self.server.close(problem),
                Err(Stop::Fork(test)) => test,
            };
            let (answers, known) = (self.answers.len(), self.known.len());
            self.answers.push(true);
            self.known.extend_from_slice(test.conditions());
            forks.push((test, self.explore(depth + 1)?));
            self.answers.truncate(answers);
            self.known.truncate(known);
            self.answers.push(false);
        };
        Ok(self.prune(forks, otherwise))
    }

    /// Drops the forks that make no difference, and closes what an opaque one decides.
    fn prune(&self, forks: Vec<(Test, Tree)>, mut otherwise: Outcome) -> Tree {
        // From the last to the first.
        let mut kept: Vec<(Test, Tree)> = Vec::new();
        for (test, tree) in forks.into_iter().rev() {
            let is_the_rest =
                tree.otherwise == otherwise && tree.forks.iter().eq(kept.iter().rev());
            if is_the_rest || self.is_served_alike(&test, &tree, &kept, &otherwise) {
                continue;
            } else if let Test::Opaque(problem) = test {
                kept.clear();
                otherwise = self.server.close(problem);
            } else {
                kept.push((test, tree));
            }
        }
        kept.reverse();
        Tree {
            forks: kept,
            otherwise,
        }
    }

    /// Whether the requests that pass `test` would fare the same at the `later` forks.
    fn is_served_alike(
        &self,
        test: &Test,
        tree: &Tree,
        later: &[(Test, Tree)],
        otherwise: &Outcome,
    ) -> bool {
        let known = [&self.known, test.conditions()].concat();
        for (other, subtree) in later.iter().rev() {
            if !is_possible(&known, other.conditions()) {
                continue;
            } else if subtree != tree {
                return false;
            } else if other.conditions().iter().all(|it| implies(&known, it)) {
                return true;
            }
        }
        tree.forks.is_empty() && tree.otherwise == *otherwise
    }
}

fn flatten(tree: Tree, tests: &mut Vec<(usize, Test)>, entries: &mut Vec<Entry>) {
    for (position, (test, subtree)) in tree.forks.into_iter().enumerate() {
        tests.push((position, test));
        flatten(subtree, tests, entries);
        tests.pop();
    }
    let (tests, outcome) = (tests.clone(), tree.otherwise);
    entries.push(Entry { tests, outcome });
}

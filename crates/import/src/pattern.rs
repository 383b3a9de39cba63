//! Regular expressions as our routes read them, and whether some text can match several at once.

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_syntax::hir::{Hir, HirKind, Look};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// A search for a text gives up beyond this many states, and says that there may be one.
const MAX_STATES: usize = 5000;

/// Makes each pattern once.
#[derive(Default)]
pub struct Patterns(RefCell<HashMap<String, Rc<Pattern>>>);

impl Patterns {
    pub fn get(&self, source: &str) -> Result<Rc<Pattern>, String> {
        if let Some(known) = self.0.borrow().get(source) {
            return Ok(known.clone());
        }
        let hir = syntax::parse_with(source, &dialect()).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })?;
        let pattern = Rc::new(Pattern::new(source, hir));
        self.0.borrow_mut().insert(source.into(), pattern.clone());
        Ok(pattern)
    }

    /// `^`, `text` as it is, and `end`, which must be valid.
    pub fn starting(&self, text: &str, end: &str) -> Rc<Pattern> {
        let pattern = self.get(&format!("^{}{end}", escape(text)));
        pattern.expect("escaped text is a valid expression")
    }
}

/// What may follow a prefix that is matched in whole segments.
pub const SEGMENT_END: &str = "(?:/(.*))?$";

pub struct Pattern {
    pub source: String,
    /// Every text that matches starts with it.
    pub prefix: String,
    hir: Hir,
    regex: OnceCell<Option<Regex>>,
    automaton: OnceCell<Option<(DFA, RefCell<Cache>)>>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Pattern {
    fn new(source: &str, hir: Hir) -> Self {
        let mut prefix = String::new();
        if let HirKind::Concat(parts) = hir.kind()
            && let [HirKind::Look(Look::Start), HirKind::Literal(text)] =
                [parts[0].kind(), parts[1].kind()]
        {
            prefix = String::from_utf8(text.0.to_vec()).unwrap_or_default();
        }
        let (source, regex, automaton) = (source.into(), OnceCell::new(), OnceCell::new());
        Self {
            source,
            prefix,
            hir,
            regex,
            automaton,
        }
    }

    /// Its source after `^` and the prefix.
    pub fn rest(&self) -> Option<&str> {
        self.source
            .strip_prefix('^')?
            .strip_prefix(&escape(&self.prefix))
    }

    /// Whether it is its prefix, and then one group of all the rest.
    pub fn is_tail(&self) -> bool {
        matches!(self.rest(), Some("(.*)" | "(.*)$"))
    }

    /// Whether it matches every text that starts with its prefix.
    pub fn is_prefix(&self) -> bool {
        self.rest() == Some("") || self.is_tail()
    }

    /// The `path` of a route that takes the same requests.
    pub fn route_path(&self) -> Option<&str> {
        let is_same = match self.prefix.ends_with('/') {
            true => self.is_prefix(),
            false => self.rest() == Some(SEGMENT_END),
        };
        is_same.then_some(&self.prefix)
    }

    /// The text of each group, from 0, if it matches.
    pub fn captures(&self, text: &str) -> Option<Vec<String>> {
        if !text.starts_with(&self.prefix) {
            return None;
        }
        let config = Regex::config().utf8_empty(false).auto_prefilter(false);
        let build = || {
            Regex::builder()
                .configure(config)
                .build_from_hir(&self.hir)
                .ok()
        };
        let regex = self.regex.get_or_init(build).as_ref()?;
        let mut captures = regex.create_captures();
        regex.captures(text, &mut captures);
        let texts = captures
            .iter()
            .map(|span| span.and_then(|it| text.get(it.range())));
        (captures.is_match()).then(|| texts.map(|it| it.unwrap_or_default().into()).collect())
    }

    /// From group 1, each one's name and an expression for what it may hold.
    pub fn groups(&self) -> Vec<(Option<&str>, String)> {
        let mut groups = vec![(None, String::new()); self.hir.properties().explicit_captures_len()];
        let mut pending = vec![&self.hir];
        while let Some(hir) = pending.pop() {
            if let HirKind::Capture(group) = hir.kind()
                && let Some(slot) = groups.get_mut(group.index as usize - 1)
            {
                let inside = group.sub.properties();
                *slot = match inside.look_set().is_empty() && inside.explicit_captures_len() == 0 {
                    true => (group.name.as_deref(), format!("(?:{})?", group.sub)),
                    false => (group.name.as_deref(), ".*".into()),
                };
            }
            pending.extend(hir.kind().subs());
        }
        groups
    }

    fn automaton(&self) -> Option<&(DFA, RefCell<Cache>)> {
        let build = || {
            let config = thompson::Config::new()
                .utf8(false)
                .nfa_size_limit(Some(1 << 20));
            let nfa = (thompson::Compiler::new().configure(config))
                .build_from_hir(&self.hir)
                .ok()?;
            // A cache that was cleared would give our states other meanings.
            let config = DFA::config().minimum_cache_clear_count(Some(0));
            let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
            let cache = dfa.create_cache().into();
            Some((dfa, cache))
        };
        self.automaton.get_or_init(build).as_ref()
    }
}

/// That `start` and then some text match `pattern`, or do not.
pub struct Demand<'a> {
    pub pattern: &'a Pattern,
    pub start: &'a str,
    pub matches: bool,
}

/// False only if no text meets all `demands`.
pub fn is_satisfiable(demands: &[Demand<'_>]) -> bool {
    search(demands).unwrap_or(true)
}

/// Where each automaton is, or its verdict once more text cannot change that.
type States = Vec<Result<LazyStateID, bool>>;

/// Walks the product of the automata.
fn search(demands: &[Demand<'_>]) -> Option<bool> {
    let automata: Vec<_> = (demands.iter())
        .map(|it| it.pattern.automaton())
        .collect::<Option<_>>()?;
    let step = |(dfa, cache): &(DFA, RefCell<Cache>), state, byte: Option<u8>| {
        let (Ok(state), cache) = (state, &mut cache.borrow_mut()) else {
            return Some(state);
        };
        let next = match byte {
            Some(byte) => dfa.next_state(cache, state, byte).ok()?,
            None => dfa.next_eoi_state(cache, state).ok()?,
        };
        let is_decided = next.is_match() || next.is_dead() || byte.is_none();
        Some(if is_decided {
            Err(next.is_match())
        } else {
            Ok(next)
        })
    };
    let mut first = States::new();
    for (automaton, demand) in automata.iter().zip(demands) {
        let state = automaton
            .0
            .start_state(&mut automaton.1.borrow_mut(), &start::Config::new());
        let mut start = demand.start.bytes();
        first.push(start.try_fold(Ok(state.ok()?), |state, byte| {
            step(automaton, state, Some(byte))
        })?);
    }
    let mut kinds = HashSet::new();
    let classes = |byte| {
        automata
            .iter()
            .map(|it| it.0.byte_classes().get(byte))
            .collect::<Vec<_>>()
    };
    let alphabet: Vec<_> = (1..=255)
        .filter(|&byte| kinds.insert(classes(byte)))
        .map(Some)
        .collect();
    let (mut seen, mut pending) = (HashSet::new(), vec![first]);
    while let Some(states) = pending.pop() {
        'bytes: for &byte in [None].iter().chain(&alphabet) {
            let mut next = States::new();
            for ((automaton, &state), demand) in automata.iter().zip(&states).zip(demands) {
                match step(automaton, state, byte)? {
                    Err(verdict) if verdict != demand.matches => continue 'bytes,
                    state => next.push(state),
                }
            }
            if next.iter().all(Result::is_err) {
                return Some(true);
            } else if seen.len() == MAX_STATES {
                return None;
            } else if seen.insert(next.clone()) {
                pending.push(next);
            }
        }
    }
    Some(false)
}

/// Unlike the library's, it leaves hyphens alone.
pub fn escape(text: &str) -> String {
    let backslash = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
    text.chars()
        .flat_map(|c| backslash(c).into_iter().chain([c]))
        .collect()
}

fn dialect() -> syntax::Config {
    syntax::Config::new()
        .unicode(false)
        .utf8(false)
        .dot_matches_new_line(true)
}

//! The blocks around a directive, and what is inherited from them.

use crate::directives::{self, Obstacles};
use crate::notes::{Notes, Problem};
use crate::pattern::Patterns;
use crate::syntax::Directive;
use std::path::PathBuf;

/// What every part of the translation shares.
pub struct Context<'a> {
    pub main: &'a Directive,
    pub notes: &'a Notes,
    pub patterns: Patterns,
    prefix: PathBuf,
    obstacles: Obstacles,
}

impl<'a> Context<'a> {
    pub fn new(main: &'a Directive, prefix: PathBuf, notes: &'a Notes) -> Self {
        let mut obstacles = Obstacles::new();
        directives::audit(main, notes, &mut obstacles);
        Self {
            main,
            notes,
            patterns: Patterns::default(),
            prefix,
            obstacles,
        }
    }

    /// Fails if one of these blocks has a directive that is not understood.
    pub fn check(&self, blocks: &[&Directive]) -> Result<(), Problem> {
        let mut found =
            (blocks.iter()).filter_map(|&it| self.obstacles.get(&std::ptr::from_ref(it)));
        found.next().map_or(Ok(()), |problem| Err(problem.clone()))
    }

    /// A file's whole path, so that the result can be saved anywhere.
    pub fn path(&self, name: &str) -> String {
        self.prefix.join(name).to_string_lossy().into()
    }

    /// The file that `directive` names.
    pub fn file(&self, directive: &Directive) -> Result<String, Problem> {
        let name = directive.arg(0);
        let is_special = ["data:", "engine:", "store:"]
            .iter()
            .any(|it| name.starts_with(it));
        if name.is_empty() || name.contains('$') || is_special {
            let text = format!(
                "`{}` needs the name of a file, with no variable",
                directive.name
            );
            return Err(directive.problem(text));
        }
        Ok(self.path(name))
    }
}

/// The outermost block first. Never empty.
#[derive(Clone)]
pub struct Scope<'a>(pub Vec<&'a Directive>);

impl<'a> Scope<'a> {
    pub fn with(&self, inner: &'a Directive) -> Self {
        Self([&self.0[..], &[inner]].concat())
    }

    pub fn own(&self) -> &'a Directive {
        self.0[self.0.len() - 1]
    }

    /// The innermost block that is no `if` or `limit_except`.
    pub fn location(&self) -> &'a Directive {
        let is_variant = matches!(self.own().name.as_str(), "if" | "limit_except");
        self.0[self.0.len() - 1 - usize::from(is_variant)]
    }

    pub fn get(&self, name: &str) -> Option<&'a Directive> {
        self.0.iter().rev().find_map(|block| block.all(name).last())
    }

    /// Those of the innermost block that has any: nginx never merges such lists.
    pub fn list(&self, names: &[&str]) -> Vec<&'a Directive> {
        let has_any = |block: &&&Directive| names.iter().any(|it| block.all(it).next().is_some());
        let block = self.0.iter().rev().find(has_any);
        let children = block.into_iter().flat_map(|block| block.children());
        children
            .filter(|it| names.contains(&it.name.as_str()))
            .collect()
    }

    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.get(name).map(|directive| directive.arg(0))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name)
            .is_some_and(|it| it.eq_ignore_ascii_case("on"))
    }

    /// The directive, unless it is absent or says `off`.
    pub fn unless_off(&self, name: &str) -> Option<&'a Directive> {
        self.get(name).filter(|directive| directive.arg(0) != "off")
    }

    pub fn is_off(&self, name: &str) -> bool {
        self.value(name)
            .is_some_and(|it| it.eq_ignore_ascii_case("off"))
    }
}

/// Of a size such as `10m`.
pub fn bytes(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" => 0,
        "k" => 10,
        "m" => 20,
        "g" => 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// Of a time such as `90`, `500ms` or `1h 30m`.
pub fn milliseconds(text: &str) -> Option<u64> {
    const DAY: u64 = 86_400_000;
    let (mut rest, mut total) = (text, 0_u64);
    loop {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number: u64 = rest[..rest.len() - after.len()].parse().ok()?;
        rest = after.trim_start_matches(|c: char| !c.is_ascii_digit());
        let unit = match after[..after.len() - rest.len()].trim() {
            "ms" => 1,
            "" | "s" => 1000,
            "m" => 60_000,
            "h" => 3_600_000,
            "d" => DAY,
            "w" => 7 * DAY,
            "M" => 30 * DAY,
            "y" => 365 * DAY,
            _ => return None,
        };
        total = total.checked_add(number.checked_mul(unit)?)?;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

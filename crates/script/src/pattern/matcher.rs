//! Matches Lua's patterns (section 6.4.1 of its manual) by backtracking, and counts its steps.

use mlua::{Error, Result};
use std::ops::Range;

/// Both as in Lua.
const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;

pub enum Capture {
    Open(usize),
    Closed(Range<usize>),
    /// `()`.
    Position(usize),
}

pub struct Matcher<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    /// Is told of all work, and fails to stop it.
    spend: &'a dyn Fn(usize) -> Result<()>,
    depth: usize,
    /// Those of the match that was found.
    pub captures: Vec<Capture>,
}

/// Where a match ends, if there is one.
type Outcome = Result<Option<usize>>;

impl<'a> Matcher<'a> {
    pub fn new(text: &'a [u8], pattern: &'a [u8], spend: &'a dyn Fn(usize) -> Result<()>) -> Self {
        Self {
            text,
            pattern,
            spend,
            depth: 0,
            captures: Vec::new(),
        }
    }

    /// The first match from `start` on that does not end at `last_end`.
    pub fn search(
        &mut self,
        start: usize,
        last_end: Option<usize>,
    ) -> Result<Option<Range<usize>>> {
        let (pattern, last_start) = match self.pattern {
            [b'^', rest @ ..] => (rest, start),
            whole => (whole, self.text.len()),
        };
        for start in start..=last_start {
            self.captures.clear();
            match self.attempt(start, pattern)? {
                Some(end) if Some(end) != last_end => return Ok(Some(start..end)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn attempt(&mut self, at: usize, pattern: &[u8]) -> Outcome {
        if self.depth == MAX_DEPTH {
            return Err(Error::runtime("pattern too complex"));
        }
        self.depth += 1;
        let outcome = self.items(at, pattern);
        self.depth -= 1;
        outcome
    }

    /// Goes through the items that leave no choice, and tries each way at the first that does.
    fn items(&mut self, mut at: usize, mut pattern: &[u8]) -> Outcome {
        loop {
            (self.spend)(1)?;
            let (end, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest),
                [b')', rest @ ..] => return self.close(at, rest),
                [b'%', b'b', left, right, rest @ ..] => (self.balanced(at, *left, *right)?, rest),
                [b'%', b'b', ..] => return Err(malformed("missing arguments to '%b'")),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
                _ => {
                    let (class, rest) = split_class(pattern)?;
                    match (self.has_at(class, at)?, rest) {
                        (false, [b'*' | b'-' | b'?', rest @ ..]) => (Some(at), rest),
                        (false, _) => return Ok(None),
                        (true, [b'*', rest @ ..]) => return self.longest(at, class, rest),
                        (true, [b'+', rest @ ..]) => return self.longest(at + 1, class, rest),
                        (true, [b'-', rest @ ..]) => return self.shortest(at, class, rest),
                        (true, [b'?', rest @ ..]) => match self.attempt(at + 1, rest)? {
                            None => (Some(at), rest),
                            end => return Ok(end),
                        },
                        (true, _) => (Some(at + 1), rest),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, rest);
        }
    }

    fn has_at(&self, class: &[u8], at: usize) -> Result<bool> {
        (self.spend)(class.len())?;
        Ok(self.text.get(at).is_some_and(|&byte| has(class, byte)))
    }

    fn longest(&mut self, start: usize, class: &[u8], rest: &[u8]) -> Outcome {
        let mut last = start;
        while self.has_at(class, last)? {
            last += 1;
        }
        let mut ways = (start..=last).rev();
        (ways.find_map(|at| self.attempt(at, rest).transpose())).transpose()
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> Outcome {
        loop {
            match self.attempt(at, rest)? {
                None if self.has_at(class, at)? => at += 1,
                end => return Ok(end),
            }
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8]) -> Outcome {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Error::runtime("too many captures"));
        }
        self.captures.push(capture);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> Outcome {
        let innermost = (self.captures.iter().enumerate().rev()).find_map(|it| match it {
            (position, &Capture::Open(start)) => Some((position, start)),
            _ => None,
        });
        let (position, start) = innermost.ok_or_else(|| malformed("unmatched ')'"))?;
        self.captures[position] = Capture::Closed(start..at);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures[position] = Capture::Open(start);
        }
        Ok(end)
    }

    /// `%bxy`.
    fn balanced(&self, start: usize, left: u8, right: u8) -> Outcome {
        if self.text.get(start) != Some(&left) {
            return Ok(None);
        }
        let mut open = 1_usize;
        for (at, &byte) in self.text.iter().enumerate().skip(start + 1) {
            (self.spend)(1)?;
            match byte == right {
                true => open -= 1,
                false => open += usize::from(byte == left),
            }
            if open == 0 {
                return Ok(Some(at + 1));
            }
        }
        Ok(None)
    }

    /// `%f[set]`, for which the text has a NUL at each end.
    fn frontier<'p>(&self, at: usize, pattern: &'p [u8]) -> Result<(Option<usize>, &'p [u8])> {
        if !pattern.starts_with(b"[") {
            return Err(malformed("missing '[' after '%f'"));
        }
        let (set, rest) = split_class(pattern)?;
        (self.spend)(set.len())?;
        let is_in = |at: usize| has(set, self.text.get(at).copied().unwrap_or(0));
        Ok((
            (!is_in(at.wrapping_sub(1)) && is_in(at)).then_some(at),
            rest,
        ))
    }

    /// `%1` to `%9`.
    fn repeated(&self, at: usize, digit: u8) -> Outcome {
        let earlier = match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(Capture::Closed(range)) => &self.text[range.clone()],
            Some(Capture::Position(_)) => return Ok(None),
            _ => return Err(malformed("invalid capture index")),
        };
        (self.spend)(earlier.len())?;
        Ok((self.text[at..].starts_with(earlier)).then_some(at + earlier.len()))
    }
}

/// Takes what stands for one byte off the front of `pattern`, which is not empty.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let len = match pattern {
        [b'%'] => return Err(malformed("ends with '%'")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // A set's first member may be a `]`.
            let mut at = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                let byte = pattern.get(at).ok_or_else(|| malformed("missing ']'"))?;
                at += 1 + usize::from(*byte == b'%');
                if pattern.get(at) == Some(&b']') {
                    break at + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

fn has(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => is_of_kind(*name, byte),
        [b'[', b'^', members @ ..] => !is_member(members, byte),
        [b'[', members @ ..] => is_member(members, byte),
        _ => class == [byte],
    }
}

/// `members` end with their `]`.
fn is_member(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_in, len) = match *members {
            [] | [_] => return false,
            [b'%', name, ..] => (is_of_kind(name, byte), 2),
            [low, b'-', high, _, ..] => ((low..=high).contains(&byte), 3),
            [member, ..] => (member == byte, 1),
        };
        if is_in {
            return true;
        }
        members = &members[len..];
    }
}

/// `%a` and the like, in the C locale. A capital is the opposite.
fn is_of_kind(name: u8, byte: u8) -> bool {
    let is_of_kind = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b'\t'..=b'\r' | b' '),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_of_kind != name.is_ascii_uppercase()
}

fn malformed(how: &str) -> Error {
    Error::runtime(format!("malformed pattern ({how})"))
}

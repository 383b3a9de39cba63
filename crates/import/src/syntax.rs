//! Splits a file into statements exactly as nginx's `ngx_conf_read_token` does.
//!
//! Parsers that are made for linters differ from it: they take `;#allow all;` for a directive, and
//! end a word at `}`. Here that would change who gets in.

use crate::notes::{Origin, Problem};
use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

pub struct Directive {
    pub name: String,
    pub args: Vec<String>,
    pub block: Option<Block>,
    pub origin: Origin,
}

impl Directive {
    /// Empty if it has too few.
    pub fn arg(&self, number: usize) -> &str {
        self.args.get(number).map_or("", String::as_str)
    }

    /// The value of its argument `name=value`.
    pub fn option(&self, name: &str) -> Option<&str> {
        (self.args.iter()).find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }

    pub fn children(&self) -> &[Directive] {
        self.block.as_ref().map_or(&[], |block| &block.directives)
    }

    /// Those of its children that have this name.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Directive> + use<'a> {
        let positions = self.block.as_ref().and_then(|it| it.by_name.get(name));
        let positions = positions.into_iter().flatten();
        positions.map(|&position| &self.children()[position])
    }

    pub fn problem(&self, text: impl Into<String>) -> Problem {
        self.origin.problem(text)
    }

    pub fn invalid(&self) -> Problem {
        self.problem(format!("the value of `{}` is not understood", self.name))
    }
}

#[derive(Default)]
pub struct Block {
    directives: Vec<Directive>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Block {
    pub fn push(&mut self, directive: Directive) {
        let positions = self.by_name.entry(directive.name.clone()).or_default();
        positions.push(self.directives.len());
        self.directives.push(directive);
    }
}

pub enum Statement {
    /// It has an empty `block` if it ended with a brace.
    Directive(Directive),
    BlockEnd,
    FileEnd,
}

pub struct Tokenizer<'a> {
    rest: Peekable<Chars<'a>>,
    pub origin: Origin,
}

impl<'a> Tokenizer<'a> {
    pub fn new(file: &str, text: &'a str) -> Self {
        let (rest, file) = (text.chars().peekable(), file.into());
        let origin = Origin { file, line: 1 };
        Self { rest, origin }
    }

    pub fn statement(&mut self) -> Result<Statement, Problem> {
        let (mut words, mut origin) = (Vec::new(), self.origin.clone());
        loop {
            let Some(&next) = self.rest.peek() else {
                return match words.is_empty() {
                    true => Ok(Statement::FileEnd),
                    false => Err(origin.problem("the file ends before this directive's `;`")),
                };
            };
            if !is_space(next) && !"#;{}".contains(next) {
                if words.is_empty() {
                    origin.line = self.origin.line;
                }
                words.push(self.word()?);
                continue;
            }
            self.advance();
            match next {
                '#' => self.skip_line(),
                '}' if words.is_empty() => return Ok(Statement::BlockEnd),
                '}' => return Err(origin.problem("this directive has no `;` before the `}`")),
                ';' | '{' if words.is_empty() => {
                    return Err(self.origin.problem(format!("unexpected `{next}`")));
                }
                ';' | '{' => {
                    let name: String = words.remove(0);
                    let is_lua = next == '{' && name.ends_with("_by_lua_block");
                    if is_lua {
                        self.skip_lua();
                    }
                    return Ok(Statement::Directive(Directive {
                        name,
                        args: words,
                        block: (next == '{' && !is_lua).then(Block::default),
                        origin,
                    }));
                }
                _ => {}
            }
        }
    }

    fn word(&mut self) -> Result<String, Problem> {
        let start = self.origin.clone();
        let quote = self.rest.next_if(|c| matches!(c, '"' | '\''));
        let (mut word, mut is_variable) = (String::new(), false);
        while let Some(&next) = self.rest.peek() {
            let is_brace_of_variable = next == '{' && is_variable;
            let is_end = is_space(next) || next == ';' || (next == '{' && !is_variable);
            if quote.is_none() && is_end {
                break;
            }
            self.advance();
            is_variable = next == '$' || is_brace_of_variable;
            if Some(next) == quote {
                let may_follow = |&c: &char| is_space(c) || ";{)".contains(c);
                if !self.rest.peek().is_none_or(may_follow) {
                    return Err(self
                        .origin
                        .problem("a closing quote needs a space after it"));
                }
                return checked(word, &start);
            } else if next != '\\' {
                word.push(next);
                continue;
            }
            match self.advance() {
                Some(c @ ('"' | '\'' | '\\')) => word.push(c),
                Some('t') => word.push('\t'),
                Some('r') => word.push('\r'),
                Some('n') => word.push('\n'),
                other => word.extend(['\\'].into_iter().chain(other)),
            }
        }
        match quote {
            Some(_) => Err(start.problem("this quote is never closed")),
            None => checked(word, &start),
        }
    }

    /// Its directive is unknown, so the code only has to be passed over.
    fn skip_lua(&mut self) {
        let mut depth = 1_usize;
        while depth > 0
            && let Some(next) = self.advance()
        {
            match next {
                '{' => depth += 1,
                '}' => depth -= 1,
                '-' if self.rest.peek() == Some(&'-') => self.skip_line(),
                '"' | '\'' => {
                    while let Some(c) = self.advance().filter(|&c| c != next && c != '\n') {
                        if c == '\\' {
                            self.advance();
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn skip_line(&mut self) {
        while self.advance().is_some_and(|c| c != '\n') {}
    }

    fn advance(&mut self) -> Option<char> {
        let next = self.rest.next();
        self.origin.line += usize::from(next == Some('\n'));
        next
    }
}

/// Comments may be in any encoding, but a value has to go into TOML.
fn checked(word: String, origin: &Origin) -> Result<String, Problem> {
    match word.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        true => Err(origin.problem("this is not UTF-8 text; save the file as UTF-8")),
        false => Ok(word),
    }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

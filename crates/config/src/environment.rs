//! `${NAME}` in the strings of the configuration file.
//!
//! The file is parsed first, so nothing in a variable can be taken for TOML. Nor can it be taken for
//! a request's variable, whose name has a dot and which is left for the settings in [`TEMPLATES`].

use manyshake_template::{LITERAL_DOLLAR, nginx_equivalent};
use std::collections::{BTreeMap, HashSet};
use std::env::{self, VarError};
use std::ops::Range;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};
use zeroize::Zeroizing;

const SYNTAX: &str =
    "write a variable as ${NAME}, ${NAME:-default} or ${NAME[@]}, and a plain ${ as $${";

const NO_TEMPLATE: &str = "this setting takes no variable of a request, as headers, `redirect` and \
    `rewrite` do; write one of the environment as ${NAME}, and a plain ${ as $${";

/// The settings of a site or a route whose strings are templates, with all that is beneath them.
const TEMPLATES: [&str; 14] = [
    "request_headers.set",
    "request_headers.add",
    "response_headers.set",
    "response_headers.add",
    "response_headers.on_success.set",
    "response_headers.on_success.add",
    "redirect",
    "reply",
    "rewrite",
    "try_files",
    "fallback",
    "fastcgi.params",
    "forward_auth.headers",
    "forward_auth.sign_in",
];

/// Where in the file, and what is wrong.
type Fault = (Range<usize>, String);

/// The variables that a file uses.
#[derive(Default)]
pub struct Environment {
    /// Any of them may be a secret.
    values: BTreeMap<String, Zeroizing<String>>,
    uses: Vec<Use>,
    /// The settings that have turned out to take a number or a boolean, and no string.
    unquoted: HashSet<String>,
    literals: Literals,
}

/// The numbers and booleans that strings have expanded to. toml makes a number only out of text
/// that it can borrow, so each try borrows those of the try before.
pub type Literals = HashSet<String>;

struct Use {
    span: Range<usize>,
    setting: String,
    variable: String,
}

impl Environment {
    pub fn begin_try(&mut self) -> Literals {
        self.uses.clear();
        std::mem::take(&mut self.literals)
    }

    /// `within` is the dotted name of `table`.
    pub fn expand<'i>(
        &mut self,
        within: &str,
        table: &mut DeTable<'i>,
        literals: &'i Literals,
    ) -> Result<(), Fault> {
        table.iter_mut().try_for_each(|(name, value)| {
            self.expand_value(&format!("{within}.{}", name.get_ref()), value, literals)
        })
    }

    /// Whether `error` shows that a setting takes no string, so that another try may succeed.
    pub fn learn_type(&mut self, error: &toml::de::Error) -> bool {
        let mut uses = self.uses.iter();
        error.message().starts_with("invalid type: string")
            && uses
                .find(|used| Some(&used.span) == error.span().as_ref())
                .is_some_and(|used| self.unquoted.insert(used.setting.clone()))
    }

    /// `message` about the value at `span`, with the variables in that named and not shown.
    pub fn blame(&self, span: &Range<usize>, mut message: String) -> String {
        let uses = self.uses.iter();
        let within = uses.filter(|used| span.start <= used.span.start && used.span.end <= span.end);
        let mut names: Vec<_> = within.map(|used| used.variable.as_str()).collect();
        names.dedup();
        for name in &names {
            message = self.hide(name, 1, message);
        }
        match names.is_empty() {
            true => message,
            false => format!("{message} (the value comes from ${})", names.join(" and $")),
        }
    }

    /// For a message that may be about anything. To hide a `1` there would only garble it.
    pub fn conceal(&self, message: String) -> String {
        let mut names: Vec<_> = self.values.keys().collect();
        names.sort_by_key(|name| std::cmp::Reverse(self.values[*name].len()));
        (names.iter()).fold(message, |message, name| self.hide(name, 4, message))
    }

    /// Replaces a variable's value, and each of its members, if it has at least `shortest` bytes.
    fn hide(&self, name: &str, shortest: usize, message: String) -> String {
        let Some(value) = self.values.get(name) else {
            return message;
        };
        let escaped = Zeroizing::new(format!("{:?}", value.as_str()));
        let whole = [value.trim(), &escaped[1..escaped.len() - 1]].into_iter();
        let forms = whole.chain(members(value));
        forms
            .filter(|form| form.len() >= shortest)
            .fold(message, |message, form| {
                replace_word(&message, form, &format!("${{{name}}}"))
            })
    }

    fn expand_value<'i>(
        &mut self,
        setting: &str,
        value: &mut Spanned<DeValue<'i>>,
        literals: &'i Literals,
    ) -> Result<(), Fault> {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => self.expand(setting, table, literals)?,
            DeValue::Array(items) => {
                for mut item in std::mem::replace(items, DeArray::new()) {
                    let was_string = item.get_ref().is_str();
                    self.expand_value(setting, &mut item, literals)?;
                    match item.get_mut() {
                        DeValue::Array(list) if was_string => {
                            let list = list.iter().cloned();
                            list.for_each(|member| items.push(member));
                        }
                        _ => items.push(item),
                    }
                }
            }
            DeValue::String(text) if text.contains("${") => {
                let expanded = self.expand_string(setting, &span, text);
                let (text, is_list) = expanded.map_err(|message| (span.clone(), message))?;
                let mut typed =
                    |text| Spanned::new(span.clone(), self.typed(setting, text, literals));
                *value = match is_list {
                    true => Spanned::new(
                        span.clone(),
                        DeValue::Array(members(&text).map(typed).collect()),
                    ),
                    false => typed(&text),
                };
            }
            _ => {}
        }
        Ok(())
    }

    /// The second result is whether it stands for a list.
    fn expand_string(
        &mut self,
        setting: &str,
        span: &Range<usize>,
        text: &str,
    ) -> Result<(String, bool), String> {
        let (mut expanded, mut rest, mut is_list) = (String::new(), text, false);
        let is_template = is_template(setting);
        let dollar = if is_template { LITERAL_DOLLAR } else { "$" };
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, dollar, "{"]);
                rest = after;
                continue;
            }
            expanded += before;
            let inside;
            (inside, rest) = after.split_once('}').ok_or(SYNTAX)?;
            let is_of_request = (inside.split(":-").next()).is_some_and(|name| name.contains('.'));
            if inside == "$" {
                expanded += dollar;
                continue;
            } else if is_of_request && is_template {
                expanded.extend(["${", inside, "}"]);
                continue;
            } else if is_of_request {
                return Err(NO_TEMPLATE.into());
            }
            let reference = Reference::parse(inside).ok_or(SYNTAX)?;
            is_list = reference.is_list;
            if is_list && inside.len() + "${}".len() != text.len() {
                return Err("${NAME[@]} stands for a list, so it must be a whole string".into());
            }
            let value = self.look_up(&reference).map_err(|why| {
                match nginx_equivalent(reference.name).filter(|_| is_template) {
                    Some(ours) => format!("{why}; for nginx's variable, write {ours}"),
                    None => why,
                }
            })?;
            expanded += &Zeroizing::new(value.replace('$', dollar));
            self.uses.push(Use {
                span: span.clone(),
                setting: setting.into(),
                variable: reference.name.into(),
            });
        }
        Ok((expanded + rest, is_list))
    }

    fn typed<'i>(&mut self, setting: &str, text: &str, literals: &'i Literals) -> DeValue<'i> {
        if is_number_or_boolean(text) {
            self.literals.insert(text.into());
        }
        let literal = literals
            .get(text)
            .filter(|_| self.unquoted.contains(setting));
        match literal.map(|literal| DeValue::parse(literal)) {
            Some(Ok(value)) => value.into_inner(),
            _ => DeValue::String(text.to_owned().into()),
        }
    }

    /// As in a shell, an empty variable gets the default too.
    fn look_up<'a>(&'a mut self, reference: &Reference<'a>) -> Result<&'a str, String> {
        let (name, list) = (reference.name, if reference.is_list { "[@]" } else { "" });
        match (env::var(name), reference.default) {
            (Err(VarError::NotUnicode(_)), _) => {
                Err(format!("the environment variable {name} is not UTF-8"))
            }
            (Ok(value), default) if !value.is_empty() || default.is_none() => {
                Ok(self.values.entry(name.into()).or_insert(value.into()))
            }
            (_, default) => default.ok_or(format!(
                "the environment variable {name} is not set; set it, or write ${{{name}{list}:-default}}"
            )),
        }
    }
}

/// What stands between `${` and `}`.
struct Reference<'a> {
    name: &'a str,
    is_list: bool,
    default: Option<&'a str>,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (head, default) = match text.split_once(":-") {
            Some((head, default)) => (head, Some(default)),
            None => (text, None),
        };
        let name = head.strip_suffix("[@]").unwrap_or(head);
        let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !default.is_some_and(|default| default.contains("${"));
        is_valid.then_some(Self {
            name,
            is_list: name != head,
            default,
        })
    }
}

fn is_template(setting: &str) -> bool {
    let own = (setting.strip_prefix(".site.route.")).or(setting.strip_prefix(".site."));
    let mut rests = TEMPLATES.iter().filter_map(|name| own?.strip_prefix(name));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|member| !member.is_empty())
}

fn is_number_or_boolean(text: &str) -> bool {
    text.parse::<i64>().is_ok() || text.parse::<bool>().is_ok()
}

/// Replaces `word`, in any letter case, where it is not a part of a longer one.
fn replace_word(text: &str, word: &str, with: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in (text.to_ascii_lowercase()).match_indices(&word.to_ascii_lowercase()) {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let joins_before =
            before.ends_with(char::is_alphanumeric) && word.starts_with(char::is_alphanumeric);
        let joins_after =
            after.starts_with(char::is_alphanumeric) && word.ends_with(char::is_alphanumeric);
        // A long one is no accident.
        if word.len() >= 8 || !(joins_before || joins_after) {
            replaced += &before[done..];
            replaced += with;
            done = at + word.len();
        }
    }
    replaced + &text[done..]
}

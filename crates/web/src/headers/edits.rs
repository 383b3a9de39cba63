//! The `remove`, `set` and `add` of header rules.

use super::spelling;
use anyhow::{Result, bail};
use manyshake_http::Fields;
use manyshake_template::{Place, Template, UrlTemplate, Values};

/// Those for one direction, in order.
pub struct HeaderEdits {
    /// Each with whether it leaves errors alone.
    edits: Vec<(HeaderEdit, bool)>,
    /// Whether the edits that are added from now on do.
    pub is_for_success: bool,
    has_variables: bool,
    /// Whether a name starts with a rule's, for whoever gets the message.
    starts_with: fn(&[u8], &str) -> bool,
}

enum HeaderEdit {
    Remove(String),
    /// Every field whose name starts so.
    RemovePrefix(String),
    Add(String, Template),
    /// A `Location` with variables, whose host they must not change.
    AddUrl(String, Box<UrlTemplate>),
}

impl HeaderEdits {
    /// None yet. They will go by every spelling of a name.
    pub fn for_requests() -> Self {
        Self {
            starts_with: spelling::starts_as,
            ..Self::for_responses()
        }
    }

    pub(super) fn for_responses() -> Self {
        Self {
            edits: Vec::new(),
            is_for_success: false,
            has_variables: false,
            starts_with: |name, start| {
                (name.get(..start.len()))
                    .is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
            },
        }
    }

    /// A `*` at the end of `name` stands for any ending.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        let edit = match name.strip_suffix('*') {
            Some(start) if !start.contains('*') => HeaderEdit::RemovePrefix(start.into()),
            _ => HeaderEdit::Remove(checked(name)?),
        };
        self.edits.push((edit, self.is_for_success));
        Ok(())
    }

    /// Adds a field for each value, unless its variables leave it empty.
    pub fn add<'a>(
        &mut self,
        name: &str,
        values: impl Iterator<Item = &'a Template>,
    ) -> Result<()> {
        let name = checked(name)?;
        for value in values {
            let has_variables = value.as_literal().is_none();
            let is_url = has_variables && name.eq_ignore_ascii_case("location");
            let edit = match is_url.then(|| UrlTemplate::new(value)) {
                Some(Ok(url)) => HeaderEdit::AddUrl(name.clone(), url.into()),
                _ => HeaderEdit::Add(name.clone(), value.clone()),
            };
            self.edits.push((edit, self.is_for_success));
            self.has_variables |= has_variables;
        }
        Ok(())
    }

    pub(crate) fn has_variables(&self) -> bool {
        self.has_variables
    }

    /// What the last rule to add `name` gives it.
    pub(crate) fn last_value(&self, name: &str) -> Option<&Template> {
        self.edits.iter().rev().find_map(|(edit, _)| match edit {
            HeaderEdit::Add(own, value) if own.eq_ignore_ascii_case(name) => Some(value),
            _ => None,
        })
    }

    /// A line for each value that has variables, for [`Self::apply`].
    pub(crate) fn render(&self, values: &impl Values) -> Vec<u8> {
        let mut lines = Vec::with_capacity(128);
        for (edit, _) in &self.edits {
            match edit {
                HeaderEdit::Add(name, value) if value.as_literal().is_none() => {
                    let place = match name.eq_ignore_ascii_case("set-cookie") {
                        true => Place::Cookie,
                        false => Place::Header,
                    };
                    value.render(values, place, &mut lines);
                }
                HeaderEdit::AddUrl(_, url) => {
                    lines.extend(url.render(values, "", None).unwrap_or_default().bytes());
                }
                _ => continue,
            }
            lines.push(b'\n');
        }
        lines
    }

    /// `rendered` comes from [`Self::render`], and may be empty if there are no variables.
    pub(crate) fn apply(&self, fields: &mut Fields, rendered: &[u8], is_error: bool) {
        let mut lines = rendered.split(|&byte| byte == b'\n');
        for (edit, is_for_success) in &self.edits {
            let is_wanted = !(is_error && *is_for_success);
            let (name, value) = match edit {
                HeaderEdit::Add(name, value) if let Some(text) = value.as_literal() => {
                    (name, Some(text.as_bytes()))
                }
                HeaderEdit::Add(name, _) | HeaderEdit::AddUrl(name, _) => {
                    let line = lines.next().map(<[u8]>::trim_ascii);
                    (name, line.filter(|line| !line.is_empty()))
                }
                _ if is_wanted => {
                    self.apply_removal(edit, fields);
                    continue;
                }
                _ => continue,
            };
            if let Some(value) = value.filter(|_| is_wanted) {
                fields.push(name, value);
            }
        }
    }

    pub(crate) fn apply_removals(&self, fields: &mut Fields) {
        (self.edits.iter()).for_each(|(edit, _)| self.apply_removal(edit, fields));
    }

    fn apply_removal(&self, edit: &HeaderEdit, fields: &mut Fields) {
        let starts_with = self.starts_with;
        match edit {
            HeaderEdit::Remove(whole) => {
                fields.remove_where(|name| name.len() == whole.len() && starts_with(name, whole));
            }
            HeaderEdit::RemovePrefix(start) => fields.remove_where(|name| starts_with(name, start)),
            HeaderEdit::Add(..) | HeaderEdit::AddUrl(..) => {}
        }
    }
}

fn checked(name: &str) -> Result<String> {
    if name.contains('*') {
        bail!(
            "`{name}` is no header's name; a `*` may only end a name in `remove`, as in `X-B3-*`"
        );
    }
    if !Fields::is_end_to_end(name) {
        bail!("no rule can change `{name}` here, since HTTP itself depends on it");
    }
    Ok(name.into())
}

//! The `remove`, `set` and `add` of header rules.

use super::spelling;
use anyhow::{Result, bail};
use manyshake_http::Fields;

/// Those for one direction, in order.
pub struct HeaderEdits {
    edits: Vec<HeaderEdit>,
    /// Whether a name starts with a rule's, for whoever gets the message.
    starts_with: fn(&[u8], &str) -> bool,
}

enum HeaderEdit {
    Remove(String),
    /// Every field whose name starts so.
    RemovePrefix(String),
    Add(String, String),
}

impl HeaderEdits {
    pub(super) fn for_requests() -> Self {
        Self {
            edits: Vec::new(),
            starts_with: spelling::starts_as,
        }
    }

    pub(super) fn for_responses() -> Self {
        Self {
            edits: Vec::new(),
            starts_with: |name, start| {
                (name.get(..start.len()))
                    .is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
            },
        }
    }

    /// A `*` at the end of `name` stands for any ending.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.edits.push(match name.strip_suffix('*') {
            Some(start) if !start.contains('*') => HeaderEdit::RemovePrefix(start.into()),
            _ => HeaderEdit::Remove(checked(name)?),
        });
        Ok(())
    }

    /// Adds a field for each value.
    pub fn add<'a>(&mut self, name: &str, values: impl Iterator<Item = &'a str>) -> Result<()> {
        let name = checked(name)?;
        (self.edits).extend(values.map(|value| HeaderEdit::Add(name.clone(), value.into())));
        Ok(())
    }

    pub(crate) fn apply(&self, fields: &mut Fields) {
        (self.edits.iter()).for_each(|edit| self.apply_one(edit, fields));
    }

    pub(crate) fn apply_removals(&self, fields: &mut Fields) {
        let removals = (self.edits.iter()).filter(|edit| !matches!(edit, HeaderEdit::Add(..)));
        removals.for_each(|edit| self.apply_one(edit, fields));
    }

    fn apply_one(&self, edit: &HeaderEdit, fields: &mut Fields) {
        let starts_with = self.starts_with;
        match edit {
            HeaderEdit::Remove(whole) => {
                fields.remove_where(|name| name.len() == whole.len() && starts_with(name, whole));
            }
            HeaderEdit::RemovePrefix(start) => fields.remove_where(|name| starts_with(name, start)),
            HeaderEdit::Add(name, value) => fields.push(name, value),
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

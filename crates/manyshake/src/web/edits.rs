//! The `remove`, `set` and `add` of header rules.

use super::spelling;
use crate::config::site::HeaderRules;
use crate::config::values::{FieldName, FieldValue, List};
use anyhow::{Result, bail};
use manyshake_http::Fields;

/// Those for one direction, in order.
pub struct Edits {
    edits: Vec<Edit>,
    /// Whether a name starts with a rule's, for whoever gets the message.
    starts_with: fn(&[u8], &str) -> bool,
}

enum Edit {
    Remove(String),
    /// Every field whose name starts so.
    RemovePrefix(String),
    Add(String, String),
}

impl Edits {
    pub fn for_requests() -> Self {
        Self {
            edits: Vec::new(),
            starts_with: spelling::starts_as,
        }
    }

    pub fn for_responses() -> Self {
        Self {
            edits: Vec::new(),
            starts_with: |name, start| {
                (name.get(..start.len()))
                    .is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
            },
        }
    }

    pub fn extend(&mut self, rules: HeaderRules) -> Result<()> {
        for FieldName(name) in &rules.remove.0 {
            self.edits.push(match name.strip_suffix('*') {
                Some(start) if !start.contains('*') => Edit::RemovePrefix(start.into()),
                _ => Edit::Remove(checked(name)?),
            });
        }
        for FieldName(name) in rules.set.keys() {
            self.edits.push(Edit::Remove(checked(name)?));
        }
        for (FieldName(name), List(values)) in rules.set.into_iter().chain(rules.add) {
            let name = checked(&name)?;
            let add = |FieldValue(value)| Edit::Add(name.clone(), value);
            self.edits.extend(values.into_iter().map(add));
        }
        Ok(())
    }

    pub fn apply(&self, fields: &mut Fields) {
        (self.edits.iter()).for_each(|edit| self.apply_one(edit, fields));
    }

    pub fn apply_removals(&self, fields: &mut Fields) {
        let removals = (self.edits.iter()).filter(|edit| !matches!(edit, Edit::Add(..)));
        removals.for_each(|edit| self.apply_one(edit, fields));
    }

    fn apply_one(&self, edit: &Edit, fields: &mut Fields) {
        let starts_with = self.starts_with;
        match edit {
            Edit::Remove(whole) => {
                fields.remove_where(|name| name.len() == whole.len() && starts_with(name, whole));
            }
            Edit::RemovePrefix(start) => fields.remove_where(|name| starts_with(name, start)),
            Edit::Add(name, value) => fields.push(name, value),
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

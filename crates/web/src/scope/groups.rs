//! The groups of a route's regular expressions, which `${match.NAME}` stands for.

use super::{Conditions, Reading, RouteScope, Subject};
use crate::variables::lookup;
use anyhow::{Error, Result, bail};
use manyshake_http::{Request, path};
use manyshake_template::{Form, Template, Variable};
use std::ops::Range;

/// What they have matched in one request.
#[derive(Default)]
pub struct Groups {
    /// Each value that has matched. A path has its escapes.
    text: Vec<u8>,
    /// For each group of each expression.
    spans: Vec<Range<usize>>,
}

/// Where a group is among [`Groups::spans`].
struct Group {
    position: usize,
    is_of_path: bool,
}

impl Groups {
    /// `target` is the one by which the route was chosen.
    pub fn capture(conditions: &Conditions, request: &Request, target: &str) -> Self {
        let (raw, query) = lookup::split(target);
        let path = &path::normalize(raw.as_bytes());
        let reading = Reading {
            request,
            path,
            query,
        };
        let mut groups = Self::default();
        for (subject, regex) in conditions.expressions() {
            let first = groups.spans.len();
            groups.spans.resize(first + regex.captures_len() - 1, 0..0);
            if groups.spans.len() == first {
                continue;
            }
            let mut found = regex.capture_locations();
            subject.any(reading, |value| {
                if regex.captures_read(&mut found, value).is_none() {
                    return false;
                }
                let text = match subject {
                    Subject::Path => path::normalize_encoded(raw.as_bytes()),
                    _ => value.into(),
                };
                let offset = |at: usize| match text.len() == value.len() {
                    true => groups.text.len() + at,
                    false => groups.text.len() + text.len() - path::skip_decoded(&text, at).len(),
                };
                for (number, span) in (1..).zip(&mut groups.spans[first..]) {
                    let (start, end) = found.get(number).unwrap_or_default();
                    *span = offset(start)..offset(end);
                }
                groups.text.extend_from_slice(&text);
                true
            });
        }
        groups
    }

    /// Appends the group called `name`.
    pub fn write(&self, conditions: &Conditions, name: &str, out: &mut Vec<u8>) -> Form {
        let Some(group) = find(conditions, name) else {
            return Form::Text;
        };
        out.extend_from_slice(&self.text[self.spans[group.position].clone()]);
        match group.is_of_path {
            true => Form::Group,
            false => Form::Text,
        }
    }
}

impl RouteScope {
    /// Fails if `template` names a group that this route has not.
    pub fn check_groups(&self, template: &Template) -> Result<()> {
        let mut expressions = self.when.iter().flat_map(|when| when.expressions());
        if expressions.any(|(_, regex)| regex.captures_len() > 1) {
            template.refuse_nginx_groups().map_err(Error::msg)?;
        }
        for variable in template.variables() {
            if let Variable::Match(name) = variable
                && self.when.as_ref().and_then(|it| find(it, name)).is_none()
            {
                bail!(
                    "${{{variable}}} is no group of a regular expression beside it; give the route \
                     one, as in when.path = '^/(?<name>.+)$' for ${{match.name}} or ${{match.1}}"
                );
            }
        }
        Ok(())
    }

    /// Whether `variable` stands for some of the path.
    pub(crate) fn is_group_of_path(&self, variable: &Variable) -> bool {
        let (Variable::Match(name), Some(conditions)) = (variable, &self.when) else {
            return false;
        };
        find(conditions, name).is_some_and(|group| group.is_of_path)
    }
}

/// A number is that of a group in the last expression for the path, or else in the only one.
fn find(conditions: &Conditions, name: &str) -> Option<Group> {
    let number = name.parse::<usize>().ok();
    let (mut found, mut first) = (None, 0);
    for (subject, regex) in conditions.expressions() {
        let is_of_path = *subject == Subject::Path;
        let group = |number: usize| {
            (1..regex.captures_len()).contains(&number).then(|| Group {
                position: first + number - 1,
                is_of_path,
            })
        };
        match number {
            Some(number) if is_of_path || conditions.expressions().count() == 1 => {
                found = group(number);
            }
            Some(_) => {}
            None => {
                let number = regex.capture_names().position(|it| it == Some(name));
                found = number.and_then(group).or(found);
            }
        }
        first += regex.captures_len() - 1;
    }
    found
}

//! Answers with a fixed text.

use crate::variables::Variables;
use anyhow::{Result, bail};
use bytes::Bytes;
use manyshake_http::{Cause, Response};
use manyshake_template::{Place, Template};
use std::fmt;

/// A route's `reply`.
pub struct FixedReply {
    head: Response,
    body: Bytes,
    /// In place of `body`, if that has variables.
    template: Option<Template>,
}

impl FixedReply {
    /// With no `body`, it names the status.
    pub fn new(status: u16, text: Option<&Template>) -> Result<Self> {
        let template = text.filter(|it| it.as_literal().is_none()).cloned();
        let body = text.map(|it| it.as_literal().unwrap_or_default().to_owned().into());
        let (mut response, body) = match status {
            ..200 | 600.. => bail!("give `reply` a status from 200 to 599"),
            204 | 205 | 304 if body.is_some() => {
                bail!("a `reply` with status {status} has no body")
            }
            204 | 205 | 304 => (
                Response {
                    length: (status == 205).then_some(0),
                    ..Response::new(status)
                },
                Bytes::new(),
            ),
            _ => Response::plain(status, body),
        };
        response.cause = response.cause.and(Some(Cause::FixedReply));
        Ok(Self {
            head: response,
            body,
            template,
        })
    }

    pub(crate) fn status(&self) -> u16 {
        self.head.status
    }

    pub(crate) fn response(&self, variables: &Variables<'_>) -> (Response, Bytes) {
        let mut head = self.head.clone();
        let Some(template) = &self.template else {
            return (head, self.body.clone());
        };
        let (mut body, place) = (Vec::new(), place(variables));
        template.render(variables, place, &mut body);
        head.length = Some(body.len() as u64);
        (head, body.into())
    }
}

/// By the type that `response_headers` gives the body.
fn place(variables: &Variables<'_>) -> Place {
    let Some(set) = variables.policy.response.last_value("content-type") else {
        return Place::Plain;
    };
    let media_type = set.as_literal().unwrap_or_default().to_ascii_lowercase();
    match media_type.split(';').next().unwrap_or_default().trim() {
        "text/plain" => Place::Plain,
        other if other.ends_with("json") || other.ends_with("script") => Place::Json,
        _ => Place::Html,
    }
}

impl fmt::Display for FixedReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a fixed reply with status {}", self.head.status)
    }
}

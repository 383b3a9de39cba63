//! A template that makes a URL. Its parts are told apart at load, so no value can end the one that
//! it stands in, or choose a host where the operator wrote none.

use crate::{Part, Place, Template, Values, Variable, percent_encode};
use manyshake_http::{is_authority, path};

const FORMS: &str = "a URL that starts with https:// or http://, or a path that starts with one /";

/// The target of a redirect or a rewrite.
#[derive(Clone, Debug, Default)]
pub struct UrlTemplate {
    /// Both are empty for a path on the same host. The first has its `://`.
    scheme: Template,
    host: Template,
    path: Template,
    query: Option<Template>,
    fragment: Option<Template>,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Host,
    Path,
    /// `${request.url}` has ended the path and begun the query.
    AfterUrl,
    Query,
    Fragment,
}

impl UrlTemplate {
    /// The error completes "give this setting …".
    pub fn new(template: &Template) -> Result<Self, String> {
        let mut url = Self::default();
        let parts = url.take_scheme(template.parts())?;
        let mut section = match url.is_local() {
            true => Section::Path,
            false => Section::Host,
        };
        for (position, part) in parts.iter().enumerate() {
            section = match part {
                Part::Text(text) => url.push_text(section, text)?,
                Part::Variable { variable, default } => {
                    if section == Section::Host && url.ends_host(variable, parts.get(position + 1))
                    {
                        section = Section::Path;
                    }
                    url.push_variable(section, variable, default)?
                }
            };
        }
        match !url.is_local() && url.host.parts().is_empty() {
            true => Err(FORMS.into()),
            false => Ok(url),
        }
    }

    /// Whether it names no host.
    pub fn is_local(&self) -> bool {
        self.scheme.parts().is_empty()
    }

    /// With its escapes.
    pub fn path(&self) -> &Template {
        &self.path
    }

    /// Whether it has a `#`.
    pub fn has_fragment(&self) -> bool {
        self.fragment.is_some()
    }

    /// `rest` and `query` are appended to its path and its query as they are. `None` if a value
    /// makes no host, or a segment such as `..`.
    pub fn render(&self, values: &impl Values, rest: &str, query: Option<&str>) -> Option<String> {
        let mut url = Vec::with_capacity(64 + rest.len() + query.map_or(0, str::len));
        self.scheme.render(values, Place::Plain, &mut url);
        self.render_host(values, &mut url)?;
        self.render_path(values, rest, &mut url)?;
        let mark = url.len();
        if let Some(own) = &self.query {
            url.push(b'?');
            own.render(values, Place::Query, &mut url);
            if own.as_literal().is_none() {
                match url.get(mark + 1) {
                    None => url.truncate(mark),
                    Some(b'&') => _ = url.remove(mark + 1),
                    Some(_) => {}
                }
            }
        }
        if let Some(query) = query {
            url.push(if url.len() == mark { b'?' } else { b'&' });
            url.extend_from_slice(query.as_bytes());
        }
        if let Some(fragment) = &self.fragment {
            url.push(b'#');
            fragment.render(values, Place::Query, &mut url);
        }
        String::from_utf8(url).ok()
    }

    fn render_host(&self, values: &impl Values, url: &mut Vec<u8>) -> Option<()> {
        let (begin, parts) = (url.len(), self.host.parts());
        for (position, part) in parts.iter().enumerate() {
            let start = url.len();
            let (variable, default) = match part {
                Part::Text(text) => {
                    url.extend_from_slice(text.as_bytes());
                    continue;
                }
                Part::Variable { variable, default } => (variable, default),
            };
            values.write(variable, url);
            // `example.${match.tld}` must not become `example.evil.test`.
            let ends_name = position > 0 && !is_domain(parts.get(position + 1));
            if url.len() == start {
                url.extend_from_slice(default.as_bytes());
            } else if ends_name && !is_host(variable) && url[start..].contains(&b'.') {
                return None;
            }
        }
        let is_sound = self.host.as_literal().is_some()
            || str::from_utf8(&url[begin..]).is_ok_and(is_authority);
        is_sound.then_some(())
    }

    fn render_path(&self, values: &impl Values, rest: &str, url: &mut Vec<u8>) -> Option<()> {
        let start = url.len();
        self.path.render(values, Place::Path, url);
        let has_variables = self.path.as_literal().is_none();
        if has_variables && path::has_dot_segment(&url[start..]) {
            return None;
        }
        if !rest.is_empty() {
            // One slash joins the two. So the rest can neither lengthen a host nor, as `//`, name one.
            while url[start..].ends_with(b"/") {
                url.pop();
            }
            url.push(b'/');
            url.extend_from_slice(rest.trim_start_matches('/').as_bytes());
        }
        let slashes = url[start..].iter().take_while(|&&byte| byte == b'/');
        let slashes = slashes.count();
        if has_variables && slashes != 1 {
            url.splice(start..start + slashes, [b'/']);
        }
        Some(())
    }

    /// Returns what follows it.
    fn take_scheme(&mut self, parts: &[Part]) -> Result<Vec<Part>, String> {
        let (text, later) = match parts {
            [Part::Text(text), later @ ..] => (text, later),
            [
                Part::Variable { variable, .. },
                Part::Text(text),
                later @ ..,
            ] if *variable == Variable::RequestScheme => {
                self.scheme.push_variable(Variable::RequestScheme, "");
                (text, later)
            }
            [Part::Variable { variable, .. }, ..] if may_be_path(variable) => {
                return Ok(parts.into());
            }
            _ => return Err(FORMS.into()),
        };
        let starts: &[&str] = match self.is_local() {
            true if text.starts_with('/') && !text.starts_with("//") => return Ok(parts.into()),
            true => &["https://", "http://"],
            false => &["://"],
        };
        let start = starts.iter().find(|start| text.starts_with(**start));
        let (scheme, rest) = text.split_at(start.ok_or(FORMS)?.len());
        self.scheme.push_text(scheme);
        Ok([&[Part::Text(rest.into())], later].concat())
    }

    /// Whether `variable` begins the path, as in `https://a.test${match.1}`.
    fn ends_host(&self, variable: &Variable, next: Option<&Part>) -> bool {
        match (variable, self.host.parts().last()) {
            (Variable::RequestPath | Variable::RequestUrl, _) => true,
            (_, None) => false,
            (_, Some(Part::Text(text))) if text.ends_with(['.', '-', ':']) => false,
            // As in `app${match.1}.a.test`.
            _ => !(is_domain(next) && self.host.as_literal().is_some_and(|it| !it.contains('.'))),
        }
    }

    fn push_text(&mut self, mut section: Section, text: &str) -> Result<Section, String> {
        if text.contains(|c: char| c.is_control() || c == '\\') {
            return Err(FORMS.into());
        }
        let text = percent_encode(text.as_bytes(), b"");
        for (at, character) in text.char_indices() {
            let character_text = &text[at..=at];
            section = match (section, character) {
                (Section::Fragment, _) => self.push_to(section, character_text),
                (_, '#') => self.push_to(Section::Fragment, ""),
                (Section::Host | Section::Path, '?') => self.push_to(Section::Query, ""),
                (Section::Host, '/') => self.push_to(Section::Path, "/"),
                (Section::AfterUrl, '?' | '&') if at + 1 == text.len() => Section::AfterUrl,
                (Section::AfterUrl, '?' | '&') => self.push_to(Section::Query, "&"),
                (Section::AfterUrl, _) => return Err(AFTER_URL.into()),
                _ => self.push_to(section, character_text),
            };
        }
        Ok(section)
    }

    fn push_to(&mut self, section: Section, text: &str) -> Section {
        self.section(section).push_text(text);
        section
    }

    fn push_variable(
        &mut self,
        section: Section,
        variable: &Variable,
        default: &str,
    ) -> Result<Section, String> {
        match (section, variable) {
            (Section::AfterUrl, _) => Err(AFTER_URL.into()),
            (Section::Path, Variable::RequestUrl) => {
                self.path.push_variable(Variable::RequestUrlPath, "");
                (self.section(Section::Query)).push_variable(Variable::RequestQuery, "");
                Ok(Section::AfterUrl)
            }
            _ => {
                let default = percent_encode(default.as_bytes(), b"?#");
                (self.section(section)).push_variable(variable.clone(), &default);
                Ok(section)
            }
        }
    }

    fn section(&mut self, section: Section) -> &mut Template {
        match section {
            Section::Host => &mut self.host,
            Section::Path => &mut self.path,
            Section::AfterUrl | Section::Query => self.query.get_or_insert_default(),
            Section::Fragment => self.fragment.get_or_insert_default(),
        }
    }
}

const AFTER_URL: &str =
    "only a query after ${request.url}, which has the client's; ${request.path} has none";

/// Whether `next` is text that puts the operator's domain after a variable.
fn is_domain(next: Option<&Part>) -> bool {
    let Some(Part::Text(text)) = next else {
        return false;
    };
    let name = text.split(['/', '?', '#', ':']).next().unwrap_or_default();
    name.contains('.')
}

fn is_host(variable: &Variable) -> bool {
    use Variable::{RequestAuthority, RequestHost, ServerName, TlsServerName};
    matches!(
        variable,
        RequestHost | RequestAuthority | ServerName | TlsServerName
    )
}

fn may_be_path(variable: &Variable) -> bool {
    use Variable::{Match, RequestPath, RequestUrl};
    matches!(variable, RequestPath | RequestUrl | Match(_))
}

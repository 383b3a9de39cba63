//! Templates, and the URLs and rewrites that they make of a client's bytes.
//!
//! Input: a byte that chooses the form of the values, and then a template, a request's target and
//! the value of every variable, with a zero byte between them.

use crate::tools::{byte, within_memory};
use manyshake_http::{is_authority, path};
use manyshake_template::{Form, Part, Place, Template, UrlTemplate, Values, Variable};
use manyshake_web::{Destination, Rewrite, RouteScope};

const FORMS: [Form; 5] = [Form::Text, Form::Group, Form::Path, Form::Query, Form::Url];

struct Given<'a>(&'a [u8], Form);

impl Values for Given<'_> {
    fn write(&self, variable: &Variable, out: &mut Vec<u8>) -> Form {
        let is_scheme = *variable == Variable::RequestScheme;
        out.extend_from_slice(if is_scheme { b"https" } else { self.0 });
        self.1
    }
}

/// See each function.
pub fn check(mut input: &[u8]) {
    let form = FORMS[usize::from(byte(&mut input)) % FORMS.len()];
    let mut parts = input.splitn(3, |&byte| byte == 0);
    let [text, target, value] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let parse = || str::from_utf8(text).ok()?.parse::<Template>().ok();
    let Some(template) = within_memory((64 << 10) + 400 * text.len(), parse) else {
        return;
    };
    let again: Template = template.to_string().parse().unwrap();
    assert_eq!(again.parts(), template.parts());
    let values = Given(&value[..value.len().min(200)], form);
    line(&template, &values);
    url(&template, &values);
    if let Ok(target) = str::from_utf8(target)
        && !target.contains(|c: char| c <= ' ' || c == '\x7f')
    {
        rewrite(&template, &format!("/api/{target}"), &values);
    }
}

/// No value adds a line, a NUL, an attribute of a cookie or an element of a page.
fn line(template: &Template, values: &Given<'_>) {
    for (place, special) in [
        (Place::Header, &b"\r\n\0"[..]),
        (Place::Parameter, b"\r\n\0"),
        (Place::Cookie, b"\r\n\0;"),
        (Place::Path, b"\r\n\0 ?#\\"),
        (Place::Html, b"<>\""),
        (Place::Json, b"<\"\n"),
    ] {
        let count = |values: &Given<'_>| {
            let mut out = Vec::new();
            template.render(values, place, &mut out);
            out.iter().filter(|byte| special.contains(byte)).count()
        };
        let harmless = Given(&b"a"[..values.0.len().min(1)], values.1);
        assert_eq!(count(values), count(&harmless), "{place:?}");
    }
}

/// A path stays a path, and a host without variables stays that host.
fn url(template: &Template, values: &Given<'_>) {
    let Ok(compiled) = UrlTemplate::new(template) else {
        return;
    };
    let Some(url) = compiled.render(values, "", None) else {
        return;
    };
    assert!(url.bytes().all(|it| it.is_ascii_graphic() && it != b'\\'));
    let host = |url: &str| {
        let (_, rest) = url.split_once("://")?;
        Some(rest.split(['/', '?', '#']).next()?.to_owned())
    };
    match (compiled.is_local(), template.parts()) {
        (true, _) => assert!(url.starts_with('/') && !url.starts_with("//"), "{url}"),
        (_, [Part::Text(start), ..]) if start.starts_with("https://a.test/") => {
            assert_eq!(host(&url).unwrap(), "a.test");
        }
        (_, [Part::Text(start), Part::Variable { .. }]) if start == "https://a.test" => {
            assert_eq!(host(&url).unwrap(), "a.test");
        }
        (_, [Part::Text(start), Part::Variable { .. }, ..]) if start == "https://" => {
            assert!(is_authority(&host(&url).unwrap()), "{url}");
        }
        _ => {}
    }
}

/// However a server reads the new path, it starts with the folder that the operator wrote.
fn rewrite(template: &Template, target: &str, values: &Given<'_>) {
    let scope = RouteScope::new(None, b"/api/".into());
    let to = Destination::new("rewrite", template, &scope, None, None);
    let Ok(rewrite) = to.and_then(|to| Rewrite::new(Some(to), None)) else {
        return;
    };
    let Ok(Some(new)) = rewrite.apply(target, values) else {
        return;
    };
    assert!(new.starts_with('/') && !new.starts_with("//"), "{new}");
    assert!(!new.contains(|c: char| c <= ' ' || c == '\x7f'), "{new}");
    if matches!(template.parts(), [Part::Text(start), ..] if start.starts_with("/v2/")) {
        let readings = path::readings(new.split('?').next().unwrap().as_bytes());
        for reading in readings.into_iter().flatten() {
            assert!(reading.starts_with(b"/v2/"), "{new}");
        }
    }
}

/// Each kind of template, with the values that come closest to breaking out of it.
pub fn seeds() -> Vec<Vec<u8>> {
    let templates = [
        "/v2/",
        "/v2/${header.a}/b?c=${query.d:-e}&${request.query}",
        "/v2/.${request.path}",
        "/${cookie.a}/b",
        "https://a.test${match.1}",
        "https://${match.a}.a.test:${server.port}${request.url}#${query.a}",
        "${request.scheme}://${request.host}${request.url}&a",
        "a=\"${client.address}\" <${request.path}> ${$}host $$ $5",
    ];
    let inputs = [
        "a%2Fb//c?d\0e",
        "..;/a\0..",
        "a/%2e%2e/b\0/\\evil.test",
        "%2f..\0\r\n\0\"<;%",
        "\\a#\0@evil.test/?",
    ];
    let pairs = templates
        .iter()
        .flat_map(|it| inputs.map(|input| format!("{it}\0{input}")));
    let seeds = pairs.flat_map(|text| [0, 1, 3].map(|form| [&[form], text.as_bytes()].concat()));
    seeds.collect()
}

crate::tools::test_seeds!();

use super::*;

/// Every variable has this value, but for the request's own.
struct Given<'a>(&'a str, Form);

impl Values for Given<'_> {
    fn write(&self, variable: &Variable, out: &mut Vec<u8>) -> Form {
        let (value, form) = match variable {
            Variable::RequestScheme => ("https", Form::Text),
            Variable::RequestHost => ("a.test", Form::Text),
            Variable::RequestPath | Variable::RequestUrlPath => ("/a%20b", Form::Path),
            Variable::RequestQuery => ("c=%26&d", Form::Query),
            Variable::RequestUrl => ("/a%20b?c=%26&d", Form::Url),
            _ => (self.0, self.1),
        };
        out.extend(value.bytes());
        form
    }
}

fn url(template: &str, value: &str, form: Form) -> Option<String> {
    let url = UrlTemplate::new(&template.parse().unwrap()).unwrap();
    url.render(&Given(value, form), "", None)
}

#[test]
fn a_value_is_escaped_for_its_place() {
    use Form::{Group, Text};
    use Place::*;
    #[rustfmt::skip]
    let rows = [
        ("${match.1}", "a%0D%0Ab%20c", Group, Header, "a%0D%0Ab c"),
        ("${request.path}", "", Text, Header, "/a%20b"),
        ("${request.path}", "", Text, Parameter, "/a b"),
        ("${query.a}", "\0\n", Text, Parameter, "%00%0A"),
        ("f=\"${query.a}\"; ${query.a}", "\"\\", Text, Header, "f=\"\\\"\\\\\"; \"\\"),
        ("<${query.a}>", "a>; b", Text, Header, "<a%3E;%20b>"),
        ("/in?to=${request.url}", "", Text, Header, "/in?to=/a%2520b%3Fc%3D%2526%26d"),
        ("a=${query.a}; Path=/", "b; Domain=c", Text, Cookie, "a=b%3B%20Domain=c; Path=/"),
        ("/${query.a}", "a/b?c#d;%", Text, Path, "/a%2Fb%3Fc%23d%3B%25"),
        ("/${match.1}", "/a%2fb\\#%", Group, Path, "/a%2fb%5C%23%25"),
        ("a=${match.1}", "b%26c&d+", Group, Query, "a=b%26c%26d%2B"),
        ("${request.query}&e=${request.query}", "", Text, Query, "c=%26&d&e=c%3D%2526%26d"),
        ("${query.a}", "<b>&", Text, Html, "&#60;b&#62;&#38;"),
        ("${query.a}", "\"\n<", Text, Json, "\\u0022\\u000a\\u003c"),
        ("${query.a:-no ne}", "", Text, Header, "no ne"),
        ("$5 $$ ${$}host $filter", "", Text, Header, "$5 $$ $host $filter"),
    ];
    for (template, value, form, place, wanted) in rows {
        let (template, mut out) = (template.parse::<Template>().unwrap(), Vec::new());
        template.render(&Given(value, form), place, &mut out);
        assert_eq!(str::from_utf8(&out), Ok(wanted), "{template}");
        let again = template.to_string().parse::<Template>().unwrap();
        assert_eq!(again.parts(), template.parts());
    }
}

#[test]
fn no_value_leaves_its_part_of_a_url() {
    use Form::{Group, Text};
    #[rustfmt::skip]
    let rows = [
        ("${request.scheme}://www.${request.host}${request.url}", "", Text, Some("https://www.a.test/a%20b?c=%26&d")),
        ("/b${request.url}&e=1#f", "", Text, Some("/b/a%20b?c=%26&d&e=1#f")),
        ("/b?${query.a}", "", Text, Some("/b")),
        ("https://b.test${match.1}", "/c", Group, Some("https://b.test/c")),
        ("https://b.test${match.1}", ".evil.test", Group, Some("https://b.test/.evil.test")),
        ("https://${request.host}${match.1}", "@evil.test", Group, Some("https://a.test/@evil.test")),
        ("https://app${match.1}.b.test/", "7", Group, Some("https://app7.b.test/")),
        ("https://${match.1}.b.test", "evil.test/", Group, None),
        ("https://${query.a}.b.test", "evil.test#", Text, None),
        ("https://b.${query.a}", "org", Text, Some("https://b.org")),
        ("https://b.${query.a}", "evil.test", Text, None),
        ("https://b.test:${query.a}", "1@evil", Text, None),
        ("${match.1}", "//evil.test", Group, Some("/evil.test")),
        ("/${query.a}/evil.test", "", Text, Some("/evil.test")),
        ("/${query.a}", "/\\evil.test", Text, Some("/%2F%5Cevil.test")),
        ("/b/${query.a}", "..", Text, None),
        ("/b/.${query.a}/c", ".", Text, None),
        ("/b/${query.a}", "../c", Text, None),
        ("/b/${match.1}/c", "..;", Group, None),
    ];
    for (template, value, form, wanted) in rows {
        assert_eq!(url(template, value, form).as_deref(), wanted, "{template}");
    }
}

#[test]
fn a_url_needs_a_start_that_the_operator_wrote() {
    for text in [
        "${query.next}",
        "//${request.host}",
        "https://${request.url}",
        "${request.scheme}:/a",
        "/a${request.url}/b",
    ] {
        assert!(UrlTemplate::new(&text.parse().unwrap()).is_err(), "{text}");
    }
}

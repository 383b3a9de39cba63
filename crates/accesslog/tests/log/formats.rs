use manyshake_accesslog::{Connection, Entry, Escape, Format, Labels, Lines, Slot, Timing};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

/// The line for a request whose headers all have `value`, without its end.
#[track_caller]
fn line(format: &str, escape: Option<Escape>, value: Option<&[u8]>) -> String {
    line_in(Format::compile(format, escape).unwrap(), value)
}

#[track_caller]
fn line_in(format: Format, value: Option<&[u8]>) -> String {
    let mut entry = Entry::default();
    entry.clear(&format);
    (entry.began, entry.status) = (Duration::from_micros(1_790_000_000_007_089), Some(204));
    entry.set_time(Timing::Total, Duration::from_micros(2_003_004));
    entry.set_request("GET", "/a?b?c", "HTTP/1.1");
    entry.add(Slot::CLIENT, b"::1");
    for &(slot, _) in format.request_fields() {
        value.inspect(|value| entry.add(slot, value));
    }
    let mut lines = Lines::new(Arc::new(format));
    lines.push(&Connection::default(), &Labels::default(), &entry);
    let text = String::from_utf8(lines.as_bytes().into()).unwrap();
    assert_eq!(text.find(['\n', '\r']), Some(text.len() - 1));
    text.trim_end_matches('\n').into()
}

#[test]
fn specifiers_give_their_values() {
    for (format, wanted) in [
        ("%m|%U|%q|%H|%r", "GET|/a|?b?c|HTTP/1.1|GET /a?b?c HTTP/1.1"),
        ("%s %<s %>s %b %B 100%%", "204 204 204 - 0 100%"),
        ("%D %T %{ms}T %{duration}x", "2003004 2 2003 2.003004"),
        (
            "%{sec}t.%{msec_frac}t %{usec_frac}t",
            "1790000000.007 007089",
        ),
        ("%{msec}t %{end:usec}t", "1790000000007 1790000002010093"),
        ("%{%Y-%m %S}t %{end:%S%n}t", r"2026-09 20 22\x0a"),
        ("%l %u %v %V %A %p %{a}i %{ssl.cipher}x", "- - - - - - - -"),
        (
            "é, and more than a block of text: %h\n",
            "é, and more than a block of text: ::1",
        ),
    ] {
        assert_eq!(line(format, None, None), wanted);
    }
}

#[test]
fn in_json_a_missing_value_is_null_unless_it_is_part_of_a_string() {
    let format = r#"{"quoted": "%{a}i", "bare": %{a}i, "part": "\"%{a}i", "both": "%{a}i%s",
        "number": %s, "as text": "%s", "none": %b, "port": "%p", "at": %{sec}t.%{msec_frac}t}"#;
    let parsed = |value| -> Value {
        serde_json::from_str(&line(&format.replace('\n', ""), None, value)).unwrap()
    };
    let with = |alone: Value, part: &str| {
        json!({"quoted": alone, "bare": alone, "part": format!("\"{part}"), "both": format!("{part}204"),
            "number": 204, "as text": "204", "none": 0, "port": null, "at": 1_790_000_000.007})
    };
    assert_eq!(parsed(None), with(Value::Null, "-"));
    assert_eq!(parsed(Some(b"")), with("".into(), ""));
    assert_eq!(
        parsed(Some(b"1,\"x\":2")),
        with("1,\"x\":2".into(), "1,\"x\":2")
    );
}

#[test]
fn any_bytes_at_any_place_can_be_read_back() {
    let random = &mut fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut value = vec![b'a'; random.usize(..50)];
        for _ in 0..random.usize(..3) {
            let odd = match random.bool() {
                true => vec![random.u8(..)],
                false => random
                    .choice(["é", "\u{85}", "\u{2028}", "🦀", "\"", "\\"])
                    .unwrap()
                    .into(),
            };
            let at = random.usize(..=value.len());
            value.splice(at..at, odd);
        }

        let text = line("%{a}i", None, Some(&value));
        assert!(
            text.bytes()
                .all(|byte| (b' '..=b'~').contains(&byte) && byte != b'"')
        );
        let mut parts = text.split('\\');
        let mut read: Vec<u8> = parts.next().unwrap().into();
        for part in parts {
            read.push(u8::from_str_radix(&part[1..3], 16).unwrap());
            read.extend(part[3..].bytes());
        }
        assert_eq!(read, value);

        let text = line("[%{a}i]", Some(Escape::Json), Some(&value));
        assert!(!text.contains(|c: char| c.is_control() || c == '\u{2028}'));
        let wanted = value.utf8_chunks().flat_map(|chunk| {
            let invalid = chunk.invalid().iter().map(|&byte| char::from(byte));
            chunk.valid().chars().chain(invalid)
        });
        let read: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(read, json!([wanted.collect::<String>()]));
    }
}

#[test]
fn a_json_format_that_compiles_makes_only_json() {
    let pieces = [
        "\"",
        "\"",
        "\\",
        "\\u00",
        ",",
        ".",
        "-",
        "1",
        "e",
        " ",
        "%{a}i",
        "%s",
        "%p",
        "%t",
        "%{sec}t",
        "%{msec_frac}t",
        "%{duration}x",
        "%%",
    ];
    let (random, mut compiled) = (&mut fastrand::Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let inner: String = (0..random.usize(1..6))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        for value in [None, Some(&b""[..]), Some(b"\"\\")] {
            if let Ok(format) = Format::compile(&format!("[{inner}]"), Some(Escape::Json)) {
                let text = line_in(format, value);
                let parsed = serde_json::from_str::<Value>(&text);
                let is_only_huge = parsed
                    .as_ref()
                    .is_err_and(|error| error.to_string().contains("out of range"));
                assert!(parsed.is_ok() || is_only_huge, "{inner} made {text}");
                compiled += 1;
            }
        }
    }
    assert!(compiled > 1000);
}

#[test]
fn a_bad_format_says_what_to_do() {
    for (format, wanted) in [
        ("%h %Z", "`%Z` in the log's format: there is no such"),
        ("%h %é", "`%é`"),
        ("%h 100%", "write %%"),
        ("%{referer", "no `}`"),
        ("%i", "%{NAME}i"),
        ("%{a b}i", "not the name of a header"),
        ("%{ssl.version}x", "ssl.protocol-version"),
        ("%{far}p", "%{remote}p"),
        ("%{%999Y}t", "too long"),
        ("%h\n%r", "one line"),
        ("combind", "write combined, json"),
        (r#"{"a": "%h" "b": %s}"#, "valid JSON: expected `,` or `}`"),
        (r#"{"%h": 1}"#, "valid JSON"),
    ] {
        let error = Format::compile(format, None).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
    assert!(Format::compile("json", Some(Escape::Apache)).is_err());
}

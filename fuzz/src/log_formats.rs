//! The access log: a format, and the line that it makes of a client's bytes.
//!
//! Input: a byte of flags, the format, a zero byte, and the value of every field.

use crate::tools::{byte, within_memory};
use manyshake_accesslog::{
    Connection, Entry, Escape, Format, Labels, Lines, Slot, Timing, Tls, trace_id,
};
use serde::de::IgnoredAny;
use std::sync::Arc;
use std::time::Duration;

const ESCAPES: [Option<Escape>; 3] = [None, Some(Escape::Json), Some(Escape::Apache)];
/// Next to nothing is known of the request.
const SPARSE: u8 = 0x80;

/// Whatever compiles makes one line of UTF-8, with no control character but the format's own, and
/// a JSON format makes JSON.
pub fn check(mut input: &[u8]) {
    let flags = byte(&mut input);
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (text, value) = (parts.next().unwrap(), parts.next().unwrap_or_default());
    if let Some(id) = trace_id(value) {
        assert!(id == &value[3..35] && id.iter().all(u8::is_ascii_hexdigit));
    }
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    let escape = ESCAPES[usize::from(flags % 4) % 3];
    let compile = || Format::compile(text, escape);
    let Ok(format) = within_memory((64 << 10) + 400 * text.len(), compile) else {
        return;
    };
    let (connection, entry) = request(&format, flags, &value[..value.len().min(200)]);
    let label = String::from_utf8_lossy(&value[..value.len().min(200)]);
    let label = (flags & SPARSE == 0).then_some(&*label);
    let labels = Labels {
        site: label,
        route: label,
        backend: label,
        error: label,
        request_id: label.map(|_| [b'f'; 32]),
    };
    let mut lines = Lines::new(Arc::new(format));
    lines.push(&connection, &labels, &entry);
    let first = String::from_utf8(lines.as_bytes().into()).unwrap();
    // The second line uses what the first has cached.
    lines.push(&connection, &labels, &entry);
    assert_eq!(lines.as_bytes(), first.repeat(2).as_bytes());

    let line = first.strip_suffix('\n').unwrap();
    assert!(!line.contains(['\n', '\r']), "{line:?}");
    let is_foreign = |c: char| c.is_control() && !text.contains(c);
    assert!(!line.contains(is_foreign), "{line:?}");
    let is_json = match text.trim_start().chars().next() {
        Some('{') => escape != Some(Escape::Apache),
        Some('[') => escape == Some(Escape::Json),
        _ => text == "json",
    };
    if is_json {
        serde_json::from_str::<IgnoredAny>(line).expect(line);
    }
}

/// The formats of the log's own tests.
pub fn seeds() -> Vec<Vec<u8>> {
    let formats = [
        "combined",
        "json",
        "%{route}x %{backend}x %{backend-status}x %{backend-time}x %{error}x %{request-id}x",
        "%m|%U|%q|%H|%r %s %<s %>s %b %B 100%%",
        "%D %T %{ms}T %{duration}x %{sec}t.%{msec_frac}t %{end:usec}t",
        "%{%Y-%m %S}t %{end:%S%n}t %l %u %v %V %A %p %{remote}p %{b}o %{ssl.cipher}x",
        r#"{"quoted": "%{a}i", "bare": %{a}i, "part": "\"%{a}i", "both": "%{a}i%s"}"#,
        r#"{"none": %b, "port": "%p", "t": %t, "at": [%{sec}t.%{msec_frac}t, %{duration}x]}"#,
    ];
    let value = "1,\"x\":2\\\n\u{85}\u{2028}é".as_bytes();
    let seed = |flags, format: &str| [&[flags], format.as_bytes(), b"\0", value, b"\xff"].concat();
    let all_ways = |format| [0, 1, SPARSE].map(|flags| seed(flags, format));
    let traced = format!("\0%{{trace-id}}x\x0000-{0}{0}-{0}-01", "0123456789abcdef");
    let seeds = formats.into_iter().flat_map(all_ways);
    seeds.chain([traced.into()]).collect()
}

fn request(format: &Format, flags: u8, value: &[u8]) -> (Connection, Entry) {
    let mut entry = Entry::default();
    entry.clear(format);
    entry.began = Duration::from_micros(1_790_000_000_007_089 + u64::from(flags) * 987_654_321_987);
    if flags & SPARSE != 0 {
        return (Connection::default(), entry);
    }
    let text = String::from_utf8_lossy(value);
    (entry.status, entry.sent) = (Some(200), value.len() as u64);
    entry.set_time(Timing::Total, Duration::from_micros(1 << (flags / 4)));
    entry.set_request(&text, &text, &text);
    let fields = format
        .request_fields()
        .iter()
        .chain(format.response_fields());
    for slot in fields
        .map(|&(slot, _)| slot)
        .chain([Slot::CLIENT, Slot::USER, Slot::HOST])
    {
        entry.add(slot, value);
    }
    let tls = Tls {
        version: "TLSv1.3",
        suite: "TLS_AES_128_GCM_SHA256",
        bits: 128,
        resumed: false,
        session_id: "".into(),
        server_name: Some(text.into()),
    };
    let connection = Connection {
        local_port: Some(443),
        tls: Some(tls),
        ..Connection::default()
    };
    (connection, entry)
}

crate::tools::test_seeds!();

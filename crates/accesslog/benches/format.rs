//! Times one line of the access log beside `write!` with the same fields.
//!
//!     cargo bench -p manyshake-accesslog
//!
//! Before any timing, it sees that both write the same line.

use manyshake_accesslog::{Connection, Entry, Format, Labels, Lines, Slot};
use std::fmt::{self, Display, Write};
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

const ROUNDS: usize = 200;
const LINES_IN_A_ROUND: u32 = 5000;
const LINES_IN_A_BUFFER: u32 = 128;

struct Fields {
    client: &'static str,
    user: Option<&'static str>,
    method: &'static str,
    target: &'static str,
    protocol: &'static str,
    status: u16,
    sent: u64,
    referer: Option<&'static str>,
    agent: Option<&'static str>,
}

const BROWSER: Fields = Fields {
    client: "203.0.113.195",
    user: None,
    method: "GET",
    target: "/catalog/shoes/trail-runner-2?color=green&size=42",
    protocol: "HTTP/2.0",
    status: 200,
    sent: 48_213,
    referer: Some("https://www.example.com/catalog/shoes?page=2"),
    agent: Some(
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) \
         Chrome/140.0.0.0 Safari/537.36",
    ),
};

const CURL: Fields = Fields {
    target: "/",
    referer: None,
    agent: Some("curl/8.14.1"),
    ..BROWSER
};

fn main() {
    println!("ns for a line in the combined format, and how many times as long as the steps");
    for (name, fields) in [("browser", &BROWSER), ("curl", &CURL)] {
        compare(name, fields);
    }
}

fn compare(name: &str, fields: &Fields) {
    let format = Arc::new(Format::compile("combined", None).unwrap());
    let (mut lines, connection) = (Lines::new(format.clone()), Connection::default());
    let (mut entry, mut text) = (Entry::default(), String::new());
    note(&mut entry, &format, fields);
    let labels = Labels::default();
    lines.push(&connection, &labels, &entry);
    let ours = String::from_utf8(lines.as_bytes().into()).unwrap();
    let time = &ours[ours.find('[').unwrap()..=ours.find(']').unwrap()];
    let date = Date::read(time);
    with_write(&mut text, fields, &date, Escaped);
    assert_eq!(text, ours);

    let mut best = [f64::MAX; 5];
    // In turns, and the fastest round of each is the one that was disturbed least.
    for _ in 0..ROUNDS {
        let times = [
            round(&mut lines, Lines::clear, |lines| {
                lines.push(black_box(&connection), &labels, black_box(&entry))
            }),
            round(&mut lines, Lines::clear, |lines| {
                note(&mut entry, &format, black_box(fields));
                lines.push(black_box(&connection), &labels, &entry);
            }),
            round(&mut text, String::clear, |text| {
                with_write(text, black_box(fields), black_box(&date), Escaped)
            }),
            round(&mut text, String::clear, |text| {
                with_write(text, black_box(fields), black_box(&time), Escaped)
            }),
            round(&mut text, String::clear, |text| {
                with_write(text, black_box(fields), black_box(&time), |text| text)
            }),
        ];
        best = std::array::from_fn(|way| best[way].min(times[way]));
    }
    println!("{name}, {} bytes", ours.len());
    let ways = [
        "steps",
        "steps, and copying the fields beforehand",
        "write!",
        "write!, with the date as ready text",
        "write!, with that and no escaping",
    ];
    for (way, time) in ways.iter().zip(best) {
        println!("  {way:42}{time:6.0}{:6.1}", time / best[0]);
    }
}

/// Nanoseconds for one line.
fn round<T>(buffer: &mut T, clear: fn(&mut T), mut add_line: impl FnMut(&mut T)) -> f64 {
    let start = Instant::now();
    for line in 0..LINES_IN_A_ROUND {
        if line % LINES_IN_A_BUFFER == 0 {
            clear(black_box(buffer));
        }
        add_line(buffer);
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(LINES_IN_A_ROUND)
}

fn note(entry: &mut Entry, format: &Format, fields: &Fields) {
    entry.clear(format);
    entry.began = Duration::from_secs(1_790_000_000);
    (entry.status, entry.sent) = (Some(fields.status), fields.sent);
    entry.add(Slot::CLIENT, fields.client.as_bytes());
    entry.set_request(fields.method, fields.target, fields.protocol);
    let values = [fields.referer, fields.agent];
    for (&(slot, _), value) in format.request_fields().iter().zip(values) {
        value.inspect(|value| entry.add(slot, value.as_bytes()));
    }
}

fn with_write<T: Display>(
    out: &mut String,
    fields: &Fields,
    date: &impl Display,
    escape: impl Fn(&'static str) -> T,
) {
    let or_dash = |text: Option<_>| escape(text.unwrap_or("-"));
    let _ = writeln!(
        out,
        r#"{} - {} {date} "{} {} {}" {} {} "{}" "{}""#,
        fields.client,
        or_dash(fields.user),
        escape(fields.method),
        escape(fields.target),
        fields.protocol,
        fields.status,
        fields.sent,
        or_dash(fields.referer),
        or_dash(fields.agent),
    );
}

/// Writes each run of harmless bytes at once.
struct Escaped(&'static str);

impl Display for Escaped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_special = |byte: u8| !(b' '..=b'~').contains(&byte) || byte == b'"' || byte == b'\\';
        let mut rest = self.0;
        while let Some(at) = rest.bytes().position(is_special) {
            write!(f, "{}\\x{:02x}", &rest[..at], rest.as_bytes()[at])?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)
    }
}

/// Already split into its parts, so that `write!` is not charged for the calendar.
struct Date<'a> {
    /// The day, year, hour, minute and second.
    numbers: [u16; 5],
    month: &'a str,
    zone: &'a str,
}

impl<'a> Date<'a> {
    fn read(text: &'a str) -> Self {
        let parts: Vec<_> = text.split(['[', '/', ':', ' ', ']']).collect();
        Self {
            numbers: [1, 3, 4, 5, 6].map(|part| parts[part].parse().unwrap()),
            month: parts[2],
            zone: parts[7],
        }
    }
}

impl Display for Date<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([day, year, hour, minute, second], month, zone) =
            (self.numbers, self.month, self.zone);
        write!(
            f,
            "[{day:02}/{month}/{year}:{hour:02}:{minute:02}:{second:02} {zone}]"
        )
    }
}

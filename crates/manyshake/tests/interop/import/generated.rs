//! Servers whose locations and rules are drawn at random.

use super::{Pair, assert_reached};
use fastrand::Rng;
use std::collections::HashSet;

const WORDS: [&str; 6] = ["a", "ab", "b", "c", "x.png", "y.js"];
const REGEXES: [&str; 7] = [
    r"~ \.png$",
    r"~* \.(JS|css)$",
    "~ ^/a/b",
    "~ /c/",
    "~ ^/(a|b)/[^/]+$",
    "~ b$",
    "~ /a(?!b)",
];
const RULES: [&str; 9] = [
    "deny all;",
    "allow all;",
    "deny 127.0.0.3; allow 127.0.0.0/30; deny all;",
    "allow 127.0.0.5; deny 127.0.0.4/30;",
    "auth_basic x; auth_basic_user_file users;",
    "auth_basic off;",
    "client_max_body_size 1k;",
    "client_max_body_size 0;",
    "limit_except GET { deny all; }",
];

#[test]
fn generated_locations_and_rules_choose_and_refuse_as_in_nginx() {
    const SERVERS: u64 = 40;
    let server = |seed| {
        let random = &mut Rng::with_seed(seed);
        let rule = if random.bool() {
            RULES[random.usize(2..5)]
        } else {
            ""
        };
        let locations = locations(random, "", &mut 0);
        format!(
            "server {{ listen {{front}}; server_name s{seed}.test; client_max_body_size 2k; {rule}\n{locations}}}\n"
        )
    };
    let pair = Pair::new(&(0..SERVERS).map(server).collect::<String>(), &[]);
    let answers =
        (0..SERVERS).flat_map(|seed| pair.compare(&format!("s{seed}.test"), &WORDS, 100, seed));
    assert_reached(
        &answers.collect(),
        &["200 a", "200 b", "301", "401", "403", "404", "413"],
    );
}

/// Those within the prefix `outer`. Each tells its backend its `number`.
fn locations(random: &mut Rng, outer: &str, number: &mut usize) -> String {
    let (mut text, mut paths) = (String::new(), HashSet::new());
    for position in 0..random.usize(if outer.is_empty() { 3..9 } else { 1..3 }) {
        let words = (0..random.usize(1..3)).map(|_| WORDS[random.usize(..4)]);
        let path = format!(
            "{}/{}",
            outer.trim_end_matches('/'),
            words.collect::<Vec<_>>().join("/")
        );
        let path = path + random.choice(["", "/"]).unwrap();
        let (head, prefix) = match random.u8(..8) {
            _ if position == 0 && outer.is_empty() && random.u8(..5) > 0 => {
                ("/".into(), Some("/".into()))
            }
            0 => (format!("= {path}"), None),
            1 => (format!("^~ {path}"), Some(path)),
            2 | 3 => (random.choice(REGEXES).unwrap().into(), None),
            _ => (path.clone(), Some(path)),
        };
        if !paths.insert(prefix.clone().unwrap_or(head.clone())) {
            continue;
        }
        *number += 1;
        let first = random.usize(..2 * RULES.len());
        let rule = RULES.get(first).unwrap_or(&"");
        let backend = random.choice(["a", "b"]).unwrap();
        let action = match random.u8(..10) {
            0 => format!("return 200 'text:{number}'; proxy_pass http://{backend};"),
            1 if prefix.as_ref().is_some_and(|it| it.ends_with('/'))
                && !rule.starts_with("limit") =>
            {
                format!("proxy_pass http://{backend}/new/;")
            }
            _ => format!("proxy_pass http://{backend};"),
        };
        text += &format!("location {head} {{ {rule} {action} proxy_set_header X-Two {number};\n");
        if let Some(prefix) = prefix.filter(|it| it.len() < 5 && random.u8(..4) == 0) {
            text += &locations(random, &prefix, number);
        }
        text += "}\n";
    }
    text
}

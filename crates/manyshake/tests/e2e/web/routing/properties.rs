//! Random routes, rewrites and paths. The model knows nothing of routing: it reads what the backend
//! was sent as several kinds of server would, and asks whether the site has a rule for that.

use super::*;
use fastrand::Rng;

const SITES: usize = 40;
const REQUESTS: usize = 100;

const NAMES: [&str; 4] = ["a", "b", "c", "k.sql"];
#[rustfmt::skip]
const ODD_PIECES: [&str; 20] = [
    "/..", "/.", "/", "/%2e%2E", "/..;", ";x", "%2f", "%2F..", "\\", "\\..", "%5c", ".", "%20", "%00",
    "#", "/%61", "/A", "/K.SQL", "%3f", "/%252e%252e",
];

/// What a rule covers.
enum Guard {
    /// The names of a prefix, and those of the routes inside that lift the rule.
    Prefix(Vec<&'static str>, Vec<Vec<&'static str>>),
    /// `when.path = '\.sql$'`.
    Extension,
    /// `when.path = '^/[^/]+/NAME(/|$)'`.
    Second(&'static str),
}

impl Guard {
    fn covers(&self, path: &str) -> bool {
        let names: Vec<_> = path.split('/').skip(1).collect();
        match self {
            Self::Prefix(prefix, open) => {
                names.starts_with(prefix) && !open.iter().any(|open| names.starts_with(open))
            }
            Self::Extension => path.ends_with(".sql"),
            Self::Second(name) => !names[0].is_empty() && names.get(1) == Some(name),
        }
    }
}

/// No request has what any rule asks for, so none may reach a path that one covers.
#[test]
fn no_request_reaches_a_guarded_path_or_leaves_a_rewrites_prefix() {
    let (backend, other) = (echo(), echo());
    let [own, other] = [&backend, &other].map(|it| format!("to = '{}'", it.url()));
    check(Setup::new(), &own, &other, 1000);
}

/// Each file holds its own path.
#[test]
fn no_request_gets_a_guarded_file() {
    let tried = "try_files = ['${request.path}', '${request.path}.sql', '${request.path}/']";
    for more in ["", tried] {
        let (mut setup, mut folders) = (Setup::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for path in ["index.html", "k.sql", "c.sql"].map(|name| format!("{folder}/{name}")) {
                setup = setup.file(&format!("www{path}"), &path);
            }
            if folder.len() < "/a/b/c/a".len() {
                folders.extend(NAMES[..3].iter().map(|name| format!("{folder}/{name}")));
            }
        }
        check(setup, &format!("root = 'www'\n{more}"), "reply = 404", 250);
    }
}

/// The sites serve from `own`, and some of their routes from `other`. So many requests must `pass`.
fn check(setup: Setup, own: &str, other: &str, pass: usize) {
    let sites: Vec<_> = (0..)
        .filter_map(|seed| site(&mut Rng::with_seed(seed), other, own.starts_with("root")))
        .take(SITES)
        .collect();
    let tables = sites.iter().enumerate().map(|(number, (routes, _))| {
        format!("[[site]]\nnames = 's{number}.p.test'\ncert = 'all.pem'\n{own}\n{routes}")
    });
    let setup = setup.cert("all.pem", Key::P256, &["localhost", "*.p.test"]);
    let server = setup
        .file("users", USERS)
        .config(String::from_iter(tables))
        .start();
    let (client, rng) = (RawHttp1::send(&server, ""), &mut Rng::with_seed(1));
    let (mut refused, mut passed, mut rewritten) = (0, 0, 0);
    for (number, (routes, guards)) in sites.iter().enumerate() {
        for _ in 0..REQUESTS {
            let (asked, hop) = (path(rng), pick(rng, &["a", "b", "..", "a/b", "k.sql"]));
            let fields = format!("Host: s{number}.p.test\r\nX-Hop: {hop}\r\n");
            client.write(format!("GET {asked} HTTP/1.1\r\n{fields}\r\n"));
            let response = client.response();
            if response.status != 200 {
                assert!(matches!(response.status, 301 | 400..=404), "{response:?}");
                refused += 1;
                continue;
            }
            let (sent, base) = (response.text(), response.fields.get("x-base"));
            let story = || format!("{asked} with {hop} became {sent} at\n{routes}");
            for reading in readings(sent).iter().chain([&nginx(&asked)]) {
                assert!(
                    !guards.iter().any(|it| it.covers(reading)),
                    "{reading}: {}",
                    story()
                );
            }
            let is_inside =
                |it: &String| base.is_none_or(|base| format!("{it}/").starts_with(base));
            assert!(readings(sent).iter().all(is_inside), "{}", story());
            passed += 1;
            rewritten += usize::from(sent != asked);
        }
    }
    assert!(
        refused > 500 && passed > pass && rewritten > pass / 4,
        "{refused} {passed} {rewritten}"
    );
}

/// `None` if it `has_files`, and may be refused for showing a guarded route's under another path.
fn site(rng: &mut Rng, other: &str, has_files: bool) -> Option<(String, Vec<Guard>)> {
    let (mut routes, mut guards, mut taken) = (Vec::new(), Vec::new(), Vec::new());
    let mut locked: Vec<Vec<&str>> = Vec::new();
    let (mut opened, mut moved) = (Vec::new(), Vec::new());
    for _ in 0..rng.u8(3..9) {
        let prefix = names(rng, 1..3);
        let rule = pick(
            rng,
            &["deny = 'all'", "basic_auth = 'users'", "internal = true"],
        );
        let base: String = names(rng, 0..3)
            .iter()
            .map(|name| format!("/{name}"))
            .collect();
        let rewrite =
            |to: &str| format!("rewrite = '{base}/{to}'\nresponse_headers.set.X-Base = '{base}/'");
        let (is_new, at) = (
            !taken.contains(&prefix),
            format!("path = '/{}'", prefix.join("/")),
        );
        routes.push(match rng.u8(..10) {
            0 | 1 if is_new => {
                match rule.starts_with("basic_auth") {
                    true => locked.push(prefix.clone()),
                    false => guards.push(Guard::Prefix(prefix.clone(), Vec::new())),
                }
                taken.push(prefix);
                format!("{at}\n{rule}")
            }
            2..=4 if is_new => {
                let lifts = rng.bool();
                moved.push(prefix.clone());
                opened.extend(lifts.then(|| prefix.clone()));
                taken.push(prefix);
                let to = pick(rng, &["", "", "${header.x-hop}/"]);
                format!(
                    "{at}\n{}\n{}",
                    rewrite(to),
                    if lifts { "basic_auth = false" } else { "" }
                )
            }
            5 => {
                guards.push(Guard::Extension);
                format!("when.path = '\\.sql$'\n{rule}")
            }
            6 => {
                guards.push(Guard::Second(prefix[0]));
                format!("when.path = '^/[^/]+/{}(/|$)'\n{rule}", prefix[0])
            }
            7 => format!(
                "{at}\nwhen.header.X-Hop = '(.*)'\n{}",
                rewrite("${match.1}")
            ),
            _ => format!(
                "when.path = '^/{}(.*)'\n{}",
                prefix[0],
                rewrite("${match.1}")
            ),
        });
    }
    let mut closed = taken.iter().filter(|it| !moved.contains(it));
    if has_files && closed.any(|it| moved.iter().any(|moved| moved.starts_with(it))) {
        return None;
    }
    if rng.bool() {
        routes.push(format!("when.header.X-Hop = '^b$'\n{other}"));
    }
    if rng.u8(..4) == 0 && !opened.is_empty() {
        routes.push("path = '/'\nbasic_auth = 'users'".into());
        locked.push(Vec::new());
    }
    for prefix in locked {
        let inside = opened.iter().filter(|open| open.starts_with(&prefix));
        let inside = inside.cloned().collect();
        guards.push(Guard::Prefix(prefix, inside));
    }
    Some((
        routes
            .iter()
            .map(|route| format!("[[site.route]]\n{route}\n"))
            .collect(),
        guards,
    ))
}

fn path(rng: &mut Rng) -> String {
    let pieces = (0..rng.u8(1..6)).map(|_| match rng.u8(..3) {
        0 => pick(rng, &ODD_PIECES).into(),
        _ => format!("/{}", pick(rng, &NAMES)),
    });
    let path: String = pieces.collect();
    format!("/{}", path.strip_prefix('/').unwrap_or(&path))
}

fn names(rng: &mut Rng, count: std::ops::Range<u8>) -> Vec<&'static str> {
    (0..rng.u8(count)).map(|_| pick(rng, &NAMES[..3])).collect()
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

/// What a server that takes it as it is, nginx, Tomcat, IIS and Node's `URL` make of `target`.
fn readings(target: &str) -> [String; 5] {
    let whole = target.split('?').next().unwrap();
    let path = whole.split('#').next().unwrap();
    let each = |path: &str, change: fn(&str) -> &str| {
        Vec::from_iter(path.split('/').map(change)).join("/")
    };
    let tomcat = nginx(&each(path, |name| name.split(';').next().unwrap()));
    let iis = nginx(&decode(path).replace('\\', "/").replace('%', "%25")).to_lowercase();
    let iis = each(iis.split('\0').next().unwrap(), |name| {
        name.trim_end_matches(['.', ' '])
    });
    let url = path
        .replace('\\', "/")
        .replace("%2e", ".")
        .replace("%2E", ".");
    let node = match url.strip_prefix("//") {
        Some(rest) => format!(
            "/{}",
            rest.trim_start_matches('/')
                .split_once('/')
                .unwrap_or_default()
                .1
        ),
        None => url,
    };
    [
        whole.into(),
        nginx(path),
        tomcat,
        iis,
        resolve(&node, false),
    ]
}

fn nginx(path: &str) -> String {
    resolve(&decode(path), true)
}

fn resolve(path: &str, merges_slashes: bool) -> String {
    let mut kept = Vec::new();
    for name in path.split('/').skip(1) {
        match name {
            ".." => drop(kept.pop()),
            "." => {}
            "" if merges_slashes => {}
            _ => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}

fn decode(path: &str) -> String {
    let mut pieces = path.split('%');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |decoded, piece| {
        match piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
        {
            Some(byte) => format!("{decoded}{}{}", char::from(byte), &piece[2..]),
            None => format!("{decoded}%{piece}"),
        }
    })
}

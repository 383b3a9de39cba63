//! Which `when` route takes a request, and which requests its rules cover.

use super::*;

#[test]
fn the_longest_prefix_wins_and_then_the_first_whose_conditions_hold() {
    let site = r#"reply = "site"
        [[site.route]]
        path = "/api"
        reply = "api"
        [[site.route]]
        when.path = ['^/a', '\.(png|css)$']
        reply = "static ${match.1}"
        [[site.route]]
        path = "/api"
        when.method = ["post", "PUT"]
        when.header.X-Beta = true
        reply = "beta"
        [[site.route]]
        path = "/api"
        when.method = "POST"
        reply = "write"
        [[site.route]]
        path = "/api/v2"
        when.query.user = '^(?<name>[a-z ]+)$'
        when.header.Host = ':7$'
        when.not.header.X-Old = '^1$'
        reply = "v2 ${match.name}"
        [[site.route]]
        path = "/read"
        when.method = "GET"
        when.query.raw = false
        reply = 204"#;
    let v2 = |query: &str| Message::get(&format!("/api/v2?{query}")).host("localhost:7");
    #[rustfmt::skip]
    assert_outcomes(&Setup::site("", site).start(), &[
        (Message::get("/a/b%2Epng"), "static png"),
        (Message::get("/b.png"), "site"),
        (Message::get("/a?.png"), "site"),
        (Message::get("/api/a.png"), "api"),
        (Message::post("/api/a").field("x-beta", ""), "beta"),
        (Message::post("/api/v2"), "write"),
        (Message::get("/api").field("x-beta", "1"), "api"),
        (v2("user=1&us%65r=a+b"), "v2 a b"),
        (v2("user=a").field("x-old", "0"), "v2 a"),
        (v2("user=a").field("x-old", "1"), "api"),
        (v2("user=A"), "api"),
        (Message::request("HEAD", "/read"), "204"),
        (Message::get("/read?raw"), "site"),
    ]);
}

#[test]
fn many_routes_keep_their_order_and_their_rules() {
    let route = |number| match number % 50 {
        0..40 => format!("when.path = '^/p{number}(/|$)'"),
        _ => format!("when.header.X-N = '^{number}$'"),
    };
    let routes = (0..200).map(|number| {
        let rule = if number % 2 == 1 { "deny = 'all'" } else { "" };
        format!(
            "[[site.route]]\n{}\nreply = 'r{number}'\n{rule}\n",
            route(number)
        )
    });
    let site = format!("reply = 'site'\n{}", String::from_iter(routes));
    #[rustfmt::skip]
    assert_outcomes(&Setup::site("", &site).start(), &[
        (Message::get("/p0"), "r0"),
        (Message::get("/p188/a"), "r188"),
        (Message::get("/p188").field("x-n", "42"), "r42"),
        (Message::get("/p2").field("x-n", "42"), "r2"),
        (Message::get("/p2").field("x_n", "143"), "403"),
        (Message::get("/P133"), "403"),
        (Message::get("/p200"), "site"),
    ]);
}

#[test]
fn its_rules_cover_all_that_may_meet_its_conditions_whichever_route_serves() {
    let site = r#"to = "ECHO"
        [[site.route]]
        when.header.X-Beta = true
        [[site.route]]
        path = "/open"
        basic_auth = false
        [[site.route]]
        when.path = '\.sql$'
        basic_auth = "users"
        [[site.route]]
        when.path = '^/secret/.+$'
        when.not.path = '\.css$'
        deny = "all"
        [[site.route]]
        path = "/ro"
        when.not.method = "GET"
        deny = "all"
        [[site.route]]
        path = "/wiki"
        when.not.query.do = '^view$'
        deny = "all"
        [[site.route]]
        when.query.debug_on = true
        deny = "all"
        [[site.route]]
        when.path = '^/hidden\.php$'
        reply = 404"#;
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    #[rustfmt::skip]
    assert_gets(&server, &[
        ("/open/a.sql", "401"), ("/a.SQL", "401"), ("/a.sql/", "401"), ("/a.sql.", "401"),
        ("/a.sql.gz", "401"), ("/a.s%71l", "401"), ("/a.sql%00.png", "401"), ("/a.sql;b", "400"),
        ("/a.sqlite", "/a.sqlite"),
        ("/secret/%0A", "403"), ("/secret/%FF", "403"), ("/secret/a%00.css", "403"),
        ("/secret/a;.css", "400"), ("/secret/../a", "400"), ("/secret/a.css", "/secret/a.css"),
        ("/wiki?do=view", "/wiki?do=view"), ("/wiki?do=view&do=edit", "403"),
        ("/wiki?do=view&a=b;DO=edit", "403"), ("/wiki", "403"),
        ("/?debug.on%5B%5D=1", "403"), ("/?debug=on", "/?debug=on"),
        ("/hidden.php", "404"), ("/hidden.php;a", "400"), ("//a/hidden.php", "400"),
    ]);
    #[rustfmt::skip]
    assert_outcomes(&server, &[
        (Message::get("/a.sql").field("x-beta", "1"), "401"),
        (Message::get("/a.sql").field("authorization", ANN), "/a.sql"),
        (Message::get("/ro"), "/ro"),
        (Message::post("/ro/a"), "403"),
    ]);
}

#[test]
fn it_adds_a_rule_and_replaces_none() {
    let site = "reply = 'in'\nallow = '10.0.0.0/8'
        [[site.route]]\nwhen.method = 'POST'\nallow = ['10.1.0.0/16', '11.0.0.0/8']";
    let from = |client| Message::post("/").field("x-forwarded-for", client);
    let rows = [
        (from("10.1.0.1"), "in"),
        (from("10.2.0.1"), "403"),
        (from("11.0.0.1"), "403"),
    ];
    assert_outcomes(
        &Setup::site("trusted_proxies = '127.0.0.1'", site).start(),
        &rows,
    );
}

#[test]
fn a_file_keeps_its_rules_under_every_path() {
    let site = r#"root = "www"
        [[site.route]]
        when.path = '^/docs/.*\.(pdf|html)$'
        basic_auth = "users"
        [[site.route]]
        path = "/mirror"
        root = "www/docs"
        [[site.route]]
        path = "/members"
        root = "data/private"
        basic_auth = "users"
        [[site.route]]
        when.path = '^/(private|public)/'
        root = "data"
        [[site.route]]
        path = "/dl/"
        root = "data"
        rewrite = "/""#;
    let files = [
        "www/docs/a.pdf",
        "www/docs/a.txt",
        "www/docs/index.html",
        "data/private/b",
        "data/public/c",
    ];
    let setup = files
        .iter()
        .fold(echoing("", site).0, |setup, file| setup.file(file, "file"));
    let server = setup.start();
    #[rustfmt::skip]
    assert_gets(&server, &[
        ("/docs/a.pdf", "401"), ("/docs/", "401"), ("/docs/a.txt", "file"),
        ("/mirror/a.pdf", "401"), ("/mirror/", "401"), ("/mirror/a.txt", "file"),
        ("/private/b", "401"), ("/public/c", "file"),
        ("/dl/private/b", "401"), ("/dl/public/c", "file"),
    ]);
    let as_ann = Message::get("/dl/private/b").field("authorization", ANN);
    assert_outcomes(&server, &[(as_ann, "file")]);
}

#[test]
fn a_public_folder_may_have_an_internal_path_too() {
    let site = "root = 'www'
        [[site.route]]\npath = '/downloads/'\nroot = 'www'\ninternal = true
        [[site.route]]\nwhen.path = 'css$'\nroot = 'www'";
    let server = Setup::site("", site)
        .file("www/a", "a")
        .file("www/b.css", "b")
        .start();
    assert_gets(
        &server,
        &[("/a", "a"), ("/b.css", "b"), ("/downloads/a", "404")],
    );
}

#[test]
fn one_that_names_no_answer_varies_the_plain_route_of_its_path() {
    let site = "reply = 'site'
        [[site.route]]\npath = '/api/'\nwhen.method = 'POST'\nbasic_auth = 'users'
        request_headers.set.X-B = 'own'
        [[site.route]]\npath = '/api/'\nto = 'ECHO'\nrewrite = '/v2/'
        request_headers.set = { X-A = 'plain', X-B = 'plain' }
        [[site.route]]\npath = '/api/'\nwhen.method = 'PUT'\nto = 'ECHO'
        [[site.route]]\npath = '/docs'\nroot = 'www'
        [[site.route]]\npath = '/docs'\nwhen.path = 'css$'\nresponse_headers.set.X-C = '1'";
    let (setup, _backend) = echoing("", site);
    let server = setup.file("www/a.css", "css").start();
    for (request, body, headers) in [
        (
            Message::post("/api/a").field("authorization", ANN),
            "/v2/a",
            [Some("plain"), Some("own"), None],
        ),
        (Message::request("PUT", "/api/a"), "/api/a", [None; 3]),
        (Message::get("/docs/a.css"), "css", [None, None, Some("1")]),
    ] {
        let response = Version::Http2.fetch(&server, &request);
        let seen = ["seen-x-a", "seen-x-b", "x-c"].map(|name| response.fields.get(name));
        assert_eq!((response.text(), seen), (body, headers));
    }
}

#[test]
fn a_rule_for_a_host_covers_its_other_spellings() {
    let site = r"reply = 'in'
        [[site.route]]
        when.header.Host = '^a\.test$'
        deny = 'all'";
    let rows = [("A.test.:443", "403"), ("b.test", "in")];
    let rows = rows.map(|(host, wanted)| (Message::get("/").host(host), wanted));
    assert_outcomes(&Setup::site("", site).start(), &rows);
}

#[test]
fn a_rule_for_a_query_holds_wherever_a_backend_ends_it() {
    let site = "to = 'ECHO'
        [[site.route]]\nwhen.query.debug = true\ndeny = 'all'
        [[site.route]]\nwhen.query.do = '^delete$'\ndeny = 'all'
        [[site.route]]\npath = '/wiki'\nwhen.not.query.do = '^view$'\ndeny = 'all'";
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    #[rustfmt::skip]
    let rows = [
        ("/?debug#", 403), ("/?do=delete#a", 403), ("/?do=delete%00a", 403), ("/?do=delete%23", 200),
        ("/wiki?a=#&do=view", 403), ("/wiki/#?do=view", 403), ("/wiki?do=view&a=#", 200),
    ];
    let got = rows.map(|(target, _)| (target, get_raw(&server, target).status));
    assert_eq!(got, rows);
}

//! What each variable is, and that a client's text stays text.

use super::*;

#[test]
fn headers_get_each_variable() {
    let site = r#"names = ["localhost", "b.test"]
        to = "ECHO"
        basic_auth = "users"
        response_headers.set.X-Back = "${request.method} ${header.x-a} ${client.user} ${request.id}"
        [site.request_headers.set]
        Host = "${request.host}.internal:${query.port:-81}"
        X-A = "replaced"
        X-Real-IP = "${client.address}"
        X-Chain = "${client.forwarded_for} / ${client.peer}"
        X-Server = "${request.scheme}://${server.name}:${server.port} ${request.authority}"
        X-Parts = "${request.path} ${request.query} ${request.url}"
        X-Named = "${header.X-A}|${query.b}|${cookie.c}"
        X-Tls = "${tls.version} ${tls.server_name} ${tls.client.verify} ${request.protocol}"
        X-Id = "${request.id}"
        X-Numbers = "${client.port} ${time.unix}"
        X-Empty = "${header.missing}""#;
    let (setup, _backend) = echoing("trusted_proxies = '127.0.0.1'", site);
    let server = setup.start();
    let request = Message::get("/x/../a%20b?b=1+%32&b=3").host("LocalHost:7");
    let fields = [
        ("authorization", ANN),
        ("x-forwarded-for", "192.0.2.9"),
        ("x-a", "1"),
        ("x-a", "2"),
        ("x-empty", "forged"),
        ("cookie", "cc=0; c=3"),
    ];
    let request =
        (fields.iter()).fold(request, |request, (name, value)| request.field(name, value));
    for (version, protocol) in Version::each().zip(["1.1", "2.0", "3.0"]) {
        let fields = version.fetch(&server, &request).fields;
        let id = fields.get("seen-x-id").unwrap();
        assert_eq!(id.len(), 32);
        let port = server.address.port();
        for (name, wanted) in [
            ("seen-host", "localhost.internal:81"),
            ("seen-x-real-ip", "192.0.2.9"),
            ("seen-x-chain", "192.0.2.9, 127.0.0.1 / 127.0.0.1"),
            (
                "seen-x-server",
                &format!("https://localhost:{port} LocalHost:7"),
            ),
            ("seen-x-parts", "/a%20b b=1+%32&b=3 /x/../a%20b?b=1+%32&b=3"),
            ("seen-x-named", "1, 2|1 2|3"),
            (
                "seen-x-tls",
                &format!("TLSv1.3 localhost NONE HTTP/{protocol}"),
            ),
            ("x-back", &format!("GET 1, 2 ann {id}")),
        ] {
            assert_eq!(fields.get(name), Some(wanted), "{name}");
        }
        assert_eq!(fields.get("seen-x-empty"), None);
        let (port, time) = fields
            .get("seen-x-numbers")
            .unwrap()
            .split_once(' ')
            .unwrap();
        assert!(port.parse::<u16>().unwrap() > 0 && time.parse::<f64>().unwrap() > 1.7e9);
    }
}

#[test]
fn plain_http_has_its_scheme_and_no_tls() {
    let site = "[[site]]\nlisten = '127.0.0.1:0'\ntls = false
        reply = '${request.scheme} ${server.port} ${tls.version:-none}${tls.client.verify}'";
    let server = Setup::new().config(site).start();
    let response = Version::Http1
        .plain(dial(server.address))
        .fetch(&Message::get("/"));
    assert_eq!(
        response.text(),
        format!("http {} none", server.address.port())
    );
}

#[test]
fn a_clients_text_stays_inside_its_header() {
    let site = r#"to = "ECHO"
        [[site.route]]
        when.path = '^/u/(?<id>.*)'
        request_headers.set = { X-Id = "${match.id}", Host = "${query.host:-a}.test" }
        [site.route.response_headers.set]
        Set-Cookie = "id=${match.id}; Path=/"
        Content-Disposition = 'attachment; filename="${match.id}"'
        Location = "/${match.id}""#;
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    for version in Version::each() {
        let fields = version
            .fetch(&server, &Message::get("/u/%5Ca%22;b%0D%0AEvil:%201"))
            .fields;
        for (name, wanted) in [
            ("seen-x-id", r#"\a";b%0D%0AEvil: 1"#),
            ("set-cookie", "id=%5Ca%22%3Bb%0D%0AEvil:%201; Path=/"),
            (
                "content-disposition",
                r#"attachment; filename="\\a\";b%0D%0AEvil: 1""#,
            ),
            ("location", "/%5Ca%22;b%0D%0AEvil:%201"),
        ] {
            assert_eq!(fields.get(name), Some(wanted));
        }
        assert_eq!((fields.get("evil"), fields.get("seen-evil")), (None, None));
    }
    assert_gets(
        &server,
        &[("/u/a?host=b%0D%0Ac", "400"), ("/u/a?host=b/", "400")],
    );
}

#[test]
fn a_redirect_goes_only_where_the_operator_wrote() {
    let site = r#"redirect = "${request.scheme}://www.${request.host}${request.url}"
        [[site.route]]
        when.path = '^/go(.*)'
        redirect = "https://b.test${match.1}"
        [[site.route]]
        when.path = '^/local(.*)'
        redirect = "/${match.1}"
        [[site.route]]
        path = "/shop"
        redirect = "https://${query.name}.b.test"
        [[site.route]]
        path = "/in"
        redirect = { to = "https://sso.test/?next=${request.url}", keep_path = false }"#;
    let server = Setup::site("", site).start();
    #[rustfmt::skip]
    assert_gets(&server, &[
        ("/a%2Fb//c?d=%26", "to https://www.localhost/a%2Fb//c?d=%26"),
        ("/", "to https://www.localhost/"),
        ("/go/a%3Fb%23?c", "to https://b.test/a%3Fb%23?c"),
        ("/go.evil.test", "to https://b.test/.evil.test"),
        ("/go@evil.test", "to https://b.test/@evil.test"),
        ("/local//evil.test", "to /evil.test"),
        ("/local..", "400"),
        ("/shop/a?name=c", "to https://c.b.test/a?name=c"),
        ("/shop?name=evil.test/", "400"),
        ("/shop?name=evil.test%23", "400"),
        ("/in/a?b&c=d", "to https://sso.test/?next=/in/a%3Fb%26c%3Dd"),
    ]);
    assert_eq!(
        outcome(&get_raw(&server, "/local\\evil.test")),
        "to /%5Cevil.test"
    );
}

#[test]
fn a_reply_is_escaped_for_its_type() {
    let site = r#"reply = "${query.a}"
        [[site.route]]
        path = "/html"
        response_headers.set.Content-Type = "text/html"
        [[site.route]]
        path = "/json"
        reply = '{"a":"${query.a}"}'
        response_headers.set.Content-Type = "application/json""#;
    let rows = [
        ("/?a=%3C%22", "<\""),
        ("/html?a=%3C%22", "&#60;&#34;"),
        ("/json?a=%3C%22", r#"{"a":"\u003c\u0022"}"#),
    ];
    assert_gets(&Setup::site("", site).start(), &rows);
}

#[test]
fn a_dollar_that_is_no_variable_stays() {
    let site = r#"reply = 'a$$b $5 $filter ${$}host $${client.address} ${SECRET} $${'"#;
    let setup = Setup::site("", site).after("export SECRET='$host${request.id}${$}'");
    let wanted = "a$$b $5 $filter $host ${client.address} $host${request.id}${$} ${";
    assert_gets(&setup.start(), &[("/", wanted)]);
}

#[test]
fn some_headers_are_only_for_success_and_a_refusal_has_the_others() {
    let site = r#"reply = "ok"
        response_headers.on_success.set = { Cache-Control = "max-age=60", X-A = "${query.a}" }
        [[site.route]]
        path = "/closed"
        deny = "all"
        response_headers.add.X-B = "${request.path}""#;
    let server = Setup::site("", site).start();
    for (target, wanted) in [
        ("/?a=1", [Some("max-age=60"), Some("1"), None]),
        ("/closed?a=1", [None, None, Some("/closed")]),
    ] {
        let fields = Version::Http2.fetch(&server, &Message::get(target)).fields;
        assert_eq!(
            ["cache-control", "x-a", "x-b"].map(|name| fields.get(name)),
            wanted
        );
    }
}

//! A backend's URLs and cookies on their way back.

use super::*;

/// Each row is a target, what the backend sends in `name`, and what the client gets.
#[track_caller]
fn assert_mapped(site: &str, name: &str, rows: &[(&str, &str, &str)]) {
    let (setup, backend) = echoing("", site);
    let server = setup.start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (target, sent, wanted) in rows {
            let [sent, wanted] = [sent, wanted].map(|it| it.replace("ECHO", backend.url()));
            let response =
                client.fetch(&Message::get(target).field(&format!("x-send-{name}"), &sent));
            assert_eq!(response.fields.get(name), Some(&*wanted), "{target} {sent}");
        }
    }
}

const ROUTES: &str = "to = 'ECHO'
    [[site.route]]\npath = '/usual/'\nrewrite = '/v2/'
    [[site.route]]\npath = '/all/'\nrewrite = { to = '/', map_back = true }
    [[site.route]]\npath = '/none/'\nrewrite = { to = '/', map_back = false }
    [[site.route]]\npath = '/same/'\nrewrite = { map_back = true }
    [[site.route]]\nwhen.path = '^/u/(.*)'\nrewrite = { to = '/user/${match.1}', map_back = true }";

#[test]
fn a_location_is_mapped_back() {
    #[rustfmt::skip]
    assert_mapped(ROUTES, "location", &[
        ("/plain", "ECHO/a", "ECHO/a"),
        ("/usual/a", "ECHO/v2/b%2F?c#d", "/usual/b%2F?c#d"),
        ("/usual/a", "ECHO/v22", "ECHO/v22"),
        ("/usual/a", "/v2/b", "/v2/b"),
        ("/all/a", "/login?next=/a", "/all/login?next=/a"),
        ("/all/a", "ECHO", "https://localhost/all/"),
        ("/all/a", "http://LOCALHOST:80/b", "https://localhost/all/b"),
        ("/all/a", "https://localhost.evil.test/b", "https://localhost.evil.test/b"),
        ("/all/a", "b/c", "b/c"),
        ("/none/a", "ECHO/b", "ECHO/b"),
        ("/same/a", "http://localhost/b", "https://localhost/b"),
        ("/same/a", "/\\evil.test", "/%5Cevil.test"),
        ("/u/7/a", "/user/8", "/u/8"),
    ]);
    assert_mapped(
        ROUTES,
        "refresh",
        &[("/all/a", "5; URL=/b", "5; URL=/all/b")],
    );
    let rows = [("/a", "ECHO/v2//evil.test", "/evil.test")];
    assert_mapped("to = 'ECHO'\nrewrite = '/v2'", "location", &rows);
}

#[test]
fn a_cookies_path_is_mapped_back() {
    #[rustfmt::skip]
    assert_mapped(ROUTES, "set-cookie", &[
        ("/usual/a", "a=b; Path=/v2/", "a=b; Path=/v2/"),
        ("/all/a", "a=b; Path=/; Secure", "a=b; Path=/all; Secure"),
        ("/all/a", "path=/;path=/c/; Domain=127.0.0.1", "path=/; Path=/all/c/"),
        ("/all/a", "a=b; Domain=b.test", "a=b; Domain=b.test"),
        ("/all/a", "__Host-a=b; Path=/", "__Host-a=b; Path=/"),
    ]);
}

#[test]
fn cookies_get_the_flags_that_they_lack() {
    let site =
        "to = 'ECHO'\nresponse_cookies = { secure = true, http_only = true, same_site = 'lax' }
        [[site.route]]\npath = '/named'\nresponse_cookies = { secure = true, names = 'id' }
        [[site.route]]\npath = '/off'\nresponse_cookies = {}";
    #[rustfmt::skip]
    assert_mapped(site, "set-cookie", &[
        ("/", "secure=httponly;", "secure=httponly; Secure; HttpOnly; SameSite=Lax"),
        ("/", "a=b; SECURE;samesite=Strict", "a=b; SECURE;samesite=Strict; HttpOnly"),
        ("/named", "id=1", "id=1; Secure"),
        ("/named", "other=1", "other=1"),
        ("/off", "a=b", "a=b"),
    ]);
    let (setup, _backend) = echoing("", site);
    let request = Message::get("/named").field("x-send-set-cookie", "a=1");
    let request = request.field("x-send-set-cookie", "id=2");
    let fields = Version::Http2.fetch(&setup.start(), &request).fields;
    assert_eq!(fields.all("set-cookie"), ["a=1", "id=2; Secure"]);
}

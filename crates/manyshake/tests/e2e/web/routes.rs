//! Which site and which route a request goes to.

use crate::support::http::{HttpBackend, Message, Version};
use crate::support::*;

/// Each row has a host, a target, and the backend's name or the status.
fn assert_routes(site: &str, rows: &[(&str, &str, &str)]) {
    let backends = ["A", "B", "C"].map(|name| (name, HttpBackend::saying(name)));
    let site = backends
        .iter()
        .fold(site.to_owned(), |site, (name, backend)| {
            site.replace(
                &format!("to = {name}"),
                &format!("to = '{}'", backend.url()),
            )
        });
    let server = Setup::site("", &site).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for &(host, target, wanted) in rows {
            let response = client.fetch(&Message::get(target).host(host));
            let got = match response.status {
                200 => response.text().into(),
                status => status.to_string(),
            };
            assert_eq!(got, wanted, "{host}{target}");
        }
    }
}

#[test]
fn the_host_and_then_the_longest_prefix_choose_the_route() {
    assert_routes(
        "[[site.route]]\npath = '/api'\nto = A\n\
         [[site.route]]\npath = '/api/v2/'\nto = B\n\
         [[site.route]]\nhost = '*.shop.test'\nto = C",
        &[
            ("localhost", "/api?x", "A"),
            ("localhost", "/api/v2", "A"),
            ("localhost", "/api/v2/x", "B"),
            ("localhost", "/apis", "404"),
            ("localhost", "/API", "404"),
            ("A.Shop.test:443", "/api", "C"),
            ("a.shop.test.", "/api", "C"),
            ("a.b.shop.test", "/api", "A"),
        ],
    );
}

#[test]
fn a_path_that_can_be_read_as_another_routes_gets_400() {
    let refused = [
        "/x/../admin/",
        "/admin/../x",
        "//admin/",
        "/admin%2fx",
        "/admin;a/x",
    ];
    let mut rows = refused.map(|path| ("a", path, "400")).to_vec();
    rows.extend([
        ("a", "/x/../y%2f//;?/../admin/", "A"),
        ("a", "/admin/x/../y", "B"),
    ]);
    assert_routes("to = A\n[[site.route]]\npath = '/admin/'\nto = B", &rows);
}

#[test]
fn a_host_of_another_site_gets_421() {
    assert_routes(
        "to = A\n[[site]]\nnames = ['other.test', '*.other.test']\nto = B",
        &[
            ("other.test", "/", "421"),
            ("OTHER.test.:443", "/", "421"),
            ("a.other.test", "/", "421"),
            ("localhost", "/", "A"),
            ("unknown.test", "/", "A"),
        ],
    );
}

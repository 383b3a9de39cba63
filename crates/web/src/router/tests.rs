use super::*;
use crate::{AccessRules, AddressSet, HeaderPolicy};
use manyshake_http::Method;

const OFFICE: &str = "10.0.0.0/8";

/// `name` is a path, or a host and a path. With `allow`, only that network gets in.
fn route(name: &str, allow: Option<&str>) -> Route {
    let (host, prefix) = name.split_at(name.find('/').unwrap_or(0));
    let scope = RouteScope::new(Pattern::new(host).ok(), prefix.into());
    let allow = allow.map(|network| AddressSet::new(&[network.parse().unwrap()]));
    let access = allow.map(|allow| AccessRules::new(&scope, &[], Some(allow), None).unwrap());
    Route::new(
        scope,
        RouteHandler::Welcome,
        HeaderPolicy::default(),
        access,
    )
}

fn router(routes: &[(&str, Option<&str>)]) -> Result<HttpRouter, (Option<usize>, Error)> {
    let routes = routes.iter().map(|&(name, allow)| route(name, allow));
    HttpRouter::new(route("", None), routes.collect())
}

fn chosen(router: &HttpRouter, host: &str, target: &str) -> Option<String> {
    let request = Request::new(Method::GET, target.into(), host.into());
    Some(router.choose(&request)?.scope.to_string())
}

#[test]
fn the_narrowest_host_wins_and_then_the_longest_prefix() {
    let names = ["/api", "/api/v2/", "*.a.test/api", "www.a.test/"];
    let router = router(&names.map(|name| (name, None))).unwrap();
    for (host, target, expected) in [
        ("b.test", "/api?x=/api/v2/", "/api"),
        ("b.test", "/api/v2", "/api"),
        ("b.test", "/api/v2/x", "/api/v2/"),
        ("b.test", "/x/../%61pi/x", "/api"),
        ("b.test", "/apis", ""),
        ("M.a.test:443", "/api/v2/x", "*.a.test/api"),
        ("m.a.test", "/x", ""),
        ("www.a.test", "/api/v2/x", "www.a.test/"),
    ] {
        assert_eq!(
            chosen(&router, host, target).unwrap(),
            expected,
            "{host}{target}"
        );
    }
}

#[test]
fn a_path_that_could_get_round_a_rule_has_no_route() {
    let router = router(&[("/admin/", Some(OFFICE))]).unwrap();
    assert_eq!(chosen(&router, "a.test", "/x/..;/admin/"), None);
    assert_eq!(chosen(&router, "a.test", "/admin/../x"), None);
    assert_eq!(chosen(&router, "a.test", "/x/..;/y").unwrap(), "");
}

#[test]
fn an_error_names_its_route() {
    let routes = [("/a", None), ("/long", None), ("/a", None)];
    assert_eq!(router(&routes).err().unwrap().0, Some(2));
}

#[test]
fn a_reload_shuts_out_only_those_whom_the_route_could_not_let_in() {
    let earlier = router(&[("/a/", None)]).unwrap();
    let under_way = earlier.serving(&route("/a/", None).scope);
    let stranger = IpAddr::from([192, 0, 2, 1]);
    let shuts_out = |routes| {
        router(routes)
            .unwrap()
            .shuts_out(stranger, under_way, &earlier)
    };
    assert!(shuts_out(&[("/a/", Some(OFFICE))]));
    assert!(!shuts_out(&[("/b/", Some(OFFICE))]));
    assert!(!shuts_out(&[
        ("/a/", Some(OFFICE)),
        ("/a/open/", Some("192.0.2.0/24"))
    ]));
}

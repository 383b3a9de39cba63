//! The recipes for PHP, on a real php-fpm.

use super::rig::*;
use crate::support::http::*;
use crate::support::*;

#[test]
fn wordpress() {
    let files = [
        "index.php",
        "wp-login.php",
        "wp-config.php.bak",
        "wp-admin/index.php",
        "wp-content/uploads/a.jpg",
        "wp-content/uploads/shell.php",
        "wp-content/uploads/dir/index.php",
        ".htaccess",
    ];
    let site = Recipe::new("WordPress")
        .files("var/www/wordpress", &files)
        .start();
    site.assert_answers(&[
        ("/", "ran /index.php"),
        ("/2024/hello/?p=1", "ran /index.php"),
        ("POST /wp-login.php", "ran /wp-login.php"),
        ("/wp-admin", "301 /wp-admin/"),
        ("/wp-admin/", "ran /wp-admin/index.php"),
        ("/wp-content/uploads/a.jpg", "file wp-content/uploads/a.jpg"),
        ("/wp-content/uploads/shell.php", "403"),
        ("/wp-content/uploads/shell.php/a.jpg", "403"),
        ("/wp-content/uploads/dir/", "403"),
        ("/wp-content/uploads/a.jpg/x.php", "403"),
        ("/wp-config.php.bak", "ran /index.php"),
        ("/.htaccess", "ran /index.php"),
    ]);
    let post = site.get("/2024/hello/?p=1");
    let parameters = [
        ("got-request-uri", Some("/2024/hello/?p=1")),
        ("got-https", Some("on")),
        ("cache-control", None),
    ];
    assert_fields(&post, &parameters);
    assert_contains(post.fields.get("got-server-software").unwrap(), "nginx");
    let picture = site.get("/wp-content/uploads/a.jpg");
    assert_fields(
        &picture,
        &[("cache-control", Some("public, max-age=2592000"))],
    );
}

#[test]
fn laravel() {
    let files = ["index.php", "info.php", "app.css", "../.env"];
    let recipe = Recipe::new("Laravel").files("srv/shop/release-1/public", &files);
    std::os::unix::fs::symlink("release-1", recipe.path("srv/shop/current")).unwrap();
    let site = recipe.start();
    site.assert_answers(&[
        ("/orders/7", "ran /index.php"),
        ("DELETE /orders/7", "ran /index.php"),
        ("/app.css", "file app.css"),
        ("/info.php", "ran /index.php"),
        ("/../.env", "ran /index.php"),
    ]);
    let page = site.get("/orders?page=2");
    let fields = [
        ("got-query-string", Some("page=2")),
        ("x-frame-options", Some("SAMEORIGIN")),
        ("x-powered-by", None),
    ];
    assert_fields(&page, &fields);
    let script = page.fields.get("got-script-filename").unwrap();
    assert_contains(script, "/release-1/public/index.php");
}

#[test]
fn nextcloud() {
    let files = [
        "index.php",
        "remote.php",
        "ocs/v2.php",
        "apps/files/appinfo/app.php",
        "config/config.php",
        "data/ann/files/a.jpg",
        "dist/a.mjs",
        "occ",
    ];
    let site = Recipe::new("Nextcloud")
        .files("var/www/nextcloud", &files)
        .start();
    site.assert_answers(&[
        ("/apps/files/", "ran /index.php"),
        (
            "PROPFIND /remote.php/dav/files/ann/.hidden",
            "ran /remote.php",
        ),
        ("/ocs/v2.php/cloud/user", "ran /ocs/v2.php"),
        ("/apps/files/appinfo/app.php", "ran /index.php"),
        ("/dist/a.mjs", "file dist/a.mjs"),
        ("/data/ann/files/a.jpg", "403"),
        ("//data/ann/files/a.jpg", "403"),
        ("/config/config.php", "403"),
        ("/occ", "403"),
        ("/.user.ini", "403"),
        ("/.well-known/caldav", "301 /remote.php/dav/"),
        ("PROPFIND /.well-known/carddav", "308 /remote.php/dav/"),
        (
            "/.well-known/webfinger?a",
            "301 /index.php/.well-known/webfinger?a",
        ),
        ("/index.php/.well-known/webfinger", "ran /index.php"),
    ]);
    let windows = site.fetch(Message::get("/").field("user-agent", "DavClnt"));
    assert_eq!(summary(&windows), "302 /remote.php/webdav/");
    let upload = Message::request("PUT", "/remote.php/dav/files/ann/a%20b.jpg").body("picture");
    let fields = [
        ("got-path-info", Some("/dav/files/ann/a b.jpg")),
        ("got-content-length", Some("7")),
        ("got-front-controller-active", Some("true")),
        ("x-robots-tag", Some("noindex, nofollow")),
        ("cache-control", None),
    ];
    assert_fields(&site.fetch(upload), &fields);
    assert_fields(&site.get("/login"), &[("got-path-info", Some("/login"))]);
    let kept = [("cache-control", Some("public, max-age=15778463"))];
    assert_fields(&site.get("/dist/a.mjs"), &kept);
}

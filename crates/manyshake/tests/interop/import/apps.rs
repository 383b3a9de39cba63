//! The usual layouts of PHP applications, with a real php-fpm.

use super::request::Probe;
use super::{Pair, assert_reached};
use crate::php::Fpm;

const FILES: [&str; 9] = [
    "www/index.php",
    "www/tool.php",
    "www/a.css",
    "www/admin/index.php",
    "www/admin/tool.php",
    "www/uploads/tool.php",
    "www/uploads/index.php",
    "www/uploads/a.css",
    "www/.git/a.css",
];
const WORDS: [&str; 8] = [
    "index.php",
    "tool.php",
    "a.css",
    "admin",
    "admin",
    "uploads",
    "post",
    ".git",
];

/// `{php}` in `locations` passes a request on.
fn application(locations: &str) -> (Pair, Fpm) {
    let fpm = Fpm::new();
    let php = format!(
        "include /etc/nginx/fastcgi_params; fastcgi_param APP $scheme-app; fastcgi_hide_header X-Powered-By; fastcgi_pass {};",
        fpm.url.trim_start_matches("fastcgi://")
    );
    let server =
        format!("server {{ listen {{front}}; root {{dir}}/www; index index.php; {locations} }}");
    (Pair::new(&server.replace("{php}", &php), &FILES), fpm)
}

#[test]
fn any_script_runs_but_for_those_that_are_kept_out() {
    let (pair, _fpm) = application(
        r"location / { try_files $uri $uri/ /index.php?$args; }
          location ~ /\.(?!well-known) { deny all; }
          location ~* /uploads/.*\.php$ { return 403; }
          location ~ \.php$ { try_files $uri =404; fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name; {php} }",
    );
    let answers = pair.compare("site.test", &WORDS, 700, 5);
    let marks = [
        "200 ran:www/index.php GET /post",
        "200 ran:www/admin/index.php",
        "200 ran:www/tool.php",
        "200 file:www/a.css",
        "301",
        "403",
        "404",
    ];
    assert_reached(&answers, &marks);
}

#[test]
fn only_the_front_controller_runs() {
    let (pair, _fpm) = application(
        r"location / { try_files $uri /index.php$is_args$args; }
          location ~ ^/index\.php(/|$) {
              internal; fastcgi_split_path_info ^(.+\.php)(/.*)$;
              fastcgi_param SCRIPT_FILENAME $realpath_root$fastcgi_script_name; {php}
          }
          location ~ /\. { return 404; }
          location ~ \.php$ { return 404; }
          location /post/ { rewrite ^/post/(.*)$ /index.php?page=$1 last; }
          location /admin/ { fastcgi_param SCRIPT_FILENAME $document_root/admin/tool.php; {php} }",
    );
    let answers = pair.compare("site.test", &WORDS, 700, 6);
    assert_reached(
        &answers,
        &[
            "200 ran:www/index.php GET /post/",
            "200 ran:www/admin/tool.php",
            "200 file:www/a.css",
            "404",
        ],
    );
    assert_eq!(pair.same(&Probe::get("/index.php")).status, 404);
}

#[test]
fn scripts_that_are_not_listed_go_to_the_front_controller_with_their_path() {
    let (pair, _fpm) = application(
        r"location / { try_files $uri /index.php$uri$is_args$args; }
          location ~ ^/(?:\.|uploads) { return 404; }
          location ~ /\. { return 404; }
          location ~ \.php(?:$|/) {
              rewrite ^/(?!index\.php|admin/tool\.php) /index.php$uri;
              fastcgi_split_path_info ^(.+?\.php)(/.*)$; set $path_info $fastcgi_path_info;
              try_files $fastcgi_script_name =404;
              fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name; fastcgi_param PATH_INFO $path_info; {php}
          }",
    );
    let answers = pair.compare("site.test", &WORDS, 700, 7);
    let marks = [
        "200 ran:www/index.php GET /tool.php",
        "200 ran:www/admin/tool.php",
        "200 file:www/a.css",
        "404",
    ];
    assert_reached(&answers, &marks);
}

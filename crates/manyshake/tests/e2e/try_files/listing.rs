//! Listings of folders.

use super::{assert_gets, with_files};
use crate::support::assert_contains;
use crate::support::http::{Message, Version};
use std::fs;
use std::os::unix::fs::symlink;

fn links(page: &Message) -> Vec<&str> {
    let rests = page.text().split("href=\"").skip(1);
    rests.map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn a_listing_has_what_could_be_served_and_its_names_stay_text() {
    let site = "root = 'www'\nlisting = true\n\
        [[site.route]]\npath = '/closed/'\ndeny = 'all'\n\
        [[site.route]]\nwhen.path = '\\.sql$'\nallow = '192.0.2.1'\n\
        [[site.route]]\npath = '/gone.txt'\nreply = 404\n\
        [[site.route]]\npath = '/unlisted/'\nlisting = false";
    let names = "b.txt <i>&\"'.txt data:a?#%é .env closed/a dump.sql gone.txt <x>/a paged/index.html unlisted/a";
    let setup = with_files(site, names);
    fs::hard_link(setup.path("localhost.pem"), setup.path("www/key.txt")).unwrap();
    symlink("../ca.pem", setup.path("www/outside")).unwrap();
    let server = setup.start();
    let (markup, scheme) = ("%3Ci%3E%26%22%27.txt", "data%3Aa%3F%23%25%C3%A9");
    for version in Version::each() {
        let page = version.fetch(&server, &Message::get("/"));
        assert_eq!(
            links(&page),
            ["%3Cx%3E/", "paged/", "unlisted/", markup, "b.txt", scheme]
        );
        assert_contains(page.text(), ">&#60;i&#62;&#38;&#34;&#39;.txt</a><td>10<");
        let inner = version.fetch(&server, &Message::get("/%3Cx%3E/"));
        assert_eq!(links(&inner), ["../", "a"]);
        assert_contains(inner.text(), "<h1>Index of /&#60;x&#62;/</h1>");
        assert_eq!(
            version
                .fetch(&server, &Message::request("HEAD", "/"))
                .status,
            200
        );
    }
    let cases = [
        (&format!("/{scheme}")[..], "data:a?#%é"),
        ("/paged/", "paged/index.html"),
        ("/%3Cx%3E", "301"),
        ("/closed/", "403"),
        ("/unlisted/", "404"),
        ("/b.txt/", "404"),
    ];
    assert_gets(&server, &cases);
}

#[test]
fn a_huge_folder_is_cut_short() {
    let setup = with_files("root = 'www'\nlisting = true", "a");
    let name = |number: usize| setup.path(&format!("www/{number:0255}"));
    (0..4200).for_each(|number| fs::hard_link(setup.path("www/a"), name(number)).unwrap());
    let page = Version::Http2.fetch(&setup.start(), &Message::get("/"));
    assert!((4100..4200).contains(&links(&page).len()));
    assert_contains(page.text(), "more entries than are listed");
}

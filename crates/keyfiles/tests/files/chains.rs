use crate::support::*;

#[test]
fn any_order_with_duplicates_a_root_and_strangers() {
    let (site, folder) = (Site::new(), Folder::new());
    // Its authorities have the same names as the site's, and other keys.
    let stranger = Site::new();
    let ders = [
        &site.leaf,
        &site.leaf,
        &site.intermediate,
        &site.root,
        &stranger.intermediate,
        &stranger.root,
    ];
    let mut blocks: Vec<_> = ders
        .iter()
        .map(|der| certs(&[der]))
        .chain([site.server.key_pem()])
        .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        rng.shuffle(&mut blocks);
        let mut loaded = folder.load_one(blocks.concat()).unwrap();
        assert_says(&loaded.warnings.remove(0), &["middle is left out"]);
        site.assert_is(Ok(loaded), &round.to_string());
    }
}

#[test]
fn a_cross_signed_root_is_sent_while_it_is_valid() {
    let (old, mut new) = (Party::authority("Old"), Party::authority("New"));
    let server = Party::server("example.com");
    let (leaf, root) = (server.signed_by(&new), new.self_signed());
    let valid = new.valid(2020, 2035).signed_by(&old);
    let expired = new.valid(2020, 2025).signed_by(&old);
    let load = |ders: &[&Vec<u8>]| {
        Folder::new()
            .load_one(certs(ders) + &server.key_pem())
            .unwrap()
    };
    assert_eq!(
        chains(&load(&[&root, &expired, &valid, &leaf])),
        [[&leaf, &valid]]
    );
    assert_eq!(chains(&load(&[&leaf, &expired, &root])), [[&leaf]]);
    let loaded = load(&[&leaf, &expired]);
    assert_eq!(chains(&loaded), [[&leaf, &expired]]);
    assert_says(
        &loaded.warnings[0],
        &["site.pem", "intermediate", "expired on 2025-01-31"],
    );
}

#[test]
fn authorities_that_sign_each_other_appear_once() {
    let (a, b, server) = (
        Party::authority("A"),
        Party::authority("B"),
        Party::server("example.com"),
    );
    let (leaf, a_by_b, b_by_a) = (server.signed_by(&a), a.signed_by(&b), b.signed_by(&a));
    let loaded = Folder::new().load_one(certs(&[&b_by_a, &a_by_b, &leaf]) + &server.key_pem());
    assert_eq!(chains(&loaded.unwrap()), [[&leaf, &a_by_b, &b_by_a]]);
}

#[test]
fn the_newest_valid_renewal_is_served() {
    let mut server = Party::server("example.com");
    let periods = [(2020, 2021), (2028, 2040), (2030, 2031), (2031, 2050)];
    let [expired, older, newest, future] =
        periods.map(|(from, until)| server.valid(from, until).self_signed());
    let load = |ders: &[&Vec<u8>]| {
        Folder::new()
            .load_one(certs(ders) + &server.key_pem())
            .unwrap()
    };
    assert_eq!(
        chains(&load(&[&expired, &older, &newest, &future])),
        [[&newest]]
    );
    let loaded = load(&[&newest, &older]);
    assert_eq!(chains(&loaded), [[&newest]]);
    assert_says(&loaded.warnings[0], &["2040-01-31", "not served"]);
    assert_says(
        &load(&[&expired]).warnings[0],
        &["site.pem", "example.com", "expired on 2021-01-31"],
    );
    assert_says(
        &load(&[&future]).warnings[0],
        &["not yet valid", "2031-01-31"],
    );
}

#[test]
fn one_key_may_serve_different_names() {
    let a = Party::server("a.example");
    let first = a.self_signed();
    let b = Party {
        key: a.key,
        ..Party::server("b.example")
    };
    let loaded = Folder::new()
        .load_one(certs(&[&first]) + &b.combined())
        .unwrap();
    assert_eq!(names(&loaded), ["a.example", "b.example"]);
}

#[test]
fn each_site_keeps_the_chain_it_came_with() {
    let [old, root, middle] = ["Old", "Root", "Middle"].map(Party::authority);
    let (intermediate, cross) = (middle.signed_by(&root), root.signed_by(&old));
    let servers = ["a.example", "b.example", "c.example"].map(Party::server);
    let [a, b, c] = servers.each_ref().map(|server| server.signed_by(&middle));
    let folder = Folder::new();
    folder.put("a", certs(&[&a, &intermediate]) + &servers[0].key_pem());
    folder.put(
        "b",
        certs(&[&b, &intermediate, &cross]) + &servers[1].key_pem(),
    );
    folder.put("c", certs(&[&c]) + &servers[2].key_pem());
    let loaded = folder.load(&["."], &[]).unwrap();
    let expected = [
        vec![&a, &intermediate],
        vec![&b, &intermediate, &cross],
        vec![&c, &intermediate, &cross],
    ];
    assert_eq!(chains(&loaded), expected);
}

#[test]
fn a_leaf_that_links_to_a_missing_issuer_earns_a_warning() {
    let [root, middle] = ["Root", "Middle"].map(Party::authority);
    let mut server = Party::server("example.com");
    // Authority information access, with one caIssuers URI.
    let access = b"\x30\x16\x30\x14\x06\x08\x2b\x06\x01\x05\x05\x07\x30\x02\x86\x08http://a";
    let extension =
        rcgen::CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], access.into());
    server.params.custom_extensions.push(extension);
    let leaf = server.signed_by(&middle);
    let load = |ders: &[&Vec<u8>]| {
        Folder::new()
            .load_one(certs(ders) + &server.key_pem())
            .unwrap()
    };
    assert_says(&load(&[&leaf]).warnings[0], &["site.pem", "full chain"]);
    assert_eq!(load(&[&leaf, &middle.signed_by(&root)]).warnings, [""; 0]);
}

//! Compares the indexes with a search of every route, on random sites.

use super::*;
use crate::{AccessRules, AddressSet, FileServer, HeaderPolicy};
use fastrand::Rng;
use std::path::Path;
use std::ptr;

const HOSTS: [&str; 7] = ["", "", "", "a.test", "*.a.test", "x.a.test", "y.a.test"];
const NAMES: [&str; 12] = [
    "a",
    "a",
    "b",
    "b",
    "A",
    "a.gz",
    "a.",
    " a",
    "k",
    "\u{212a}",
    "index.html",
    "a\0b",
];
const FOLDERS: [&str; 6] = ["", "a", "a/b", "b", "b/a", "ab"];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn scope(rng: &mut Rng, names: &[&str]) -> RouteScope {
    let mut prefix: String = (0..rng.u8(..4))
        .map(|_| format!("/{}", pick(rng, names)))
        .collect();
    if prefix.is_empty() || rng.bool() {
        prefix.push('/');
    }
    RouteScope::new(Pattern::new(pick(rng, &HOSTS)).ok(), prefix.into())
}

/// Its routes serve folders beneath `root`, and most have `allow` or `deny`.
fn site(rng: &mut Rng, names: &[&str], root: &Path) -> HttpRouter {
    let mut scopes = vec![RouteScope::default()];
    scopes.extend((0..rng.u8(..10)).map(|_| scope(rng, names)));
    let mut routes = scopes.into_iter().map(|scope| {
        let files = FileServer::new(
            &root.join(pick(rng, &FOLDERS)),
            scope.stem(),
            Default::default(),
        );
        let handler = RouteHandler::Files(files.unwrap().into());
        let list = |is_set: bool| is_set.then(|| AddressSet::new(&["10.0.0.0/8".parse().unwrap()]));
        let (allow, deny) = (list(rng.u8(..4) > 0), list(rng.u8(..6) == 0));
        let access = AccessRules::new(&scope, handler.index(), allow, deny).ok();
        let access = access.filter(|access| !access.is_empty());
        Route::new(scope, handler, HeaderPolicy::default(), access)
    });
    HttpRouter::arrange(routes.next().unwrap(), routes.collect()).0
}

fn for_each_site(names: &[&str], mut check: impl FnMut(&mut Rng, &HttpRouter)) {
    let root = tempfile::tempdir().unwrap();
    for folder in FOLDERS {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let router = site(rng, names, root.path());
        check(rng, &router);
    }
}

#[test]
fn the_route_and_the_rules_of_a_path_are_those_that_a_search_finds() {
    for_each_site(&NAMES, |rng, router| {
        for _ in 0..40 {
            let asked = scope(rng, &NAMES);
            let (host, paths) = (
                asked.host.as_ref(),
                [asked.prefix.clone(), scope(rng, &NAMES).prefix],
            );
            let first = router.iter().find(|route| route.scope.encloses(&asked));
            assert!(ptr::eq(router.serving(&asked), first.unwrap()), "{asked}");

            let has = |set: &&AccessRules| {
                let has_path = |path: &Vec<u8>| set.scope.has_path(path) || set.lenient.has(path);
                set.scope.has_host(host) && paths.iter().any(has_path)
            };
            let searched = router.access.sets.iter().filter(has).map(ptr::from_ref);
            let indexed = router
                .access
                .matching(host, &paths, None)
                .map(ptr::from_ref);
            assert!(indexed.eq(searched), "{asked}");
        }
    });
}

#[test]
fn exposed_files_are_those_that_a_look_at_every_pair_of_routes_finds() {
    let mut verdicts = [0, 0];
    for_each_site(&["a", "b"], |_, router| {
        let (folders, count) = (ServedFolders::new(router), router.iter().count());
        for position in 0..count {
            let text = |result: Result<()>| result.err().map(|error| error.to_string());
            let searched = text(folders.check_against(position, |_, _| (0..count).collect()));
            assert_eq!(text(folders.check(position)), searched);
            verdicts[usize::from(searched.is_some())] += 1;
        }
    });
    assert!(verdicts.iter().all(|&count| count > 200), "{verdicts:?}");
}

use super::*;
use crate::Challenge;
use crate::schedule::NextAction;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use tempfile::TempDir;

const DIRECTORY: &str = "https://ca.test:14000/dir";
const AUTHORITY: &str = "ca.test-a0b46e77dba928d1";

fn put(root: &Path, path: &str, contents: &str) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

fn certificate(name: &str, key: &KeyPair) -> String {
    let mut params = CertificateParams::new([name.into()]).unwrap();
    params.not_before = date_time_ymd(2027, 1, 1);
    params.not_after = date_time_ymd(2027, 4, 1);
    params.serial_number = Some(0x8765_4321_u64.into());
    params.use_authority_key_identifier_extension = true;
    params.key_identifier_method = rcgen::KeyIdMethod::PreSpecified(vec![1, 2, 3]);
    params.self_signed(key).unwrap().pem()
}

/// These files are as the first release wrote them. Never change them to suit the code.
#[test]
fn format_1_is_read() {
    let (folder, key) = (TempDir::new().unwrap(), KeyPair::generate().unwrap());
    let pem = key.serialize_pem();
    let account = r#"{"directory": "https://ca.test:14000/dir", "key": KEY,
        "url": "https://ca.test:14000/my-account/1", "contact": ["mailto:a@a.test"]}"#;
    let state = r#"{
        "schedule": {"failures": 3, "retry_at": 1803945700, "renewal": {
            "certificate": "AQID.AIdlQyE", "life": {"start": 1798761600, "end": 1806537600},
            "renew_at": 1803945600, "ask_at": 1803960000,
            "window": {"start": 1803900000, "end": 1804000000}}},
        "avoid": "tls-alpn-01",
        "order": {"url": "https://ca.test:14000/my-order/2", "key": KEY}}"#;
    put(folder.path(), "format", "manyshake acme store 1\n");
    for (path, contents) in [
        ("account.json", account.replace("KEY", &format!("{pem:?}"))),
        ("hold.json", r#"{"until": 1803945650}"#.into()),
        (
            "names/a.test/state.json",
            state.replace("KEY", &format!("{pem:?}")),
        ),
        (
            "names/a.test/certificate.pem",
            certificate("a.test", &key) + &pem,
        ),
    ] {
        put(&folder.path().join(AUTHORITY), path, &contents);
    }

    let store = AcmeStore::open(folder.path(), DIRECTORY).unwrap();
    let locked = store.lock().unwrap().unwrap();
    let issued = locked.certificate("a.test").unwrap().unwrap();
    assert_eq!(*issued.key, key.serialize_der());
    assert_eq!(issued.validity, 1_798_761_600..1_806_537_600);
    // The serial number is that of RFC 9773, section 4.1, and keeps its leading zero.
    assert_eq!(issued.id.to_string(), "AQID.AIdlQyE");
    let account = locked.account().unwrap().unwrap();
    assert_eq!(account.url, "https://ca.test:14000/my-account/1");
    assert_eq!(account.key.serialize_der(), key.serialize_der());
    assert_eq!(locked.hold().unwrap().until, 1_803_945_650);
    let state = locked.state("a.test").unwrap();
    assert_eq!(state.schedule.certificate(), Some("AQID.AIdlQyE"));
    assert_eq!(
        state.schedule.next(1_803_945_600, 0),
        NextAction::WaitUntil(1_803_945_700)
    );
    assert!(state.schedule.is_advised());
    assert_eq!(state.avoid, Some(Challenge::TlsAlpn));
    assert_eq!(state.order.unwrap().url, "https://ca.test:14000/my-order/2");

    let other = AcmeStore::open(folder.path(), "https://ca.test:14000/staging").unwrap();
    assert!(other.certificate("a.test").unwrap().is_none());
}

#[test]
fn a_folder_that_is_not_ours_is_refused_untouched() {
    for (file, contents, complaint) in [
        (
            "format",
            "manyshake acme store 2\nmore\n",
            "a newer manyshake",
        ),
        ("format", "", "is damaged"),
        ("notes", "", "a folder of its own"),
    ] {
        let folder = TempDir::new().unwrap();
        let store = AcmeStore::open(folder.path(), DIRECTORY).unwrap();
        put(folder.path(), file, contents);
        let reopened = AcmeStore::open(folder.path(), DIRECTORY).map(drop);
        for result in [reopened, store.prepare(), store.hand_to(1, 1)] {
            assert!(result.unwrap_err().to_string().contains(complaint));
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(
            fs::read_to_string(folder.path().join(file)).unwrap(),
            contents
        );
    }
}

#[test]
fn the_lock_has_one_holder() {
    let folder = TempDir::new().unwrap();
    let store = AcmeStore::open(&folder.path().join("new/store"), DIRECTORY).unwrap();
    let first = store.lock().unwrap().unwrap();
    assert!(store.lock().unwrap().is_none());
    drop(first);
    assert!(store.lock().unwrap().is_some());
}

#[test]
fn each_damaged_certificate_is_kept_under_a_name_of_its_own() {
    let folder = TempDir::new().unwrap();
    let store = AcmeStore::open(folder.path(), DIRECTORY).unwrap();
    let locked = store.lock().unwrap().unwrap();
    let [key, other_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let whole = certificate("a.test", &key) + &key.serialize_pem();
    let damaged = [
        String::new(),
        whole[..whole.len() - 40].into(),
        certificate("a.test", &key),
        certificate("a.test", &other_key) + &key.serialize_pem(),
        certificate("b.test", &key) + &key.serialize_pem(),
    ];
    for pem in &damaged {
        locked.save_certificate("a.test", pem.as_bytes()).unwrap();
        assert!(store.certificate("a.test").is_err());
        assert!(locked.certificate("a.test").unwrap().is_none());
    }
    for (number, pem) in (1..).zip(damaged) {
        let aside = store.file_of("a.test", &format!("certificate.pem.aside-{number}"));
        assert_eq!(fs::read_to_string(aside).unwrap(), pem);
    }
}

//! OCSP responses, revocation lists, clients' certificates and files of random bytes.
//!
//! Input: a byte that chooses the reader, and the file.

use crate::key_files::assert_harmless;
use crate::pki::{Folder, Party, certs, now, pem};
use crate::tools::{byte, within_memory};
use aws_lc_rs::digest::{SHA256, digest};
use base64ct::{Base64, Encoding};
use manyshake_keyfiles::{
    Authorities, ClientIdentity, ClientTrust, Error, OcspResponse, RevocationLists,
};
use rcgen::{DistinguishedName, DnType, Issuer, KeyPair, SigningKey, date_time_ymd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use webpki::{BorrowedCertRevocationList, CertRevocationList};

const READERS: [fn(&[u8]); 5] = [ocsp, revocation_list, holder, common_name, random];
const MIDDLE_SERIAL: u8 = 2;

static ROOT: LazyLock<Party> = LazyLock::new(|| authority("Root", 1));
/// An intermediate, and the root.
static CHAIN: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let middle = authority("Middle", MIDDLE_SERIAL);
    [middle.signed_by(&ROOT), ROOT.self_signed()]
});

thread_local! {
    static FOLDER: Folder = Folder::new();
    static AUTHORITIES: Authorities = Authorities::read(&put(certs(&CHAIN.each_ref()))).unwrap();
}

/// See each reader's function.
pub fn check(mut input: &[u8]) {
    let reader = READERS[usize::from(byte(&mut input)) % READERS.len()];
    within_memory((256 << 10) + 200 * input.len(), || reader(input));
}

/// Files about the intermediate, signed by the root.
pub fn seeds() -> Vec<Vec<u8>> {
    let (response, list) = (signed_response(), signed_list());
    assert!(ocsp_status(&put(&response)).unwrap().is_some());
    let files: [(u8, Vec<u8>); 9] = [
        (0, pem("OCSP RESPONSE", &response).into()),
        (0, Base64::encode_string(&response).into()),
        (0, response),
        (1, pem("X509 CRL", &list).repeat(2).into()),
        (1, list),
        (2, CHAIN[0].clone()),
        (3, "# a,CN=é+\\\n ".into()),
        (4, (0..48).collect()),
        (4, "0123456789abcdef".repeat(4).into()),
    ];
    files
        .map(|(reader, file)| [vec![reader], file].concat())
        .into()
}

/// What would be stapled says the same when it is read again as PEM.
fn ocsp(file: &[u8]) {
    let path = put(file);
    let Some(response) = harmless(OcspResponse::read(&path)) else {
        return;
    };
    let status = harmless(ocsp_status(&path));
    let again = put(pem("OCSP RESPONSE", response.der()));
    assert_eq!(harmless(ocsp_status(&again)), status);
}

/// An intermediate that webpki finds in a list of the root's is no longer trusted.
fn revocation_list(file: &[u8]) {
    let trust = AUTHORITIES.with(|authorities| {
        let lists = RevocationLists::read(&put(file))?;
        ClientTrust::new(&[authorities], &[&lists], now())
    });
    let Some(trust) = harmless(trust) else { return };
    trust.warnings.iter().for_each(|text| assert_harmless(text));
    assert!(trust.authorities.contains(&CHAIN[1]));
    for der in &trust.lists {
        if let Ok(list) = BorrowedCertRevocationList::from_der(der).map(CertRevocationList::from)
            && list.issuer() == &root_name()[2..]
            && let Ok(Some(_)) = list.find_serial(&[MIDDLE_SERIAL])
        {
            assert!(!trust.authorities.contains(&CHAIN[0]));
        }
    }
}

/// Whatever a certificate holds, what a backend is told of it is fit for a header.
fn holder(certificate: &[u8]) {
    let Some(holder) = ClientIdentity::of(certificate) else {
        return;
    };
    for name in [holder.subject, holder.issuer] {
        assert!(
            name.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
            "{name:?}"
        );
        assert_eq!(name.trim(), name);
    }
    assert!(
        !holder
            .common_name
            .unwrap_or_default()
            .contains(char::is_control)
    );
}

/// No common name can pass for further attributes, and each can be read back (RFC 4514, section 3).
fn common_name(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    let mut params = ROOT.params.clone();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, &*text);
    let certificate = params.self_signed(&ROOT.key).unwrap();
    let subject = ClientIdentity::of(certificate.der()).unwrap().subject;
    let (mut rest, mut read) = (subject.strip_prefix("CN=").unwrap().as_bytes(), Vec::new());
    assert!(!rest.starts_with(b"#"));
    while !rest.is_empty() {
        read.push(match byte(&mut rest) {
            b'\\' if rest[0].is_ascii_hexdigit() => {
                let digits = str::from_utf8(rest.split_off(..2).unwrap()).unwrap();
                u8::from_str_radix(digits, 16).unwrap()
            }
            b'\\' => byte(&mut rest),
            b',' | b'+' | b';' | b'"' => panic!("{subject}"),
            plain => plain,
        });
    }
    assert_eq!(read, text.as_bytes());
}

/// A secret is long enough, and is the same secret in hex.
fn random(file: &[u8]) {
    if let Some(secret) = harmless(manyshake_keyfiles::read_random(&put(file))) {
        assert!(secret.len() >= 32);
        let hex: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(manyshake_keyfiles::read_random(&put(hex)).unwrap(), secret);
    }
}

fn ocsp_status(path: &Path) -> Result<Option<impl PartialEq + std::fmt::Debug + use<>>, Error> {
    let status = OcspResponse::read(path)?.status(&*CHAIN)?;
    Ok(status.map(|status| (status.is_good, status.this_update, status.next_update)))
}

fn harmless<T>(result: Result<T, Error>) -> Option<T> {
    result
        .map_err(|error| assert_harmless(&error.to_string()))
        .ok()
}

fn put(contents: impl AsRef<[u8]>) -> PathBuf {
    FOLDER.with(|folder| folder.put("file", contents).path("file"))
}

/// The same in every run, so that a corpus keeps its meaning.
fn authority(name: &str, serial: u8) -> Party {
    let pkcs8 = [
        &b"\x30\x2e\x02\x01\0"[..],
        ED25519,
        b"\x04\x22\x04\x20",
        &[serial; 32],
    ]
    .concat();
    let mut party = Party::authority(name);
    party.key = KeyPair::try_from(pkcs8).unwrap();
    party.params.serial_number = Some(vec![serial].into());
    party
}

fn signed_list() -> Vec<u8> {
    let revoked = |serial: u8| rcgen::RevokedCertParams {
        serial_number: vec![serial].into(),
        revocation_time: date_time_ymd(2030, 1, 1),
        reason_code: Some(rcgen::RevocationReason::KeyCompromise),
        invalidity_date: None,
    };
    let params = rcgen::CertificateRevocationListParams {
        this_update: date_time_ymd(2030, 1, 1),
        next_update: date_time_ymd(2031, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: [9, MIDDLE_SERIAL].map(revoked).into(),
        key_identifier_method: rcgen::KeyIdMethod::Sha256,
    };
    let list = params.signed_by(&Issuer::from_params(&ROOT.params, &ROOT.key));
    list.unwrap().der().to_vec()
}

const ED25519: &[u8] = b"\x30\x05\x06\x03\x2b\x65\x70";

/// RFC 6960, section 4.2.1.
fn signed_response() -> Vec<u8> {
    const HASH: &[u8] = b"\x30\x0b\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01";
    const BASIC: &[u8] = b"\x06\x09\x2b\x06\x01\x05\x05\x07\x30\x01\x01";
    let hash = |bytes: &[u8]| der(4, &[digest(&SHA256, bytes).as_ref()]);
    let (name, key) = (hash(&root_name()), hash(ROOT.key.public_key_raw()));
    let id = der(0x30, &[HASH, &name, &key, &[2, 1, MIDDLE_SERIAL]]);
    let time = der(0x18, &[b"20300101000000Z"]);
    let answer = der(0x30, &[&id, b"\x80\0", &time, &der(0xa0, &[&time])]);
    let data = der(0x30, &[&der(0xa2, &[&key]), &time, &der(0x30, &[&answer])]);
    let signature = der(3, &[&[0], &ROOT.key.sign(&data).unwrap()]);
    let certificates = der(0xa0, &[&der(0x30, &[&CHAIN[1]])]);
    let basic = der(0x30, &[&data, ED25519, &signature, &certificates]);
    let bytes = der(0x30, &[BASIC, &der(4, &[&basic])]);
    der(0x30, &[b"\x0a\x01\0", &der(0xa0, &[&bytes])])
}

fn root_name() -> Vec<u8> {
    b"\x30\x0f\x31\x0d\x30\x0b\x06\x03\x55\x04\x03\x0c\x04Root".into()
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    let length = match (value.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, value].concat()
}

crate::tools::test_seeds!();

use crate::support::*;

#[test]
fn a_cut_is_an_error_unless_it_falls_between_blocks() {
    let (site, folder) = (Site::new(), Folder::new());
    let text = site.combined();
    for length in 0..text.len() {
        let cut = &text[..length];
        let is_between = cut.trim_end().ends_with("-----END CERTIFICATE-----");
        assert_eq!(folder.load_one(cut).is_ok(), is_between, "{length}");
    }
    let der = [
        site.server.key.serialize_der(),
        site.leaf.clone(),
        site.intermediate.clone(),
    ]
    .concat();
    for length in 0..der.len() {
        let is_between = length == der.len() - site.intermediate.len();
        assert_eq!(
            folder.load_one(&der[..length]).is_ok(),
            is_between,
            "{length}"
        );
    }
}

#[test]
fn a_lost_line_is_an_error() {
    let folder = Folder::new();
    let text = Site::new().combined();
    for lost in 0..text.lines().count() {
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        lines.remove(lost);
        assert!(folder.load_one(lines.concat()).is_err(), "line {lost}");
    }
}

#[test]
fn a_changed_byte_never_panics_leaks_or_shortens_the_chain_in_silence() {
    let (site, folder) = (Site::new(), Folder::new());
    folder.put("password", "sesame");
    let key = site.server.key_pem();
    let secret = &key.lines().nth(1).unwrap()[48..];
    let der = [
        site.leaf.clone(),
        site.intermediate.clone(),
        site.server.encrypted_key("sesame"),
    ];
    let mut rng = fastrand::Rng::with_seed(2);
    for sample in [site.combined().into_bytes(), der.concat()] {
        for _ in 0..1500 {
            let mut bytes = sample.clone();
            let (at, byte) = (rng.usize(..bytes.len()), rng.u8(..));
            bytes[at] = byte;
            match folder.load_one(&bytes) {
                Ok(loaded) => {
                    let is_shorter = loaded.identities[0].chain.len() < 2;
                    assert!(!is_shorter || !loaded.warnings.is_empty(), "{byte} at {at}");
                }
                Err(error) => {
                    assert_says(&error, &["site.pem"]);
                    assert!(!error.to_string().contains(secret));
                }
            }
        }
    }
}

/// Our fuzzer made this archive, which has no MAC, from a throwaway key.
#[test]
fn a_damaged_certificate_in_an_archive_is_an_error() {
    let folder = Folder::new();
    folder.put("password", "sesame");
    let loaded = folder.load_one(include_bytes!("damaged-certificate.p12"));
    let message = loaded.unwrap_err().to_string();
    assert!(message.contains("certificate is damaged"), "{message}");
}

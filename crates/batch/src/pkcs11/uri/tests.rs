use super::*;

fn parse(text: &str) -> Result<Uri, Error> {
    Uri::parse(text.as_bytes(), Path::new("/etc/site"))
}

#[test]
fn values_are_decoded_and_printed_without_the_pin() {
    let uri = parse(
        "PKCS11:token=My%20caf%c3%a9;slot-id=007;library-version=2;object=a%3Bb&c;id=%01%ffA;\
         type=private?module-path=/lib/a%26b.so&module-name=b&pin-value=47%2611%25=",
    )
    .unwrap();
    assert_eq!(uri.token[0], ("token", "My café".into()));
    assert_eq!(uri.object.label.as_deref(), Some(&b"a;b&c"[..]));
    assert_eq!(uri.object.id.as_deref(), Some(&b"\x01\xffA"[..]));
    assert_eq!(uri.module, Path::new("/lib/a&b.so"));
    assert!(uri.pin == Some(PinSource::Value(b"47&11%=".to_vec().into())));
    let shown = "pkcs11:token=My%20caf%C3%A9;slot-id=7;library-version=2.0;\
                 object=a%3Bb%26c;id=%01%FF%41";
    assert_eq!([format!("{uri}"), format!("{uri:?}")], [shown; 2]);
}

#[test]
fn relative_paths_start_at_the_folder() {
    for (source, path) in [
        ("pin", "/etc/site/pin"),
        ("file:pin", "/etc/site/pin"),
        ("/run/pin", "/run/pin"),
        ("file:/run/pin", "/run/pin"),
        ("file:///run/my%20pin", "/run/my pin"),
        ("file://localhost/run/pin", "/run/pin"),
    ] {
        let uri = parse(&format!("pkcs11:?module-path=p.so&pin-source={source}")).unwrap();
        assert_eq!(uri.module, Path::new("/etc/site/p.so"));
        assert!(uri.pin == Some(PinSource::File(path.into())), "{source}");
    }
}

#[test]
fn the_pin_may_come_before_the_question_mark() {
    let uri = parse("pkcs11:token=a;pin-value=4711;?module-path=p.so").unwrap();
    assert!(uri.pin == Some(PinSource::Value(b"4711".to_vec().into())));
    assert_eq!(uri.to_string(), "pkcs11:token=a");
}

#[test]
fn a_slip_is_named_and_nothing_is_quoted() {
    for (text, why) in [
        ("token=a?pin-value=4711", "names no module"),
        ("?module-name=p&pin-value=4711", "names no module"),
        ("?module-path=p;pin-value=4711", "1 runs into"),
        ("?module-path=p?pin-value=4711", "1 runs into"),
        ("?module-path=p;password=4711", "1 runs into"),
        ("?module-path=p%26pin-value%3D4711", "1 runs into"),
        ("token=a&pin-value=4711?module-path=p", "1 runs into"),
        ("token=a, PIN=4711?module-path=p", "1 runs into"),
        ("?module-path=p&pin-value=4711;object=k", "2 runs into"),
        ("?module-path=p&pin-value=ab&4711", "3 is unknown"),
        ("?module-path=p&pin-value=ab&4711=c", "3 is unknown"),
        ("?module-path=p&pin=4711", "2 is unknown"),
        ("?module-path=p&pin-value=4711%", "hexadecimal"),
        ("?module-path=p&pin-value=4711%4g", "hexadecimal"),
        ("?module-path=p&pin-value=", "pin-value is empty"),
        ("?pin-value=4711&pin-source=f", "not both"),
        ("?pin-source=|/bin/echo%204711", "must be a file"),
        ("?pin-source=file://4711/pin", "must be a file"),
        ("token=4711;token=4711", "token twice"),
        ("type=4711", "must be private"),
        ("slot-id=0x4711", "no number"),
        ("library-version=4711", "not like 2"),
    ] {
        let error = parse(&format!("pkcs11:{text}")).unwrap_err();
        assert!(error.to_string().contains(why), "{text}: {error}");
        assert!(!format!("{error:?}").contains("4711"), "{text}: {error}");
    }
}

//! Loads every format as the `openssl` program (version 3) writes it.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use manyshake_keyfiles::{Error, LoadedIdentities, Secret, ServerIdentity, Sources, load};
use rcgen::{KeyPair, PublicKeyData};
use tempfile::TempDir;

const RSA: &str = "-algorithm RSA -pkeyopt rsa_keygen_bits:2048";
const P256: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-384";
const EXPORT: &str = "openssl pkcs12 -export -inkey key -in leaf -certfile authorities";

#[test]
fn keys_of_every_type_and_format() {
    for algorithm in [RSA, P256, P384, "-algorithm ED25519"] {
        let lab = Lab::new(algorithm);
        for command in [
            "openssl pkey -text",
            "openssl pkey -outform DER",
            "openssl pkcs8 -topk8 -nocrypt -outform DER",
            "openssl pkcs8 -topk8 -passout file:password",
            "openssl pkcs8 -topk8 -passout file:password -outform DER -v2 aes128",
            "openssl pkcs8 -topk8 -passout file:password -v2 des3 -v2prf hmacWithSHA1",
            "openssl pkcs8 -topk8 -passout file:password -v1 PBE-SHA1-3DES",
        ] {
            lab.assert_loads(&format!("cat leaf middle; {command} -in key"));
        }
    }
}

#[test]
fn traditional_and_unusual_keys() {
    for algorithm in [RSA, P256] {
        let lab = Lab::new(algorithm);
        for cipher in ["", "-aes128", "-aes192", "-aes256", "-des3"] {
            let key = format!("openssl pkey -in key -traditional {cipher} -passout file:password");
            lab.assert_loads(&format!("cat leaf middle; {key}"));
            lab.assert_loads(&format!("cat leaf middle; {key} | sed 's/^/  /; s/$/\\r/'"));
        }
    }
    let lab = Lab::new(P256);
    for key in [
        "openssl ecparam -name prime256v1; openssl ec -in key",
        "openssl ec -in key -no_public",
        "openssl ec -in key -conv_form compressed",
        "openssl ec -in key -param_enc explicit",
        "openssl pkcs8 -topk8 -in key -passout file:password -scrypt -scrypt_N 1024",
    ] {
        lab.assert_loads(&format!("cat leaf middle; {key}"));
    }
}

#[test]
fn certificates_in_every_format() {
    let lab = Lab::new(P256);
    for command in [
        "openssl x509 -in leaf -text; openssl x509 -in middle -text",
        "openssl x509 -in leaf -outform DER; openssl x509 -in middle -outform DER",
        "cat leaf; openssl x509 -in middle -addtrust serverAuth -setalias middle",
        "openssl crl2pkcs7 -nocrl -certfile authorities -certfile leaf",
        "openssl crl2pkcs7 -nocrl -certfile authorities -certfile leaf -outform DER",
        "echo | openssl cms -sign -signer leaf -inkey key -certfile middle -stream -outform DER",
        "cat request leaf middle; openssl pkey -in key -pubout",
    ] {
        lab.assert_loads(&format!("{command}; cat key"));
    }
}

#[test]
fn pkcs12_archives() {
    for algorithm in [RSA, P384] {
        let lab = Lab::new(algorithm);
        for options in [
            "",
            "-legacy",
            "-legacy -descert -LMK -CSP provider -keyex",
            "-legacy -keypbe PBE-SHA1-2DES -certpbe PBE-SHA1-RC2-128",
            "-keypbe NONE -certpbe NONE",
            "-nomac -certpbe aes-128-cbc",
            "-macalg sha512 -nomaciter",
            "| base64",
        ] {
            for password in ["file:password", "pass:"] {
                lab.assert_loads(&format!("{EXPORT} -passout {password} {options}"));
            }
        }
        lab.assert_loads(&format!(
            "{EXPORT} -passout pass: | openssl pkcs12 -passin pass: -nodes"
        ));
    }
}

#[test]
fn a_damaged_archive_is_never_served() {
    let lab = Lab::new(P256);
    let archive = lab.run(&format!("{EXPORT} -passout file:password -legacy -iter 1"));
    let whole = lab.load(&archive).unwrap();
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let mut bytes = archive.clone();
        let at = rng.usize(..bytes.len());
        assert!(lab.load(&bytes[..at]).is_err(), "cut at {at}");
        bytes[at] = rng.u8(..);
        if let Ok(loaded) = lab.load(&bytes) {
            assert_eq!(loaded.identities[0].chain, whole.identities[0].chain);
            assert_eq!(pkcs8(&loaded.identities[0]), pkcs8(&whole.identities[0]));
        }
    }
}

#[test]
fn what_cannot_be_used_is_named() {
    let lab = Lab::new(P256);
    let dsa = "openssl dsaparam -genkey -noout 1024";
    for (command, why) in [
        ("openssl genrsa 1024", "RSA-1024"),
        ("openssl genrsa -traditional 1024", "RSA-1024"),
        ("openssl genrsa -primes 3 2048", "multi-prime"),
        ("openssl ecparam -genkey -name secp521r1", "P-521"),
        ("openssl ecparam -genkey -name secp256k1", "secp256k1"),
        (
            "openssl ecparam -genkey -name secp256k1 -noout | openssl pkey",
            "secp256k1",
        ),
        ("openssl genpkey -algorithm ED448", "Ed448"),
        ("openssl genpkey -algorithm RSA-PSS", "RSA-PSS"),
        (dsa, "DSA"),
        (&format!("{dsa} | openssl pkey -traditional"), "DSA"),
        ("openssl req -in request -outform DER", "signing request"),
        ("openssl pkey -in key -pubout -outform DER", "public key"),
        (
            "openssl pkey -in key -traditional -aes256 -passout pass:other",
            "wrong password",
        ),
        (&format!("{EXPORT} -passout pass:other"), "wrong password"),
        (
            &format!("{EXPORT} -passout pass:other -nomac"),
            "wrong password",
        ),
    ] {
        let message = lab.load(&lab.run(command)).unwrap_err().to_string();
        assert!(
            message.contains("/input") && message.contains(why),
            "{command}: {message}"
        );
    }
}

#[test]
fn the_suggested_conversions_work() {
    let lab = Lab::new(P256);
    let des = "openssl pkcs8 -topk8 -in key -provider default -provider legacy -v1 PBE-MD5-DES";
    for (command, converted) in [
        (des, "cat new.key leaf middle"),
        (
            &format!("{EXPORT} -legacy -keypbe PBE-SHA1-RC4-128"),
            "cat new.pem",
        ),
    ] {
        let input = lab.run(&format!("{command} -passout file:password"));
        let message = lab.load(&input).unwrap_err().to_string();
        let (_, convert) = message.split_once("convert it with: ").unwrap();
        lab.assert_loads(&format!(
            "cp password new; {convert} -passin file:password -passout file:new; {converted}"
        ));
    }
}

/// A folder with `key`, `request`, `leaf`, `middle`, `root`, `authorities` and `password`.
struct Lab(TempDir);

impl Lab {
    fn new(algorithm: &str) -> Self {
        let lab = Self(TempDir::new().unwrap());
        lab.run(&format!(
            "echo 'sé same' > password
             openssl genpkey {algorithm} -out key
             openssl req -new -key key -subj /CN=example.com -out request
             authority='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes'
             $authority -subj /CN=Root -keyout root.key -out root
             $authority -subj /CN=Middle -keyout middle.key -out middle -CA root -CAkey root.key
             openssl x509 -req -in request -CA middle -CAkey middle.key -out leaf
             cat root middle > authorities"
        ));
        lab
    }

    fn run(&self, script: &str) -> Vec<u8> {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    fn load(&self, bytes: &[u8]) -> Result<LoadedIdentities, Error> {
        let (input, password) = (self.0.path().join("input"), self.0.path().join("password"));
        fs::write(&input, bytes).unwrap();
        let sources = Sources {
            certs: &[input],
            keys: &[],
            password_file: Some(&password),
        };
        load(&sources, SystemTime::now())
    }

    /// Checks that what `script` prints loads as the leaf, the intermediate and the key.
    fn assert_loads(&self, script: &str) {
        let loaded = self
            .load(&self.run(script))
            .unwrap_or_else(|error| panic!("{script}: {error}"));
        assert_eq!(loaded.warnings, [""; 0], "{script}");
        let [identity] = loaded.identities.as_slice() else {
            panic!("{script}: {loaded:?}");
        };
        assert_eq!(identity.names, ["example.com"], "{script}");
        let der = |name| self.run(&format!("openssl x509 -in {name} -outform DER"));
        assert_eq!(identity.chain, ["leaf", "middle"].map(der), "{script}");
        let key = KeyPair::try_from(pkcs8(identity)).unwrap();
        let public = self.run("openssl pkey -in key -pubout -outform DER");
        assert_eq!(key.subject_public_key_info(), public, "{script}");
    }
}

fn pkcs8(identity: &ServerIdentity) -> &[u8] {
    match &identity.key {
        Secret::Pkcs8(der) => der,
        Secret::InToken { .. } => panic!("the key is in a token"),
    }
}

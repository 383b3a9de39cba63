//! Tells by content what one file holds.

use std::path::Path;

use const_oid::db::rfc5911::ID_SIGNED_DATA;

use crate::asn1::{EXPLICIT_0, OID, SEQUENCE, Tlv};
use crate::certificate::X509;
use crate::error::{ARCHIVE, Error, KEY, Problem};
use crate::format::{
    DerFormat, der_after_text, der_format, is_plain_key, plain_key, starts_like_der,
};
use crate::key::ParsedKey;
use crate::password::Passwords;
use crate::{decrypt, pem, pfx};

const CERTIFICATE: &str = "certificate";
const BUNDLE: &str = "PKCS#7 bundle";

#[derive(Default)]
pub struct FileContents {
    pub certificates: Vec<X509>,
    pub keys: Vec<ParsedKey>,
    /// Keys that are locked, or of a type that is not served.
    pub unusable_keys: Vec<Error>,
    /// Something else that was recognised, to explain a file that holds nothing useful.
    pub other: Option<Problem>,
}

impl FileContents {
    /// Fails if a certificate or a key in `bytes` is damaged.
    pub fn parse(path: &Path, bytes: &[u8], passwords: &Passwords) -> Result<Self, Error> {
        let mut parser = FileParser {
            path,
            passwords,
            line: None,
            found: Self::default(),
        };
        match parser.file(bytes) {
            Ok(()) => Ok(parser.found),
            Err(problem) => Err(Error::at(path, parser.line, problem)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.certificates.is_empty() && self.keys.is_empty() && self.unusable_keys.is_empty()
    }
}

impl crate::Secret {
    /// Whether a file with these `bytes` holds a private key, even a locked or damaged one.
    pub fn may_be_in(bytes: &[u8]) -> bool {
        let parse = |passwords| FileContents::parse(Path::new(""), bytes, &passwords);
        let is_public =
            |found: FileContents| found.keys.is_empty() && found.unusable_keys.is_empty();
        !Passwords::read(None).and_then(parse).is_ok_and(is_public)
    }
}

struct FileParser<'a> {
    path: &'a Path,
    passwords: &'a Passwords,
    /// Where the PEM block being read starts.
    line: Option<usize>,
    found: FileContents,
}

impl FileParser<'_> {
    fn file(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        self.der_and_pem(bytes)?;
        if !self.found.is_empty() || self.found.other.is_some() {
            return Ok(());
        }
        let text = pem::ascii(bytes);
        if text.starts_with("PuTTY-User-Key-File") {
            self.found.other = Some(Problem::SshKey("SSH (PuTTY)"));
        } else if text.starts_with("ssh-") || text.starts_with("ecdsa-sha2-") {
            self.found.other = Some(Problem::PublicKey);
        } else if bytes.starts_with(&[0xfe, 0xed, 0xfe, 0xed]) {
            self.found.other = Some(Problem::JavaKeyStore);
        } else if text.trim_start().starts_with(['M', 'L']) {
            // Secret stores hand out DER (M...) and whole PEM files (LS0t...) as bare base64.
            if let Some(decoded) = pem::base64(&text).filter(|bytes| bytes.len() >= 48) {
                self.der_and_pem(&decoded)?;
            }
        }
        Ok(())
    }

    /// Reads DER elements and PEM text, which `cat` may have joined in any order.
    fn der_and_pem(&mut self, mut rest: &[u8]) -> Result<(), Problem> {
        while !rest.is_empty() {
            self.line = None;
            match Tlv::split(rest) {
                Some((element, after)) if der_format(element).is_some() => {
                    self.element(element)?;
                    rest = after;
                }
                Some(_) if starts_like_der(rest) => return Err(Problem::Damaged("DER data")),
                None if starts_like_der(rest) || (rest == [SEQUENCE] && !self.found.is_empty()) => {
                    return Err(Problem::CutShort("its DER data ends early"));
                }
                _ => {
                    let (text, after) = rest.split_at(der_after_text(rest).unwrap_or(rest.len()));
                    self.pem(text)?;
                    // Other binary files, such as programs, may hold DER somewhere inside.
                    rest = if self.found.is_empty() { &[] } else { after };
                }
            }
        }
        Ok(())
    }

    fn pem(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let text = pem::ascii(bytes);
        let blocks = pem::blocks(&text).map_err(|(line, problem)| {
            self.line = Some(line);
            problem
        })?;
        // Every format holds an OID, whose tag is a control character and never in text.
        if blocks.is_empty() && !self.found.is_empty() && bytes.contains(&OID) {
            return Err(Problem::Damaged("DER data"));
        }
        for block in blocks {
            self.line = Some(block.line);
            self.block(&block)?;
        }
        Ok(())
    }

    fn block(&mut self, block: &pem::Block) -> Result<(), Problem> {
        let what = match block.label {
            "OPENSSH PRIVATE KEY" => return self.key(Err(Problem::SshKey("OpenSSH"))),
            "SSH2 ENCRYPTED PRIVATE KEY" => return self.key(Err(Problem::SshKey("SSH2"))),
            label if label.ends_with("PRIVATE KEY") => KEY,
            label if label.ends_with("CERTIFICATE") => CERTIFICATE,
            "PKCS7" | "CMS" | "PKCS #7 SIGNED DATA" => BUNDLE,
            "PKCS12" => ARCHIVE,
            label => {
                self.found.other.get_or_insert(match label {
                    _ if label.ends_with("REQUEST") => Problem::SigningRequest,
                    _ if label.ends_with("PUBLIC KEY") => Problem::PublicKey,
                    _ if label.ends_with("PARAMETERS") => Problem::Other("key parameters"),
                    _ if label.ends_with("CRL") => Problem::Other("a revocation list"),
                    _ => Problem::Other("another kind of PEM block"),
                });
                return Ok(());
            }
        };
        if let Some((_, encrypted)) = block.body.split_once("DEK-Info:") {
            let open = |password: &str| {
                Ok(decrypt::legacy_pem(encrypted, password)?.filter(|der| is_plain_key(der)))
            };
            let key = self.passwords.unlock(KEY, open);
            return self.key(key.and_then(|der| plain_key(&der)));
        }
        let der = pem::base64(block.body).ok_or(Problem::Base64)?;
        // OpenSSL's trust settings follow the certificate in a TRUSTED CERTIFICATE block.
        let may_continue = block.label.starts_with("TRUSTED");
        match Tlv::split(&der) {
            Some((element, rest))
                if der_format(element).is_some() && (rest.is_empty() || may_continue) =>
            {
                self.element(element)
            }
            _ => Err(Problem::Damaged(what)),
        }
    }

    fn element(&mut self, element: Tlv) -> Result<(), Problem> {
        match der_format(element).ok_or(Problem::Damaged("DER data"))? {
            DerFormat::Certificate => self.certificate(element.raw),
            DerFormat::PlainKey(parse) => self.key(parse(element)),
            DerFormat::EncryptedKey => self.encrypted_key(element),
            DerFormat::Bundle => {
                let certificates = bundled(element).ok_or(Problem::Damaged(BUNDLE))?;
                certificates
                    .iter()
                    .try_for_each(|c| self.certificate(c.raw))
            }
            DerFormat::Archive => {
                let archive = pfx::open(element, self.passwords)?;
                archive
                    .certificates
                    .iter()
                    .try_for_each(|der| self.certificate(der))?;
                archive
                    .keys
                    .iter()
                    .try_for_each(|der| self.key(plain_key(der)))
            }
            DerFormat::Other(problem) => {
                self.found.other.get_or_insert(problem);
                Ok(())
            }
        }
    }

    fn encrypted_key(&mut self, element: Tlv) -> Result<(), Problem> {
        let open = |password: &str| {
            let der = decrypt::private_key(element, &password.into())?;
            Ok(der.filter(|der| is_plain_key(der)))
        };
        let key = self.passwords.unlock(KEY, open);
        self.key(key.and_then(|der| plain_key(&der)))
    }

    fn certificate(&mut self, der: &[u8]) -> Result<(), Problem> {
        // One inside a bundle or an archive must pass what one on its own does.
        let is_one = matches!(
            Tlv::first(der).and_then(der_format),
            Some(DerFormat::Certificate)
        );
        let certificate = X509::parse(der).filter(|_| is_one);
        let certificate = certificate.ok_or(Problem::Damaged(CERTIFICATE))?;
        self.found.certificates.push(certificate);
        Ok(())
    }

    fn key(&mut self, key: Result<ParsedKey, Problem>) -> Result<(), Problem> {
        match key {
            Ok(key) => self.found.keys.push(key),
            Err(problem) if problem.is_unusable_key() => {
                self.found
                    .unusable_keys
                    .push(Error::at(self.path, self.line, problem));
            }
            Err(problem) => return Err(problem),
        }
        Ok(())
    }
}

/// The certificates of a SignedData (RFC 5652 section 5.1).
fn bundled(content_info: Tlv) -> Option<Vec<Tlv>> {
    let (ID_SIGNED_DATA, Some(content)) = content_info.typed()? else {
        return None;
    };
    let fields = content.inner()?.children()?;
    fields
        .iter()
        .find(|field| field.tag == EXPLICIT_0)?
        .children()
}

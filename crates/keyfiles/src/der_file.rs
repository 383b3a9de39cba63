//! Reads files that hold DER objects of one kind: bare, in PEM, or in plain base64.

use std::path::Path;

use crate::asn1::{SEQUENCE, Tlv};
use crate::error::{Error, Problem};
use crate::{file, pem};

/// At least one object. `what` names the kind in messages, and `label` is its label in PEM.
pub fn read(path: &Path, label: &str, what: &'static str) -> Result<Vec<Vec<u8>>, Error> {
    let bytes = file::read(path).map_err(|problem| Error::new(path, problem))?;
    parse(&bytes, label, what).map_err(|(line, problem)| Error::at(path, line, problem))
}

type Failure = (Option<usize>, Problem);

fn parse(bytes: &[u8], label: &str, what: &'static str) -> Result<Vec<Vec<u8>>, Failure> {
    if bytes.trim_ascii().is_empty() {
        return Err((None, Problem::Empty));
    } else if bytes.starts_with(&[SEQUENCE]) {
        return split(bytes).ok_or((None, Problem::Damaged(what)));
    }
    let text = pem::ascii(bytes);
    let blocks = pem::blocks(&text).map_err(|(line, problem)| (Some(line), problem))?;
    let mut objects = Vec::new();
    for block in blocks.iter().filter(|block| block.label == label) {
        let der = pem::base64(block.body).ok_or((Some(block.line), Problem::Base64))?;
        objects.extend(split(&der).ok_or((Some(block.line), Problem::Damaged(what)))?);
    }
    if blocks.is_empty() {
        objects.extend(
            pem::base64(&text)
                .and_then(|der| split(&der))
                .unwrap_or_default(),
        );
    }
    match objects.is_empty() {
        true => Err((None, Problem::Lacks(what))),
        false => Ok(objects),
    }
}

fn split(mut bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut objects = Vec::new();
    while !bytes.trim_ascii().is_empty() {
        let (object, rest) = Tlv::split(bytes).filter(|(first, _)| first.tag == SEQUENCE)?;
        objects.push(object.raw.to_vec());
        bytes = rest;
    }
    Some(objects)
}

//! `compress`, with its defaults.

use super::last;
use manyshake_config::compress::Encoding;
use manyshake_config::site::Options;
use manyshake_web::{CompressionSettings, ContentCoding, MediaTypes};

/// The fastest first.
const ENCODINGS: [Encoding; 3] = [Encoding::Zstd, Encoding::Brotli, Encoding::Gzip];
/// A shorter body gains less than its added fields take.
const MIN_BYTES: u64 = 256;
/// Each is the lowest whose output is about as small as that of zlib's level 1, or smaller.
const ZSTD_LEVEL: u8 = 1;
const BROTLI_LEVEL: u8 = 2;
const GZIP_LEVEL: u8 = 2;

pub(super) fn settings(layers: &[&Options]) -> Option<Box<CompressionSettings>> {
    let table = last(layers, |layer| layer.compress.as_ref())?.0.as_ref()?;
    let levels = table.level;
    let with_level = |encoding: &Encoding| match encoding {
        Encoding::Zstd => (
            ContentCoding::Zstd,
            levels.zstd.map_or(ZSTD_LEVEL, |it| it.0),
        ),
        Encoding::Brotli => (
            ContentCoding::Brotli,
            levels.br.map_or(BROTLI_LEVEL, |it| it.0),
        ),
        Encoding::Gzip => (
            ContentCoding::Gzip,
            levels.gzip.map_or(GZIP_LEVEL, |it| it.0),
        ),
    };
    let encodings = table.encodings.as_ref().map_or(&ENCODINGS[..], |it| &it.0);
    let types = (table.types.as_ref()).map(|list| list.0.iter().map(|it| it.0.clone()).collect());
    Some(Box::new(CompressionSettings {
        codings: encodings.iter().map(with_level).collect(),
        types: MediaTypes(types),
        min_bytes: table.min_bytes.map_or(MIN_BYTES, |it| it.0),
    }))
}

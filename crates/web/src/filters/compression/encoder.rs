//! The libraries behind one call, and each worker's spare encoders.

use crate::handlers::files::encoding::ContentCoding;
use brotli::enc::StandardAlloc;
use brotli::enc::encode::{BrotliEncoderOperation, BrotliEncoderStateStruct};
use flate2::{Compress, FlushCompress, Status};
use libdeflater::{CompressionLvl, Compressor};
use manyshake_budget::{CodecMemory, Pressure, pressure};
use std::cell::RefCell;
use std::io;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

/// Of zstd and brotli: 128 KiB. A larger window gains little on web pages, and each stream has one.
const WINDOW_BITS: u8 = 17;
const GZIP_WINDOW_BITS: u8 = 15;
const MOST_SPARES: usize = 16;
/// Room for a frame's head and tail, and for a small body.
const LEAST_ROOM: usize = 1024;

thread_local! {
    /// To set one up costs more than to compress a small body.
    static SPARES: RefCell<Vec<Encoder>> = const { RefCell::new(Vec::new()) };
}

/// Frees the encoders that this thread keeps for the next responses.
pub fn free_spare_encoders() {
    SPARES.with_borrow_mut(Vec::clear);
}

/// What must be in the output after a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    None,
    /// All the input so far.
    Sync,
    /// That, and the end of the stream.
    Finish,
}

/// What is known of a body before it is encoded.
#[derive(Clone, Copy)]
pub enum BodyLength {
    Unknown,
    Known(u64),
    /// All of it will come in one call.
    Whole(u64),
}

/// A coding, its level, and whether it is gzip in one call.
type Kind = (ContentCoding, u8, bool);

pub struct Encoder {
    kind: Kind,
    codec: Codec,
    _memory: CodecMemory,
}

enum Codec {
    Gzip(Compress),
    /// It cannot stream, and is much quicker than zlib.
    WholeGzip(Compressor),
    Zstd(CCtx<'static>),
    Brotli(Box<BrotliEncoderStateStruct<StandardAlloc>>),
}

impl Encoder {
    /// Whether it takes a body only in one call.
    pub fn is_whole(&self) -> bool {
        matches!(self.codec, Codec::WholeGzip(_))
    }

    /// `None` if memory is short.
    pub fn take(coding: ContentCoding, level: u8, len: BodyLength) -> Option<Self> {
        if pressure() != Pressure::Normal {
            return None;
        }
        let is_whole = coding == ContentCoding::Gzip && matches!(len, BodyLength::Whole(_));
        let kind = (coding, level, is_whole);
        let spare = SPARES.with_borrow_mut(|spares| {
            let position = spares.iter().rposition(|it| it.kind == kind)?;
            Some(spares.remove(position))
        });
        let mut encoder = spare.or_else(|| Self::new(kind))?;
        if let Codec::Zstd(context) = &mut encoder.codec {
            let len = match len {
                BodyLength::Unknown => None,
                BodyLength::Known(len) | BodyLength::Whole(len) => Some(len),
            };
            // It then clears only as much of its tables as such a body needs.
            context.set_pledged_src_size(len).ok()?;
        }
        Some(encoder)
    }

    fn new(kind @ (coding, level, is_whole): Kind) -> Option<Self> {
        let is_foreign = coding == ContentCoding::Zstd;
        let memory = CodecMemory::reserve(most_bytes(coding, level), is_foreign)?;
        let codec = match coding {
            ContentCoding::Gzip if is_whole => {
                // Each of its levels packs about as well as zlib's next.
                let level = CompressionLvl::new(level.saturating_sub(1).max(1).into()).ok()?;
                Codec::WholeGzip(Compressor::new(level))
            }
            ContentCoding::Gzip => {
                let level = flate2::Compression::new(level.into());
                Codec::Gzip(Compress::new_gzip(level, GZIP_WINDOW_BITS))
            }
            ContentCoding::Zstd => {
                let mut context = CCtx::try_create()?;
                // Higher levels would size their tables for megabytes of window. 0 is the default.
                let table_bits = if level > 2 {
                    u32::from(WINDOW_BITS) - 1
                } else {
                    0
                };
                for parameter in [
                    CParameter::CompressionLevel(level.into()),
                    CParameter::WindowLog(WINDOW_BITS.into()),
                    CParameter::HashLog(table_bits),
                    CParameter::ChainLog(table_bits),
                ] {
                    context.set_parameter(parameter).ok()?;
                }
                Codec::Zstd(context)
            }
            ContentCoding::Brotli => {
                let mut state = Box::new(BrotliEncoderStateStruct::new(StandardAlloc::default()));
                (state.params.quality, state.params.lgwin) = (level.into(), WINDOW_BITS.into());
                Codec::Brotli(state)
            }
        };
        Some(Self {
            kind,
            codec,
            _memory: memory,
        })
    }

    /// Takes all of `input`, and appends to `output`.
    pub fn encode(
        &mut self,
        mut input: &[u8],
        flush: Flush,
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        loop {
            output.reserve(input.len() / 2 + LEAST_ROOM);
            let (taken, is_flushed) = match &mut self.codec {
                Codec::Gzip(state) => gzip_step(state, input, flush, output),
                Codec::WholeGzip(state) => whole_gzip_step(state, input, flush, output),
                Codec::Zstd(context) => zstd_step(context, input, flush, output),
                Codec::Brotli(state) => brotli_step(state, input, flush, output),
            }?;
            input = &input[taken..];
            if input.is_empty() && (is_flushed || flush == Flush::None) {
                return Ok(());
            }
        }
    }

    /// Keeps it for another response.
    pub fn recycle(mut self) {
        let is_reset = match &mut self.codec {
            Codec::Gzip(state) => {
                state.reset();
                true
            }
            Codec::WholeGzip(_) => true,
            Codec::Zstd(context) => context.reset(ResetDirective::SessionOnly).is_ok(),
            // The format's library has no way to start again.
            Codec::Brotli(_) => false,
        };
        SPARES.with_borrow_mut(|spares| {
            if is_reset && spares.len() < MOST_SPARES {
                spares.push(self);
            }
        });
    }
}

/// What an encoder holds once a long body has passed, rounded up.
fn most_bytes(coding: ContentCoding, level: u8) -> usize {
    let kib = match (coding, level) {
        (ContentCoding::Gzip, ..=2) => 400,
        (ContentCoding::Gzip, _) => 700,
        (ContentCoding::Zstd, ..=1) => 1100,
        (ContentCoding::Zstd, _) => 2000,
        (ContentCoding::Brotli, ..=4) => 2000,
        (ContentCoding::Brotli, _) => 6000,
    };
    kib << 10
}

/// How much of the input has been taken, and whether the flush is complete.
type Step = io::Result<(usize, bool)>;

fn gzip_step(state: &mut Compress, input: &[u8], flush: Flush, output: &mut Vec<u8>) -> Step {
    let mode = match flush {
        Flush::None => FlushCompress::None,
        Flush::Sync => FlushCompress::Sync,
        Flush::Finish => FlushCompress::Finish,
    };
    let before = state.total_in();
    let status = state.compress_vec(input, output, mode)?;
    let is_flushed = match flush {
        Flush::Finish => status == Status::StreamEnd,
        _ => output.len() < output.capacity(),
    };
    Ok(((state.total_in() - before) as usize, is_flushed))
}

fn whole_gzip_step(
    state: &mut Compressor,
    input: &[u8],
    flush: Flush,
    output: &mut Vec<u8>,
) -> Step {
    if flush != Flush::Finish {
        return Err(io::Error::other("a whole body came in parts"));
    }
    let start = output.len();
    output.resize(start + state.gzip_compress_bound(input.len()), 0);
    let len = state.gzip_compress(input, &mut output[start..]);
    output.truncate(start + len.map_err(io::Error::other)?);
    // A slow client would keep all that room.
    output.shrink_to(start + 8 * LEAST_ROOM);
    Ok((input.len(), true))
}

fn zstd_step(context: &mut CCtx<'_>, input: &[u8], flush: Flush, output: &mut Vec<u8>) -> Step {
    let mode = match flush {
        Flush::None => ZSTD_EndDirective::ZSTD_e_continue,
        Flush::Sync => ZSTD_EndDirective::ZSTD_e_flush,
        Flush::Finish => ZSTD_EndDirective::ZSTD_e_end,
    };
    let (mut input, len) = (InBuffer::around(input), output.len());
    let left = context.compress_stream2(&mut OutBuffer::around_pos(output, len), &mut input, mode);
    let left = left.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
    Ok((input.pos(), left == 0))
}

fn brotli_step(
    state: &mut BrotliEncoderStateStruct<StandardAlloc>,
    input: &[u8],
    flush: Flush,
    output: &mut Vec<u8>,
) -> Step {
    let mode = match flush {
        Flush::None => BrotliEncoderOperation::BROTLI_OPERATION_PROCESS,
        Flush::Sync => BrotliEncoderOperation::BROTLI_OPERATION_FLUSH,
        Flush::Finish => BrotliEncoderOperation::BROTLI_OPERATION_FINISH,
    };
    let (mut taken, mut written) = (0, output.len());
    let mut room = input.len() / 2 + LEAST_ROOM;
    output.resize(written + room, 0);
    let is_good = state.compress_stream(
        mode,
        &mut input.len(),
        input,
        &mut taken,
        &mut room,
        output,
        &mut written,
        &mut None,
        &mut |_, _, _, _| (),
    );
    output.truncate(written);
    let is_flushed = match flush {
        Flush::Finish => state.is_finished(),
        _ => room > 0 && !state.has_more_output(),
    };
    (is_good.then_some((taken, is_flushed))).ok_or_else(|| io::Error::other("brotli has failed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zstd_holds_no_more_than_is_counted_for_it() {
        for level in 1..=9 {
            let mut encoder =
                Encoder::take(ContentCoding::Zstd, level, BodyLength::Unknown).unwrap();
            (encoder.encode(&[0; 1000], Flush::Sync, &mut Vec::new())).unwrap();
            let Codec::Zstd(context) = &encoder.codec else {
                panic!("another codec");
            };
            let (held, counted) = (context.sizeof(), most_bytes(ContentCoding::Zstd, level));
            assert!((counted / 4..=counted).contains(&held), "{level}: {held}");
        }
    }

    #[test]
    fn an_encoder_that_is_used_again_knows_nothing_of_the_last_body() {
        let lengths: [fn(u64) -> BodyLength; 2] = [BodyLength::Known, BodyLength::Whole];
        let codings = [ContentCoding::Gzip, ContentCoding::Zstd];
        for (coding, length) in codings
            .into_iter()
            .flat_map(|it| lengths.map(|length| (it, length)))
        {
            let encode = |body: &[u8]| {
                let mut encoder = Encoder::take(coding, 2, length(body.len() as u64)).unwrap();
                assert_eq!(SPARES.with_borrow(Vec::len), 0);
                let mut output = Vec::new();
                encoder.encode(body, Flush::Finish, &mut output).unwrap();
                encoder.recycle();
                assert_eq!(SPARES.with_borrow(Vec::len), 1);
                output
            };
            let fresh = encode(b"the secret is 1234");
            encode(b"and so the secret is 1234, as was said");
            assert_eq!(encode(b"the secret is 1234"), fresh);
            free_spare_encoders();
        }
    }
}

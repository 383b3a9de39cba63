//! Fuzz targets for the parsers that this project wrote itself. See `docs/internals/testing.md`.
//!
//! Each module has `check`, which panics if an input breaks a property, and `seeds`.

mod helpers;
mod tools;

pub mod ech;
pub mod fastcgi_responses;
pub mod h1_requests;
pub mod h1_responses;
pub mod h2_frames;
pub mod h3_frames;
pub mod hello;
pub mod key_files;
pub mod log_formats;
pub mod lua_pattern;
pub mod nginx_import;
pub mod quic_packets;
pub mod records;
pub mod short_inputs;
pub mod templates;
pub mod trust_files;

use helpers::*;
use std::{env, fs, path::Path};

/// Makes a program of a module. Built without cargo-fuzz, it checks the files that it is given.
#[macro_export]
macro_rules! target {
    ($module:ident) => {
        use $crate::$module::check;

        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(init: $crate::sow($crate::$module::seeds), |input| check(input));

        #[cfg(not(fuzzing))]
        fn main() {
            for file in std::env::args_os().skip(1) {
                check(&std::fs::read(file).expect("a file"));
            }
        }
    };
}

/// Writes the seeds into the folder that `FUZZ_SEEDS` names, if it is set.
pub fn sow(seeds: fn() -> Vec<Vec<u8>>) {
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

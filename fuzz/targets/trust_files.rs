//! See `src/trust_files.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(trust_files);

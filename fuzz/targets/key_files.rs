//! See `src/key_files.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(key_files);

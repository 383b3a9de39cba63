//! See `src/log_formats.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(log_formats);

//! See `src/h1_responses.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(h1_responses);

//! See `src/h1_requests.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(h1_requests);

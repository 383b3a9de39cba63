//! See `src/fastcgi_responses.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(fastcgi_responses);

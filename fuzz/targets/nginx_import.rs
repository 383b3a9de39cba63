//! See `src/nginx_import.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(nginx_import);

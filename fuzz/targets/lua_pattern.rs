//! See `src/lua_pattern.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(lua_pattern);

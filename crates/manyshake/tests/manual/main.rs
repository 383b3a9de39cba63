//! Holds the manual against the product. The tutorial needs bash, curl, openssl, python3 and
//! unshare, and the recipes need php-fpm.

use test_support as support;

mod links;
mod markdown;
mod monitoring;
#[allow(dead_code, reason = "the interop tests use the rest")]
#[path = "../interop/program.rs"]
mod program;
mod recipes;
mod reference;
mod schema;
mod scripts;
mod tutorial;

//! Loads files that the tests make with libraries alone.

mod chains;
mod damage;
mod folders;
mod formats;
mod messages;
mod support;

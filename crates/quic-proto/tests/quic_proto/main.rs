//! The transport against quinn-proto on a simulated network, and against packets written by hand.

mod addresses;
mod against_quinn;
mod echo;
mod network;
mod puppet;
mod rules;
mod world;

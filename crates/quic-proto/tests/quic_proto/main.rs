//! The transport against quinn-proto on a simulated network, and against packets written by hand.

mod address_validation;
mod against_quinn;
mod bottleneck;
mod congestion;
mod echo;
mod first_flight;
mod flow_control;
mod network;
mod protocol_rules;
mod raw_client;
mod simulation;

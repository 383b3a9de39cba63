//! What metrics are counted in.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thread adds to it, and so needs no locked instruction. Any thread reads it.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.store(self.get().wrapping_add(count), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Makes `Event`, a counter for each in `Events`, and `FAMILIES`, which names them.
macro_rules! events {
    ($($name:literal, $help:literal: $($event:ident $($label:ident = $value:literal)*),+;)+) => {
        /// Something that is counted.
        #[derive(Clone, Copy)]
        pub enum Event {
            $($(#[doc = $help] $event,)+)+
            /// A connection has opened.
            Accepted,
            /// A connection has closed.
            Closed,
        }

        struct Events([Counter; Event::Closed as usize + 1]);

        impl Default for Events {
            fn default() -> Self {
                Self(std::array::from_fn(|_| Counter::default()))
            }
        }

        const FAMILIES: &[(&str, &str, &[(Event, &page::Labels<'_>)])] = &[
            $(($name, $help, &[$((Event::$event, &[$((stringify!($label), $value)),*])),+]),)+
        ];
    };
}

pub(super) use events;

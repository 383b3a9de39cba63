//! Whether the path carries ECN marks (RFC 9000, section 13.4.2).

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EcnState {
    Testing,
    Capable,
    Off,
}

impl EcnState {
    pub(crate) fn is_on(self) -> bool {
        self != Self::Off
    }

    /// Checks the counts of an ACK with a new largest number, which acknowledges `marked` packets
    /// for the first time. Returns whether a router has signalled congestion.
    pub(crate) fn validate(
        &mut self,
        old: &mut [u64; 3],
        new: Option<[u64; 3]>,
        marked: u64,
    ) -> bool {
        let new = new.unwrap_or(*old);
        let growth = [0, 1, 2].map(|kind| new[kind].checked_sub(old[kind]));
        *old = new;
        match growth {
            _ if *self == Self::Off => false,
            // A path that marks every packet from the start is not congested but broken.
            [Some(plain), Some(0), Some(congested)]
                if plain + congested >= marked
                    && (plain > 0 || congested == 0 || *self == Self::Capable) =>
            {
                if marked > 0 {
                    *self = Self::Capable;
                }
                congested > 0
            }
            _ => {
                *self = Self::Off;
                false
            }
        }
    }

    /// Some paths drop every packet that is marked.
    pub(crate) fn on_pto(&mut self, pto_count: u32) {
        if *self == Self::Testing && pto_count >= 2 {
            *self = Self::Off;
        }
    }
}

//! Several messages of GSO in one `sendmmsg`, which quinn-udp does not offer.

use super::{MESSAGES_IN_A_SEND, Transmit};
use socket2::{SockAddr, Socket};
use std::mem::zeroed;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

/// Sends `transmit` in messages of `message_len` bytes, each of which the kernel cuts into datagrams
/// of `segment_len`. Returns how many bytes it took. Whatever stopped it is left for the next call
/// to find.
pub(super) fn send(
    socket: &Socket,
    transmit: &Transmit<'_>,
    segment_len: u16,
    message_len: usize,
) -> usize {
    let address = SockAddr::from(transmit.destination);
    let control = ControlMessages::of(transmit, segment_len);
    // SAFETY: both are plain data, for which zeros are valid.
    let (mut vectors, mut headers): (
        [libc::iovec; MESSAGES_IN_A_SEND],
        [libc::mmsghdr; MESSAGES_IN_A_SEND],
    ) = unsafe { zeroed() };
    let mut count = 0;
    let places = vectors.iter_mut().zip(&mut headers);
    for (message, (vector, header)) in transmit.contents.chunks(message_len).zip(places) {
        (vector.iov_base, vector.iov_len) = (message.as_ptr().cast_mut().cast(), message.len());
        let header = &mut header.msg_hdr;
        (header.msg_name, header.msg_namelen) = (address.as_ptr().cast_mut().cast(), address.len());
        (header.msg_iov, header.msg_iovlen) = (vector, 1);
        header.msg_control = control.bytes.as_ptr().cast_mut().cast();
        header.msg_controllen = control.len as _;
        count += 1;
    }
    // SAFETY: the first `count` headers point to what outlives the call. The kernel only reads that,
    // and writes only to the headers.
    let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, 0) };
    (usize::try_from(sent).unwrap_or(0) * message_len).min(transmit.contents.len())
}

/// Control messages (cmsg(3)). The kernel copies them, so they need no alignment.
struct ControlMessages {
    bytes: [u8; 96],
    len: usize,
}

impl ControlMessages {
    fn of(transmit: &Transmit<'_>, segment_len: u16) -> Self {
        let mut control = Self {
            bytes: [0; _],
            len: 0,
        };
        control.push(
            libc::SOL_UDP,
            libc::UDP_SEGMENT,
            &[&segment_len.to_ne_bytes()],
        );
        if let Some(ecn) = transmit.ecn {
            // A socket of both versions sends to a mapped address by IPv4.
            let (level, kind) = match transmit.destination.ip().to_canonical() {
                IpAddr::V4(_) => (libc::IPPROTO_IP, libc::IP_TOS),
                IpAddr::V6(_) => (libc::IPPROTO_IPV6, libc::IPV6_TCLASS),
            };
            control.push(level, kind, &[&(ecn as libc::c_int).to_ne_bytes()]);
        }
        // The fields of `in_pktinfo` (ip(7)) and `in6_pktinfo` (ipv6(7)), with any interface.
        const UNSET: &[u8] = &[0; 4];
        match transmit.src_ip {
            Some(IpAddr::V4(ip)) => control.push(
                libc::IPPROTO_IP,
                libc::IP_PKTINFO,
                &[UNSET, &ip.octets(), UNSET],
            ),
            Some(IpAddr::V6(ip)) => control.push(
                libc::IPPROTO_IPV6,
                libc::IPV6_PKTINFO,
                &[&ip.octets(), UNSET],
            ),
            None => {}
        }
        control
    }

    #[inline(always)]
    fn push(&mut self, level: libc::c_int, kind: libc::c_int, fields: &[&[u8]]) {
        let len = size_of::<libc::cmsghdr>() + fields.iter().map(|it| it.len()).sum::<usize>();
        let header = [
            &len.to_ne_bytes()[..],
            &level.to_ne_bytes(),
            &kind.to_ne_bytes(),
        ];
        for field in header.iter().chain(fields) {
            self.bytes[self.len..][..field.len()].copy_from_slice(field);
            self.len += field.len();
        }
        self.len = self.len.next_multiple_of(size_of::<usize>());
    }
}

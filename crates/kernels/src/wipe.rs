//! Wipes what a kernel leaves behind: memory, the stack and the registers.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use zeroize::{optimization_barrier, zeroize_stack};

/// Runs `work`, then wipes the registers and `STACK` bytes of stack, which must be more than `work`
/// uses. The result is the caller's to wipe.
#[inline(always)]
pub fn after<const STACK: usize, T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // With a guard, the result goes straight to its place, and is not copied after the wiping.
    let _guard = WipeGuard::<STACK>;
    in_own_frame(work)
}

struct WipeGuard<const STACK: usize>;

impl<const STACK: usize> Drop for WipeGuard<STACK> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cfg(all(test, target_arch = "x86_64"))]
        if tests::IS_OFF.get() {
            return;
        }
        registers();
        zeroize_stack::<STACK>();
    }
}

/// Zeroes `bytes` with wide stores that the compiler may not drop.
pub fn bytes(bytes: &mut [u8]) {
    bytes.fill(0);
    optimization_barrier(bytes);
}

#[cfg(not(target_arch = "x86_64"))]
pub fn registers() {}

/// Zeroes the vector and mask registers, where the C library's `memcpy` leaves secrets too, and the
/// general ones that a call does not restore.
#[cfg(target_arch = "x86_64")]
pub fn registers() {
    use std::arch::asm;
    if is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has the instruction, and the ABI lets a call change these registers.
        unsafe { asm!("vzeroall", clobber_abi("sysv64"), options(nomem, nostack)) };
    }
    if is_x86_feature_detected!("avx512vl") {
        // SAFETY: as above. A write to the lowest quarter of a register clears the rest.
        unsafe {
            asm!(
                ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "vpxord xmm\\n, xmm\\n, xmm\\n",
                ".endr",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "kxorw k\\n, k\\n, k\\n",
                ".endr",
                clobber_abi("sysv64"),
                options(nomem, nostack),
            );
        }
    }
    // SAFETY: the ABI lets a call change these registers.
    unsafe {
        asm!(
            ".irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d",
            "xor \\r, \\r",
            ".endr",
            clobber_abi("sysv64"),
            options(nomem, nostack),
        );
    }
}

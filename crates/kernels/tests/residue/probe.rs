//! Runs a call on a stack of its own, as a fiber does, and keeps all that it leaves there and in the
//! registers.

use std::arch::asm;

const STACK_WORDS: usize = (128 << 10) / 8;
const PAINT: u64 = 0xa5a5_a5a5_a5a5_a5a5;

/// The parts of `xsave`'s state: all the vector and mask registers.
const VECTOR_STATE: u32 = 0xe6;
/// Where that state has the floating-point mode, and its header.
const MODE: usize = 3;
const HEADER: usize = 64;

#[repr(C, align(64))]
pub struct Probe {
    vectors: [u64; 512],
    general: [u64; 16],
    stack: [u64; STACK_WORDS],
}

impl Probe {
    pub fn new() -> Box<Self> {
        assert!(is_x86_feature_detected!("xsave"));
        // SAFETY: it holds only integers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Every register starts from the same value in each run.
    #[inline(never)]
    pub fn run(&mut self, mut action: &mut dyn FnMut()) {
        extern "C" fn enter(action: &mut &mut dyn FnMut()) {
            action();
        }
        self.stack.fill(PAINT);
        self.vectors.fill(0);
        self.vectors[MODE] = 0x1f80;
        // SAFETY: the stack is aligned and large enough, the CPU has `xsave`, and every register
        // that changes is declared or restored. A panic in `enter` aborts.
        unsafe {
            asm!(
                "push rbx", "push rbp", "xor ebx, ebx", "xor ebp, ebp",
                "xchg rsp, r12",
                "mov eax, {state}", "xor edx, edx", "xrstor [r13]",
                "call {enter}",
                "mov rsp, r12",
                ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
                "mov [r14], \\r", "add r14, 8",
                ".endr",
                "mov eax, {state}", "xor edx, edx", "xsave [r13]",
                "pop rbp", "pop rbx",
                state = const VECTOR_STATE,
                enter = sym enter,
                in("rdi") &raw mut action,
                inout("r12") self.stack.as_mut_ptr_range().end => _,
                in("r13") self.vectors.as_mut_ptr(),
                inout("r14") self.general.as_mut_ptr() => _,
                inout("rcx") 0 => _, inout("rsi") 0 => _, inout("r8") 0 => _, inout("r9") 0 => _,
                inout("r10") 0 => _, inout("r11") 0 => _, in("r15") 0u64,
                clobber_abi("sysv64"),
            );
        }
        // It says which registers the CPU knows to be zero, which a task switch may change.
        self.vectors[HEADER] = 0;
    }

    /// The registers and the stack.
    pub fn words(&self) -> Vec<u64> {
        [&self.vectors[..], &self.general, &self.stack].concat()
    }

    /// The bytes of stack that the call needed.
    pub fn depth(&self) -> usize {
        8 * self.stack.iter().skip_while(|&&word| word == PAINT).count()
    }
}

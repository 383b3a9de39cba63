# Montgomery multiplication and squaring. `modulus.rs` explains the method and proves the bounds.
#
# One copy of the code serves every size. It is made of short loops because unrolled code falls
# out of the micro-op cache, above all when another thread shares the core, and then runs much
# slower. Every branch and address depends on N alone.
#
#   rdi   x, which the result replaces     ymm0-3    `high` of columns 0 to 3 of a block
#   rsi   y, and later its top limb        ymm10-13  their `low`
#   rdx   the `Modulus`                    ymm4-5    factors shared by the columns
#   rcx   the bytes in a number: 32 N      ymm6-8    scratch
#   rax   the block's offset from          ymm9      2.0
#         the nearer end of the product    ymm14     carry: the last `high`, without its bias
#   r8-9  loop state                       ymm15     carry: the last quotient
#   r10   the table, 128 bytes ahead
#   r11   the top limb of x
#   rbx   the end of the multipliers
#   rbp   the next limb of the result
#   r12   the next correction

# Turns column k into a limb in ymm1k. The quotient carried in is in `old`; its own goes to `new`.
.macro rsa_carry k, old, new
    vfmadd132pd ymm1\k, ymm14, [rdx + {base}]
    vroundpd    \new, ymm1\k, 8
    vsubpd      ymm1\k, ymm1\k, \new
    vfmadd231pd ymm1\k, \old, [rdx + {unit}]
.endm

# Stores a lower column as a multiplier.
.macro rsa_multiplier k, old, new, place:vararg
    rsa_carry   \k, \old, \new
    vsubpd      ymm14, ymm\k, [rdx + {bias}]
    vmovapd     \place, ymm1\k
.endm

# Corrects an upper column and stores it as limb j from rbp.
.macro rsa_result k, old, new, j
    vpaddq      ymm\k, ymm\k, [r12 + 64 * \j]
    vaddpd      ymm1\k, ymm1\k, [r12 + 64 * \j + 32]
    vpsubq      ymm\k, ymm\k, [rdx + {excess}]
    rsa_carry   \k, \old, \new
    vsubpd      ymm14, ymm\k, [rdx + {excess} + 32]
    vmovapd     [rbp + 32 * \j], ymm1\k
.endm

# Column k += (ymm4 + m1) * (ymm5 + m0), with `high` as an integer.
.macro rsa_add_pair k, m0, m1
    vaddpd      ymm6, ymm4, [\m1]
    vaddpd      ymm7, ymm5, [\m0]
    vmulpd      ymm8, ymm6, ymm7
    vfmsub213pd ymm6, ymm7, ymm8
    vpaddq      ymm\k, ymm\k, ymm8
    vaddpd      ymm1\k, ymm1\k, ymm6
.endm

.macro rsa_load_pair offset
    vmovapd     ymm4, [rbx + r8 + \offset]
    vmovapd     ymm5, [rbx + r8 + \offset + 32]
.endm

# Columns 0 to N-3 become multipliers.
.macro rsa_lower_columns square
    vxorpd      ymm14, ymm14, ymm14
    vxorpd      ymm15, ymm15, ymm15
    xor         eax, eax
    lea         rbp, [rcx - 64]
1:  rsa_outer_block \square, 32, rdi, rsi
    rsa_multiplier 0, ymm15, ymm7, [rdx + rax + {multipliers}]
    rsa_multiplier 1, ymm7, ymm15, [rdx + rax + {multipliers} + 32]
    rsa_multiplier 2, ymm15, ymm7, [rdx + rax + {multipliers} + 64]
    rsa_multiplier 3, ymm7, ymm15, [rdx + rax + {multipliers} + 96]
    add         rax, 128
    cmp         rax, rbp
    jne         1b
.endm

# Adds all pairs of rows but the last to column k, and if `excess`, their excess to column 0.
.macro rsa_leading_rows k, excess
    mov         r8d, 64
    sub         r8, rcx
1:
  .irp half, 0, 64
    rsa_load_pair \half-64
    .if \excess
      rsa_add_pair 0, rdx+{offset}, rdx+{offset}
    .endif
    rsa_add_pair \k, r10+\half-128, r10+\half-96
  .endr
    add         r10, 128
    add         r8, 128
    jne         1b
    add         r10, 64
.endm

# Finds the last multiplier, which makes the pivot's limb a whole number. That limb is left in
# ymm11, without the multiplier's term. The pivot takes the last two rows singly.
.macro rsa_last_multiplier
    vpaddq      ymm1, ymm1, [rbx]
    vaddpd      ymm11, ymm11, [rbx + 32]
    vpsubq      ymm1, ymm1, ymm0
    vsubpd      ymm11, ymm11, ymm10
    vmovapd     ymm4, [rbx - 64]
    rsa_add_product 1, [r10 - 192]
    rsa_carry   1, ymm3, ymm15
    vmovapd     ymm13, [rdx + {rounder}]
    vfmadd231pd ymm13, ymm11, [rdx + {negated_inverse}]
    vsubpd      ymm13, ymm13, [rdx + {rounder}]
    vfmsub231pd ymm13, ymm11, [rdx + {negated_inverse}]
    vmovapd     [rbx - 32], ymm13
.endm

# Column N-2 becomes a multiplier, the pivot (column 1 of the block) gives the last multiplier,
# and column N the first limb of the result. Column 0 of the block is reused for the excess.
.macro rsa_middle_columns square
    rsa_middle_block \square
    rsa_multiplier 0, ymm15, ymm3, [rbx - 64]
    vxorpd      ymm0, ymm0, ymm0
    vxorpd      ymm10, ymm10, ymm10
    rsa_leading_rows 1, 1
    rsa_last_multiplier
    vmovapd     ymm3, [r10 - 160]
    # This does not wait for the last multiplier, so it fills the time that takes.
    rsa_leading_rows 2, 0
    vmovapd     ymm4, [rbx - 64]
    vmovapd     ymm5, ymm13
    rsa_add_pair 0, rdx+{offset}, rdx+{offset}
    rsa_add_pair 2, r10-192, r10-160

    # The last multiplier times p[0] leaves only a carry in the pivot.
    vmovapd     ymm4, ymm13
    vmulpd      ymm11, ymm11, [rdx + {unit}]
    rsa_add_product 1, ymm3
    vfmadd231pd ymm15, ymm11, [rdx + {base}]

    # The `low` of the excess is taken from each column by way of the carry into it.
    vmovapd     [rdx + {excess}], ymm0
    vmovapd     ymm6, [rdx + {bias}]
    vfmadd231pd ymm6, ymm10, [rdx + {base}]
    vmovapd     [rdx + {excess} + 32], ymm6
    vsubpd      ymm14, ymm1, ymm6
    mov         rbp, rdi
    lea         r12, [rbx + 64]
    rsa_result  2, ymm15, ymm7, 0
    vmovapd     ymm15, ymm7
    add         rbp, 32
    add         r12, 64
.endm

# Adds pair i from the current one to the four columns of an upper block, which come in reverse.
.macro rsa_block_pair i
    rsa_load_pair 64*\i
  .irp k, 3, 2, 1, 0
    rsa_add_pair \k, r10+256*\i+64-64*\k, r10+256*\i+96-64*\k
  .endr
.endm

# Adds every pair of table rows to four columns. There is an odd number of pairs, so the loop is
# entered half way.
.macro rsa_table_rows
    mov         r8, -64
    sub         r8, rcx
    sub         r10, 256
    jmp         5f
    .p2align    6
4:  rsa_block_pair 0
5:  rsa_block_pair 1
    add         r10, 512
    add         r8, 128
    jne         4b
.endm

# Columns N+1 to 2N-2 become the rest of the result. A limb of x is overwritten only after its
# last use.
.macro rsa_upper_columns square
    lea         rsi, [rsi + rcx - 32]
    mov         eax, 192
    sub         rax, rcx
1:  rsa_outer_block \square, -32, r11, rsi
    rsa_table_rows
    rsa_result  3, ymm15, ymm7, 0
    rsa_result  2, ymm7, ymm15, 1
    rsa_result  1, ymm15, ymm7, 2
    rsa_result  0, ymm7, ymm15, 3
    add         rbp, 128
    add         r12, 256
    add         rax, 128
    jle         1b

    # The top limb is the carry alone: it has no column, so no excess.
    vsubpd      ymm0, ymm0, [rdx + {bias}]
    vfmadd231pd ymm0, ymm15, [rdx + {unit}]
    vmovapd     [rbp], ymm0
.endm

.macro rsa_montgomery name, square
    .globl      \name
    .hidden     \name
    .type       \name, @function
    .p2align    6
\name:
    push        rbx
    push        rbp
    push        r12
    lea         r11, [rdi + rcx - 32]
    lea         rbx, [rdx + rcx + {multipliers}]
    lea         r10, [rbx + 2 * rcx + 128]
    vmovapd     ymm9, [rdx + {two}]
    rsa_lower_columns \square
    rsa_middle_columns \square
    rsa_upper_columns \square
    vzeroupper
    pop         r12
    pop         rbp
    pop         rbx
    ret
    .size       \name, . - \name
.endm

# Starting on a page fixes where the code falls in the caches, whatever else is linked.
.pushsection .text.manyshake_rsa, "ax", @progbits
.p2align 12
rsa_montgomery manyshake_rsa_square, 1
rsa_montgomery manyshake_rsa_multiply, 0
.popsection

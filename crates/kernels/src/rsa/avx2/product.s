# The schoolbook product, a block of neighbouring columns at a time. See `montgomery.s` for the
# registers.
#
# A block begins with its ragged edge, where the columns differ in length, and goes on with rows
# that add one product to every column. Row r multiplies limb -r from offset r8 of x by limb r + k
# from r9 for column k. The upper half of a product is the lower half of the reversed operands,
# so it is the same code with `step` = -32 in place of 32, and its columns come in reverse.

# What `rsa_first_product` needs.
.macro rsa_load_biases
    vmovapd     ymm5, [rdx + {bias}]
    vmovapd     ymm8, [rdx + {both_biases}]
.endm

# Column k = ymm4 * limb, with the biases of `high` and `low`.
.macro rsa_first_product k, limb:vararg
    vmovapd     ymm\k, ymm5
    vfmadd231pd ymm\k, ymm4, \limb
    vsubpd      ymm1\k, ymm\k, ymm8
    vfmsub231pd ymm1\k, ymm4, \limb
.endm

# Column k += factor * limb.
.macro rsa_add_product k, factor, limb:vararg
    vmovapd     ymm6, ymm\k
    vfmadd231pd ymm\k, \factor, \limb
    vsubpd      ymm6, ymm6, ymm\k
    vfmadd231pd ymm6, \factor, \limb
    vaddpd      ymm1\k, ymm1\k, ymm6
.endm

# factor = limb, doubled in a square, where each cross term stands for two.
.macro rsa_row_factor square, factor, limb:vararg
  .if \square
    vmulpd      \factor, ymm9, \limb
  .else
    vmovapd     \factor, \limb
  .endif
.endm

# Adds row r to `width` columns.
.macro rsa_row r, factor, step, width
  .irp k, 0, 1, 2, 3
  .if \k < \width
    rsa_add_product \k, \factor, [r9 + (\r + \k) * \step]
  .endif
  .endr
.endm

# Adds rows to `width` columns until r8, an offset from `x`, is zero.
.macro rsa_rows square, step, width, x
    test        r8, r8
    je          3f
    .p2align    6, , 24
2:  rsa_row_factor \square, ymm4, [\x + r8 - 1 * \step]
    rsa_row     1, ymm4, \step, \width
    add         r9, \step
    sub         r8, \step
    jne         2b
3:
.endm

# The same for four columns of a square, whose rows are even in number. Each factor is doubled a
# row ahead, since the columns would otherwise wait for it.
.macro rsa_doubled_rows step, x
    test        r8, r8
    je          3f
    rsa_row_factor 1, ymm4, [\x + r8 - 1 * \step]
    jmp         6f
    .p2align    6
2:  rsa_row_factor 1, ymm4, [\x + r8 - 1 * \step]
    rsa_row     0, ymm7, \step, 4
6:  rsa_row_factor 1, ymm7, [\x + r8 - 2 * \step]
    rsa_row     1, ymm4, \step, 4
    add         r9, 2 * \step
    sub         r8, 2 * \step
    jne         2b
    rsa_row     0, ymm7, \step, 4
3:
.endm

# The edge of `width` columns of a square: the terms nearest to the diagonal at r9.
.macro rsa_diagonal step, width
    vmovapd     ymm4, [r9]
    rsa_first_product 0, ymm4
    vaddpd      ymm4, ymm4, ymm4
  .irp k, 1, 2, 3
  .if \k < \width
    rsa_first_product \k, [r9 + \k * \step]
  .endif
  .endr
    vmovapd     ymm4, [r9 + \step]
    rsa_add_product 2, ymm4, ymm4
  .if \width == 4
    vaddpd      ymm4, ymm4, ymm4
    rsa_add_product 3, ymm4, [r9 + 2 * \step]
  .endif
.endm

# The edge of four columns of a general product: the terms from offset r8 of `x` onwards.
.macro rsa_triangle step, x
  .irp i, 0, 1, 2, 3
    vmovapd     ymm4, [\x + r8 + \i * \step]
    .irp k, 0, 1, 2, 3
    .if \i == 0
      rsa_first_product \k, [r9 + \k * \step]
    .elseif \k >= \i
      rsa_add_product \k, ymm4, [r9 + (\k - \i) * \step]
    .endif
    .endr
  .endr
.endm

# The four columns at offset rax from one end of the product. `x` and `y` point to the limbs at
# that end.
.macro rsa_outer_block square, step, x, y
    mov         r8, rax
  .if \square
    sar         r8, 1
    lea         r9, [\x + r8]
    rsa_diagonal \step, 4
    rsa_doubled_rows \step, \x
  .else
    mov         r9, \y
    rsa_triangle \step, \x
    rsa_rows    0, \step, 4, \x
  .endif
.endm

# Columns N-2, N-1 and N, where rax is the offset of limb N-2. The first has no term with x[N-1],
# and the last none with x[0].
.macro rsa_middle_block square
    lea         rbp, [rdi + 32]
  .if \square
    shr         rax, 1
    lea         r8, [rax - 32]
    lea         r9, [rdi + rax]
    rsa_diagonal 32, 3
    rsa_rows    1, 32, 3, rbp
  .else
    mov         r8, rax
    lea         r9, [rsi - 32]
    vmovapd     ymm4, [r11]
    vmovapd     ymm0, ymm5
    vsubpd      ymm10, ymm8, ymm5
    rsa_first_product 1, [rsi]
    rsa_first_product 2, [rsi + 32]
    rsa_rows    0, 32, 3, rbp
  .endif
    rsa_row_factor \square, ymm4, [rdi]
    rsa_add_product 0, ymm4, [r9 + 32]
    rsa_add_product 1, ymm4, [r9 + 64]
.endm

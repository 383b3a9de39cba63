// The main loop: each turn encrypts one batch of eight vectors and hashes one. See `stitch.rs`.
//
// Vectors:   s0 to s7 (AES state); low, folds, high (the sum); reverse (a shuffle);
//            a, b (text to hash); power; t (a round key or a product).
// Pointers:  input, text, offsets and later, which advance; base, keys, powers, power_folds, p, carry.
// Numbers:   batches (how many are left); opens (whether the first of them opens a group).
// Constants: size (bytes in a vector); lag (how far hashing trails, in vectors); rounds;
//            apart (whether the input lies apart from the text, and so `later` counts).

.macro load_key number
    .if {size} == 32
        vbroadcasti128 {t}, [{keys} + 16 * (\number)]
    .else
        vmovdqu {t}, [{keys} + 16 * (\number)]
    .endif
.endm

// Applies the macro `step` to each vector of AES state and its index.
.macro each_state step
    \step {s0}, 0
    \step {s1}, 1
    \step {s2}, 2
    \step {s3}, 3
    \step {s4}, 4
    \step {s5}, 5
    \step {s6}, 6
    \step {s7}, 7
.endm

.macro count state, index
    vpxor \state, {t}, [{offsets} + {size} * \index]
.endm

// The last round ends in an XOR with its key, which also brings in the input.
.macro last_round state, index
    vpxor {a}, {t}, [{input} + {size} * \index]
    vaesenclast \state, \state, {a}
.endm

.macro store state, index
    vmovdqu [{text} + {size} * \index], \state
.endm

.macro full_round number
    load_key \number
    .irp state, {s0}, {s1}, {s2}, {s3}, {s4}, {s5}, {s6}, {s7}
        vaesenc \state, \state, {t}
    .endr
.endm

// Asks for a line of the memory that is wanted later. A turn takes half as much again as it seals,
// since the loop covers only about two thirds of a full packet with two lanes.
.macro fetch line
    .if {apart} && 64 * (\line) < 12 * {size}
        prefetcht1 [{later} + 64 * (\line)]
    .endif
.endm

// Multiplies the low halves and the high halves of `value` and `power`, and adds the products to
// two sums. It spends `power`. Multiplications run faster when they are adjacent.
.macro add_products value, low_sum, high_sum
    vpclmulqdq {t}, \value, {power}, 0x00
    vpclmulqdq {power}, \value, {power}, 0x11
    vpxor \low_sum, \low_sum, {t}
    vpxor \high_sum, \high_sum, {power}
.endm

// Hashes a pair of vectors, as `Sum::add_pair` does, beside two rounds. `half` is the half of the
// group. If `afresh`, the pair starts the sum.
.macro hash_pair half, pair, round, afresh, takes_carry
    vmovdqu {a}, [{text} + {size} * (2 * \pair - {lag})]
    vpshufb {a}, {a}, {reverse}
    vmovdqu {b}, [{text} + {size} * (2 * \pair + 1 - {lag})]
    vpshufb {b}, {b}, {reverse}
    // The carry belongs to the third block.
    .if \takes_carry && {size} == 32
        vpxor {b}, {b}, [{carry}]
    .elseif \takes_carry
        vpxor {a}, {a}, [{carry}]
    .endif

    fetch 2*\pair
    vmovdqu {power}, [{powers} + {size} * (8 * \half + 2 * \pair)]
    full_round \round
    .if \afresh
        vpclmulqdq {low}, {a}, {power}, 0x00
        vpclmulqdq {high}, {a}, {power}, 0x11
    .else
        add_products {a}, {low}, {high}
    .endif

    fetch 2*\pair+1
    vmovdqu {power}, [{powers} + {size} * (8 * \half + 2 * \pair + 1)]
    full_round \round+1
    add_products {b}, {low}, {high}

    vpunpcklqdq {t}, {a}, {b}
    vpunpckhqdq {a}, {a}, {b}
    vpxor {a}, {a}, {t}
    vmovdqu {power}, [{power_folds} + {size} * (4 * \half + \pair)]
    .if \afresh
        vpclmulqdq {folds}, {a}, {power}, 0x00
        vpclmulqdq {power}, {a}, {power}, 0x11
        vpxor {folds}, {folds}, {power}
    .else
        add_products {a}, {folds}, {folds}
    .endif
.endm

// One Montgomery step: adds `from`, divided by x^64 modulo P, to `to`.
.macro divide_by_x64 from, to
    vpshufd {t}, \from, 0x4e
    vpxor \to, \to, {t}
    vpclmulqdq {t}, \from, {power}, 0x00
    vpxor \to, \to, {t}
.endm

// One turn. To open a group it first reduces the one before, as `Sum::reduce` does.
.macro batch half, opening
    load_key 0
    vpxor {t}, {t}, [{base}]
    each_state count
    .if \opening
        vmovdqu {power}, [{p}]
        vpxor {folds}, {folds}, {low}
        vpxor {folds}, {folds}, {high}
        divide_by_x64 {low}, {folds}
    .endif
    full_round 1
    .if \opening
        divide_by_x64 {folds}, {high}
        .if {size} == 32
            vextracti128 {t:x}, {high}, 1
            vpxor {high:x}, {high:x}, {t:x}
        .endif
        vmovdqu [{carry}], {high}
    .endif

    // The pair with the third block goes last, so that nothing waits for the reduction.
    .if {size} == 32
        hash_pair \half, 1, 2, \opening, 0
        hash_pair \half, 2, 4, 0, 0
        hash_pair \half, 3, 6, 0, 0
        hash_pair \half, 0, 8, 0, \opening
    .else
        hash_pair \half, 0, 2, \opening, 0
        hash_pair \half, 2, 4, 0, 0
        hash_pair \half, 3, 6, 0, 0
        hash_pair \half, 1, 8, 0, \opening
    .endif
    .if {rounds} == 14
        .irp round, 10, 11, 12, 13
            full_round \round
        .endr
    .endif

    // The last key has the same place for both key sizes.
    load_key 14
    each_state last_round
    each_state store
    add {input}, 8 * {size}
    add {text}, 8 * {size}
    .if {apart}
        add {later}, 12 * {size}
    .endif
    add {offsets}, 8 * {size}
.endm

    test {opens}, {opens}
    jz 3f
    // Where the loop happens to start is worth a few percent.
    .p2align 6
2:
    batch 0, 1
    dec {batches}
    jz 4f
3:
    batch 1, 0
    dec {batches}
    jnz 2b
4:

.irp name, load_key, each_state, count, last_round, store, full_round
    .purgem \name
.endr
.irp name, fetch, add_products, hash_pair, divide_by_x64, batch
    .purgem \name
.endr

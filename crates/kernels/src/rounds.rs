//! Sums up a race, for the benchmarks and `manyshake speed`.
//!
//! Contestants take short turns for many rounds, so that drift in the machine's speed reaches all
//! alike. Each then has one figure for each round.

/// The middle one of at least one figure.
pub fn median(figures: &[f64]) -> f64 {
    let mut figures = figures.to_vec();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median of the ratios within each round.
pub fn median_ratio(above: &[f64], below: &[f64]) -> f64 {
    let ratios: Vec<_> = above.iter().zip(below).map(|(a, b)| a / b).collect();
    median(&ratios)
}

#[test]
fn a_ratio_is_taken_within_each_round() {
    let (above, below) = ([9.0, 2.0, 4.0], [3.0, 1.0, 8.0]);
    assert_eq!([median(&above), median(&below)], [4.0, 3.0]);
    assert_eq!(median_ratio(&above, &below), 2.0);
}

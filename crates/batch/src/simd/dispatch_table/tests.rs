//! The choice on a CPU with two paths. The model stands for `avx512ifma`, and the times are made up.

use super::*;

const WRONG: Result<u64, Fault> = Err(Fault::WrongResult);

/// `scalar`, the path for four signatures and the path for two.
fn ways() -> [Implementation; 3] {
    let avx2 = KernelPath::detect(crate::Algorithm::Rsa2048)
        .into_iter()
        .find(|path| path.name() == "avx2");
    [
        None,
        Some(KernelPath::Rsa(manyshake_kernels::rsa::Path::model())),
        Some(avx2.expect("these tests need AVX2 and FMA")),
    ]
}

/// Who signs each size of batch up to a full one, given microseconds for each way and each trial.
fn table(
    ways: &[Implementation],
    micros: impl Fn(usize, usize) -> Result<u64, Fault>,
) -> Result<String, Fault> {
    let mut trials = vec![0..; ways.len()];
    let turn =
        |index: usize| micros(index, trials[index].next().unwrap()).map(Duration::from_micros);
    let Some(table) = DispatchTable::choose(&race(ways, turn)?) else {
        return Ok("scalar".into());
    };
    let name = |count| table.way(count).map_or("scalar", KernelPath::name);
    let names: Vec<_> = (1..=table.fastest.lanes()).map(name).collect();
    let by_scalar = names.iter().filter(|&&name| name == "scalar").count();
    assert_eq!(table.most_for_scalar(), by_scalar);
    Ok(names.join(" ").replace("model", "ifma"))
}

#[test]
fn each_size_of_batch_goes_the_quickest_way() {
    for (micros, expected) in [
        ([330, 620, 520], "scalar avx2 ifma ifma"),
        ([330, 450, 520], "scalar ifma ifma ifma"),
        ([250, 620, 520], "scalar scalar ifma ifma"),
        ([250, 900, 520], "scalar scalar scalar ifma"),
        ([650, 600, 520], "avx2 avx2 ifma ifma"),
        ([650, 400, 520], "ifma ifma ifma ifma"),
        // Faster than the library, but not than AVX2.
        ([650, 1100, 520], "avx2 avx2"),
        // Within the margin of the library.
        ([2000, 9000, 1990], "scalar avx2"),
        ([250, 980, 520], "scalar"),
    ] {
        assert_eq!(table(&ways(), |i, _| Ok(micros[i])).unwrap(), expected);
    }
}

#[test]
fn without_scalar_the_paths_share_every_size() {
    let table = table(&ways()[1..], |i, _| Ok([620, 520][i]));
    assert_eq!(table.unwrap(), "avx2 avx2 ifma ifma");
}

#[test]
fn one_slow_trial_does_not_count() {
    let micros =
        |i: usize, trial| Ok([330u64, 450, 520][i] * if (i, trial) == (1, 0) { 9 } else { 1 });
    assert_eq!(table(&ways(), micros).unwrap(), "scalar ifma ifma ifma");
}

#[test]
fn a_path_that_fails_any_trial_is_never_used() {
    for (faulty, expected) in [(1, "scalar avx2"), (2, "scalar ifma ifma ifma")] {
        for failed in 0..TRIALS {
            let micros = |i, trial| match (i, trial) == (faulty, failed) {
                true => WRONG,
                false => Ok([330, 620, 520][i]),
            };
            assert_eq!(table(&ways(), micros).unwrap(), expected);
        }
    }
}

#[test]
fn the_provider_fails_if_all_its_paths_do() {
    let table = table(&ways(), |i, _| [Ok(330), WRONG, WRONG][i]);
    assert_eq!(table, Err(Fault::WrongResult));
}

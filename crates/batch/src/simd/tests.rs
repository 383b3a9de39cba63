//! Each path, and the models, against the library.

use super::*;
use crate::operation::{Operation, OperationOutput};
use crate::workload::{ReferencePeer, Workload};
use crate::{Algorithm, PrivateKey, SignRequest, SigningScheme, scalar};
use aws_lc_rs::agreement;
use manyshake_kernels::{curves, mlkem, rsa};

fn paths(algorithm: Algorithm) -> Vec<KernelPath> {
    let model = match algorithm {
        Algorithm::EcdsaP256 => KernelPath::Ecdsa(curves::Path::model()),
        Algorithm::X25519 => KernelPath::X25519(curves::Path::model()),
        Algorithm::MlKem768 => KernelPath::MlKem(mlkem::Path::model()),
        _ => KernelPath::Rsa(rsa::Path::model()),
    };
    [KernelPath::detect(algorithm), vec![model]].concat()
}

fn batch_of(algorithm: Algorithm, size: usize) -> (Vec<Operation>, Vec<ReferencePeer>) {
    let workload = Workload::generate(algorithm).unwrap();
    (0..size)
        .map(|number| workload.operation(number).unwrap())
        .unzip()
}

#[test]
fn signatures_with_mixed_keys_match_the_library_at_every_batch_size() {
    let (mut kernels, mut rng) = (KernelEngines::default(), fastrand::Rng::with_seed(1));
    for &algorithm in ProviderId::Simd
        .algorithms()
        .iter()
        .filter(|each| each.signs())
    {
        let keys = [(); 2].map(|()| Arc::new(PrivateKey::generate(algorithm).unwrap()));
        let (paths, mut schemes) = (paths(algorithm), algorithm.schemes().iter().cycle());
        for size in 1..=9 {
            let request = |&scheme| {
                Operation::Sign(SignRequest {
                    key: keys[rng.usize(..2)].clone(),
                    scheme,
                    message: (0..rng.usize(..200)).map(|_| rng.u8(..)).collect(),
                })
            };
            let batch: Vec<_> = schemes.by_ref().take(size).map(request).collect();
            // The paths take turns, as they do where each is the quickest for some sizes.
            let outputs = kernels.compute(paths[size % paths.len()], &batch).unwrap();
            assert_eq!(outputs.len(), size);
            for pair in batch.iter().zip(&outputs) {
                let (Operation::Sign(request), OperationOutput::Signature(signature)) = pair else {
                    panic!("that is no signature");
                };
                let verifies = |message| request.key.verifies(request.scheme, message, signature);
                assert!(verifies(&request.message) && !verifies(b"another message"));
                let is_deterministic = matches!(request.scheme, SigningScheme::RsaPkcs1(_));
                assert_eq!(
                    *signature == scalar::sign(request).unwrap(),
                    is_deterministic
                );
            }
        }
    }
}

#[test]
fn each_peer_gets_its_own_secret_and_a_bad_share_fails_alone() {
    for algorithm in [Algorithm::X25519, Algorithm::MlKem768] {
        for (path, size) in paths(algorithm)
            .into_iter()
            .flat_map(|path| [2, 9, 32].map(|size| (path, size)))
        {
            let (mut batch, peers) = batch_of(algorithm, size);
            match &mut batch[1] {
                Operation::X25519 { peer, .. } => *peer = [0; 32],
                Operation::Encapsulate(key) => key[..2].fill(0xff),
                Operation::Sign(_) => unreachable!(),
            }
            assert!(matches!(
                scalar::compute(&batch[1]),
                Ok(OperationOutput::BadShare)
            ));
            let outputs = KernelEngines::default().compute(path, &batch).unwrap();
            assert!(matches!(outputs[1], OperationOutput::BadShare));
            let accepted = peers
                .iter()
                .zip(&outputs)
                .map(|(peer, output)| peer.accepts(output));
            assert!(
                accepted.eq((0..size).map(|position| position != 1)),
                "{path:?}"
            );
            assert!(!peers[1].accepts(&outputs[0]));
        }
    }
}

#[test]
fn a_key_that_tls_12_has_announced_is_the_one_that_is_used() {
    for path in paths(Algorithm::X25519) {
        let (mut batch, peers) = batch_of(Algorithm::X25519, 3);
        let key = agreement::PrivateKey::generate(&agreement::X25519).unwrap();
        let announced = key.compute_public_key().unwrap();
        if let Operation::X25519 { own, .. } = &mut batch[1] {
            *own = Some(key);
        }
        let outputs = KernelEngines::default().compute(path, &batch).unwrap();
        assert!(
            peers
                .iter()
                .zip(&outputs)
                .all(|(peer, output)| peer.accepts(output))
        );
        assert!(
            matches!(&outputs[1], OperationOutput::Exchange { share, .. } if share == announced.as_ref())
        );
    }
}

#[test]
#[cfg(feature = "fault-injection")]
fn a_fault_in_a_curve_kernel_is_a_wrong_result() {
    for algorithm in [Algorithm::X25519, Algorithm::EcdsaP256] {
        for (path, size) in paths(algorithm)
            .into_iter()
            .flat_map(|path| [1, 9].map(|size| (path, size)))
        {
            let (mut kernels, (batch, _)) = (KernelEngines::default(), batch_of(algorithm, size));
            curves::injection::corrupt_next_pass();
            assert_eq!(
                kernels.compute(path, &batch).err(),
                Some(crate::Fault::WrongResult)
            );
            assert!(kernels.compute(path, &batch).is_ok());
        }
    }
}

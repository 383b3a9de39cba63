//! ML-KEM-768 encapsulation against aws-lc-rs, on every path that this CPU has and on the model.

use aws_lc_rs::kem::{DecapsulationKey, ML_KEM_768};
use manyshake_kernels::mlkem::Path;

#[test]
fn aws_lc_decapsulates_the_same_secret() {
    for path in Path::detected().chain([Path::model()]) {
        for round in 0..40 {
            let private = DecapsulationKey::generate(&ML_KEM_768).unwrap();
            let public = private.encapsulation_key().unwrap().key_bytes().unwrap();
            let key = public.as_ref().try_into().unwrap();
            let result = path
                .encapsulate(key, &std::array::from_fn(|i| (i as u8 * 7) ^ round))
                .unwrap();
            let secret = private.decapsulate(result.ciphertext[..].into()).unwrap();
            assert_eq!(secret.as_ref(), result.secret, "{path:?}");
        }
    }
}

//! Leads from a provider's name to its code.

use crate::simd::{DispatchTable, KernelPath, dispatch_table};
use crate::{Algorithm, Benchmark, ProviderId, Workload, gpu};

impl ProviderId {
    /// Why it cannot run on this machine, if it cannot.
    pub fn why_unusable(self) -> Option<&'static str> {
        self.why_absent().or_else(|| match self {
            Self::Pkcs11 => cfg!(target_feature = "crt-static")
                .then_some("this build is linked statically, and so cannot load a module"),
            Self::Gpu => gpu::why_unusable(),
            Self::Simd => (KernelPath::detect(Algorithm::Rsa2048).is_empty())
                .then_some("this CPU lacks AVX2 or FMA"),
            Self::Scalar => None,
        })
    }
}

impl Benchmark {
    /// `None` if the provider cannot run here or does not serve the workload. `simd` runs on its
    /// fastest path, with its largest batch.
    pub fn new(id: ProviderId, workload: &Workload) -> Option<Self> {
        match (id, workload) {
            (_, Workload::Key(key)) if !id.serves(key) => None,
            (ProviderId::Scalar, _) => dispatch_table::benchmark(None, workload, 1).ok(),
            (ProviderId::Simd, _) => {
                let paths = KernelPath::detect(workload.algorithm());
                let path = match DispatchTable::measure(workload, &paths, false) {
                    Ok(table) => table?.fastest,
                    // Testing it will report the fault.
                    Err(_) => *paths.first()?,
                };
                dispatch_table::benchmark(Some(path), workload, path.largest_batch()).ok()
            }
            (ProviderId::Gpu, Workload::Key(key)) => gpu::benchmark(key),
            _ => None,
        }
    }
}

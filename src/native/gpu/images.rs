//! The interpreter as `kernels/build` compiled it.

use super::Vendor;
use crate::{Error, Result};

pub(super) struct Image {
    pub(super) target: &'static str,
    /// The compute capability that the vendor's library reports for the target.
    pub(super) version: (u32, u32),
    bytes: &'static [u8],
}

macro_rules! image {
    ($target:literal, $extension:literal, $version:expr) => {
        Image {
            target: $target,
            version: $version,
            bytes: include_bytes!(concat!("../../../kernels/images/", $target, $extension)),
        }
    };
}

static CUDA: [Image; 3] = [
    image!("sm_80", ".ptx", (8, 0)),
    image!("sm_90", ".ptx", (9, 0)),
    image!("sm_100", ".ptx", (10, 0)),
];

static HIP: [Image; 3] = [
    image!("gfx90a", ".hsaco", (9, 0)),
    image!("gfx942", ".hsaco", (9, 4)),
    image!("gfx950", ".hsaco", (9, 5)),
];

/// NVIDIA's driver compiles PTX for any later GPU; AMD's code objects fit one target each.
pub(super) fn choose(vendor: Vendor, version: (u32, u32), gpu: &str) -> Result<&'static Image> {
    let images = vendor.pick(&CUDA, &HIP);
    let fits = |image: &&Image| vendor.pick(image.version <= version, image.version == version);
    images.iter().rfind(fits).ok_or_else(|| {
        let targets: Vec<&str> = images.iter().map(|image| image.target).collect();
        Error::refused(format!(
            "there is no kernel for {gpu}, of version {}.{}",
            version.0, version.1
        ))
        .hint(format!("simgoal has kernels for {}", targets.join(", ")))
    })
}

impl Image {
    /// A copy that is aligned, as ELF must be, and ends in a zero, as PTX must. It is never freed,
    /// because a library that loads lazily may come back to it.
    pub(super) fn loadable(&self) -> *const u64 {
        let word = |bytes: &[u8]| {
            u64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
        };
        self.bytes.chunks(8).map(word).chain([0]).collect::<Vec<_>>().leak().as_ptr()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_gets_the_newest_image_that_it_can_run() {
        let target =
            |vendor, version| choose(vendor, version, "a GPU").ok().map(|image| image.target);
        assert_eq!(target(Vendor::Cuda, (7, 5)), None);
        assert_eq!(target(Vendor::Cuda, (8, 9)), Some("sm_80"));
        assert_eq!(target(Vendor::Cuda, (12, 0)), Some("sm_100"));
        assert_eq!(target(Vendor::Hip, (9, 4)), Some("gfx942"));
        assert_eq!(target(Vendor::Hip, (11, 0)), None);
    }
}

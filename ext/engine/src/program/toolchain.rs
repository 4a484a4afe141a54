//! Which NVRTC or nvcc compiles for which card. No release knows them all: 13 begins at Turing, and Blackwell
//! needs 12.8.

use nvrtc::{Compiler, Nvcc};
use parking_lot::Mutex;

use crate::architecture::{Capability, Suffix, Target};
use crate::{Error, Result};

/// The first release with `f` targets.
const FAMILIES_SINCE: (u32, u32) = (12, 9);

/// The compiler that was chosen for each major version of CUDA and each target.
type Chosen<T> = Mutex<Vec<((u32, Target), &'static T)>>;

/// NVRTC or nvcc.
pub trait Tool: Sized + Sync + 'static {
    const NAME: &str;
    /// The command that fetches it.
    const SETUP: &str;

    fn find(newest_major: u32, objection: impl Fn(&Self) -> Option<String>) -> Result<Self, String>;
    fn version(&self) -> (u32, u32);
    fn architectures(&self) -> &[u32];
    fn chosen() -> &'static Chosen<Self>;
}

macro_rules! tool {
    ($type:ty, $name:literal, $setup:literal) => {
        impl Tool for $type {
            const NAME: &str = $name;
            const SETUP: &str = $setup;

            fn find(newest_major: u32, objection: impl Fn(&Self) -> Option<String>) -> Result<Self, String> {
                Self::find(newest_major, objection)
            }

            fn version(&self) -> (u32, u32) {
                self.version
            }

            fn architectures(&self) -> &[u32] {
                &self.architectures
            }

            fn chosen() -> &'static Chosen<Self> {
                static CHOSEN: Chosen<$type> = Mutex::new(Vec::new());
                &CHOSEN
            }
        }
    };
}

tool!(Compiler, "NVRTC", "cuda_graph setup");
tool!(Nvcc, "nvcc", "cuda_graph setup --nvcc");

/// The first that knows `target`, or else the first that knows an earlier card, or else the first of all.
/// The error lists the places tried.
pub fn search<T: Tool>(cuda_major: u32, target: Target) -> Result<T, String> {
    let find = |suits: &dyn Fn(&T) -> bool| {
        T::find(cuda_major, |compiler| (!suits(compiler)).then(|| format!("cannot compile for {target}")))
    };
    find(&|compiler| knows(compiler, target))
        .or_else(|_| find(&|compiler| nearest(compiler, target.capability).is_some()))
        .or_else(|_| find(&|_| true))
}

pub fn knows(compiler: &impl Tool, target: Target) -> bool {
    capabilities(compiler).any(|known| known == target.capability)
        && (target.suffix != Suffix::Family || compiler.version() >= FAMILIES_SINCE)
}

/// The card's own, or else the latest desktop card before it, whose PTX the driver can translate.
pub fn nearest(compiler: &impl Tool, card: Capability) -> Option<Capability> {
    capabilities(compiler).filter(|known| *known == card || (*known < card && !known.is_tegra())).max()
}

pub fn capabilities(compiler: &impl Tool) -> impl Iterator<Item = Capability> {
    compiler.architectures().iter().copied().map(Capability::numbered)
}

/// [`search`], once for each target, so that a program's instances and variants come from one compiler.
///
/// Neither a failure nor what `check` refuses is remembered, so installing a compiler mends a running process.
pub(super) fn compiler<T: Tool>(
    cuda_major: u32,
    target: Target,
    check: impl Fn(&T) -> Result<()>,
) -> Result<&'static T> {
    let key = (cuda_major, target);
    let chosen = |all: &[(_, &'static T)]| all.iter().find(|(it, _)| *it == key).map(|(_, compiler)| *compiler);
    if let Some(compiler) = chosen(&T::chosen().lock()) {
        return check(compiler).map(|()| compiler);
    }
    let found = search(cuda_major, target).map_err(|places| {
        Error::LibraryNotFound(format!(
            "{}, which compiles CUDA C++, was not found in a usable release. Run `{}` to fetch it, or set CUDA_HOME \
             to a CUDA toolkit. Looked in:\n{places}",
            T::NAME,
            T::SETUP
        ))
    })?;
    check(&found)?;
    let mut all = T::chosen().lock();
    let compiler = chosen(&all).unwrap_or_else(|| Box::leak(Box::new(found)));
    all.push((key, compiler));
    Ok(compiler)
}

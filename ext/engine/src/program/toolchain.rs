//! Which NVRTC compiles for which card. No release knows them all: 13 begins at Turing, and Blackwell needs 12.8.

use nvrtc::Compiler;
use parking_lot::Mutex;

use crate::architecture::{Capability, Suffix, Target};
use crate::{Error, Result};

/// The first release with `f` targets.
const FAMILIES_SINCE: (u32, u32) = (12, 9);

/// The first NVRTC that knows `target`, or else the first that knows an earlier card, or else the first of all.
/// The error lists the places tried.
pub fn search(cuda_major: u32, target: Target) -> std::result::Result<Compiler, String> {
    let find = |suits: &dyn Fn(&Compiler) -> bool| {
        Compiler::find(cuda_major, |compiler| (!suits(compiler)).then(|| format!("cannot compile for {target}")))
    };
    find(&|compiler| knows(compiler, target))
        .or_else(|_| find(&|compiler| nearest(compiler, target.capability).is_some()))
        .or_else(|_| find(&|_| true))
}

pub fn knows(compiler: &Compiler, target: Target) -> bool {
    capabilities(compiler).any(|known| known == target.capability)
        && (target.suffix != Suffix::Family || compiler.version >= FAMILIES_SINCE)
}

/// The card's own, or else the latest desktop card before it, whose PTX the driver can translate.
pub fn nearest(compiler: &Compiler, card: Capability) -> Option<Capability> {
    capabilities(compiler).filter(|known| *known == card || (*known < card && !known.is_tegra())).max()
}

pub fn capabilities(compiler: &Compiler) -> impl Iterator<Item = Capability> {
    compiler.architectures.iter().copied().map(Capability::numbered)
}

/// [`search`], once for each target, so that a program's instances and variants come from one compiler.
///
/// Neither a failure nor what `check` refuses is remembered, so installing NVRTC mends a running process.
pub(super) fn compiler(
    cuda_major: u32,
    target: Target,
    check: impl Fn(&Compiler) -> Result<()>,
) -> Result<&'static Compiler> {
    static CHOSEN: Mutex<Vec<((u32, Target), &Compiler)>> = Mutex::new(Vec::new());
    let key = (cuda_major, target);
    let chosen = |all: &[(_, &'static Compiler)]| all.iter().find(|(it, _)| *it == key).map(|(_, compiler)| *compiler);
    if let Some(compiler) = chosen(&CHOSEN.lock()) {
        return check(compiler).map(|()| compiler);
    }
    let found = search(cuda_major, target).map_err(|places| {
        Error::LibraryNotFound(format!(
            "NVRTC, which compiles CUDA C++, was not found in a usable release. Run `cuda_graph setup` to fetch it, \
             or set CUDA_HOME to a CUDA toolkit. Looked in:\n{places}"
        ))
    })?;
    check(&found)?;
    let mut all = CHOSEN.lock();
    let compiler = chosen(&all).unwrap_or_else(|| Box::leak(Box::new(found)));
    all.push((key, compiler));
    Ok(compiler)
}

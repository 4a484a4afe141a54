//! `Kernel`.

use std::cell::RefCell;

use engine::Kernel;
use engine::op::{ConfiguredKernel, LaunchOptions};
use engine::queue::drain_releases;
use magnus::{DataTypeFunctions, RArray, Ruby, TypedData};
use triomphe::Arc;

use crate::convert::{self, GivenOptions};
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, Object, define_class, is_destroyed};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<KernelData>(modules.gem)?;
    functions!(modules;
        kernel_name(kernel), kernel_parameters(kernel), kernel_identity(kernel), kernel_device(kernel),
        kernel_destroy(kernel), kernel_destroyed(kernel) = is_destroyed::<Kernel>,
    )
}

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "CudaGraph::Kernel", free_immediately)]
pub struct KernelData {
    name: String,
    identity: (u64, usize),
    kernel: Destroyable<Kernel>,
    /// Most launches repeat the options of the one before.
    last_configured: RefCell<Option<(OptionsKey, Arc<ConfiguredKernel>)>>,
}

type OptionsKey = [rb_sys::VALUE; LaunchOptions::KEYWORDS.len()];

impl From<Kernel> for KernelData {
    fn from(kernel: Kernel) -> Self {
        let (name, identity) = (kernel.name().to_owned(), kernel.identity());
        Self { name, identity, kernel: Destroyable::from(kernel), last_configured: RefCell::default() }
    }
}

class!(KernelData, "Kernel", "the kernel", kernel: Kernel);

pub fn configure(kernel: &InUse<Kernel>, options: &GivenOptions) -> Result<Arc<ConfiguredKernel>> {
    let (last, key) = (&kernel.object().last_configured, options.cache_key());
    if let Some((_, configured)) = last.borrow().as_ref().filter(|(known, _)| Some(*known) == key) {
        return Ok(configured.clone());
    }
    let configured = ConfiguredKernel::new(Kernel::clone(kernel), options.convert()?)?;
    last.replace(key.map(|key| (key, configured.clone())));
    Ok(configured)
}

fn kernel_name(_: &Ruby, kernel: Object<KernelData>) -> Result<String> {
    Ok(kernel.name.clone())
}

fn kernel_parameters(ruby: &Ruby, kernel: InUse<Kernel>) -> Result<RArray> {
    convert::array(ruby, &kernel.signature().parameters, |parameter| Ok((parameter.declared.as_str(), parameter.size)))
}

fn kernel_identity(_: &Ruby, kernel: Object<KernelData>) -> Result<(u64, usize)> {
    Ok(kernel.identity)
}

fn kernel_device(_: &Ruby, kernel: InUse<Kernel>) -> Result<usize> {
    Ok(kernel.program().device().index())
}

fn kernel_destroy(ruby: &RubyThread, kernel: Object<KernelData>) -> Result<()> {
    kernel.kernel.destroy();
    kernel.last_configured.take();
    drain_releases(ruby)
}

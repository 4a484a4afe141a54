//! `Kernel`.

use std::cell::RefCell;

use engine::Kernel;
use engine::op::{ConfiguredKernel, LaunchOptions};
use engine::queue::drain_releases;
use magnus::{DataTypeFunctions, RArray, Ruby, TypedData, Value};
use triomphe::Arc;

use crate::convert::{self, GivenOptions};
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Class, Destroyable, InUse, Object, ToRuby, Wrapped, define_class};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<KernelData>(modules.gem)?;
    functions!(modules;
        kernel_name(kernel), kernel_parameters(kernel), kernel_identity(kernel), kernel_device(kernel),
        kernel_destroy(kernel), kernel_destroyed(kernel),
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

impl KernelData {
    fn new(kernel: Kernel) -> Self {
        let (name, identity) = (kernel.name().to_owned(), kernel.identity());
        Self { name, identity, kernel: Destroyable::new(kernel), last_configured: RefCell::default() }
    }
}

impl Class for KernelData {
    const NAME: &str = "Kernel";
    const ROLE: &str = "the kernel";
}

impl Wrapped for Kernel {
    type Class = KernelData;

    fn reference(object: &KernelData) -> Result<&Destroyable<Self>> {
        Ok(&object.kernel)
    }
}

impl ToRuby for Kernel {
    fn into_ruby(self, ruby: &Ruby) -> Value {
        ruby.into_value(KernelData::new(self))
    }
}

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

fn kernel_destroyed(_: &Ruby, kernel: Object<KernelData>) -> Result<bool> {
    Ok(kernel.kernel.is_destroyed())
}

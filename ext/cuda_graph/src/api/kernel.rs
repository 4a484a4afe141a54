//! `Kernel`.

use std::cell::RefCell;

use engine::op::{ConfiguredKernel, LaunchOptions};
use engine::queue::drain_releases;
use engine::{Caller, Kernel};
use magnus::{DataTypeFunctions, RArray, Ruby, TypedData, Value};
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
        kernel_resources(kernel), kernel_max_block_size(kernel), kernel_resident_blocks(kernel, block, shared_memory),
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

/// The options, and the priority that they inherit.
type OptionsKey = ([rb_sys::VALUE; LaunchOptions::KEYWORDS.len()], i32);

impl From<Kernel> for KernelData {
    fn from(kernel: Kernel) -> Self {
        let (name, identity) = (kernel.name().to_owned(), kernel.identity());
        Self { name, identity, kernel: Destroyable::from(kernel), last_configured: RefCell::default() }
    }
}

class!(KernelData, "Kernel", "the kernel", kernel: Kernel);

/// `priority` is that of the stream that is capturing, or 0.
pub fn configure(kernel: &InUse<Kernel>, options: &GivenOptions, priority: i32) -> Result<Arc<ConfiguredKernel>> {
    let (last, key) = (&kernel.object().last_configured, (options.key(), priority));
    if let Some((_, configured)) = last.borrow().as_ref().filter(|(known, _)| *known == key) {
        return Ok(configured.clone());
    }
    let configured = ConfiguredKernel::new(Kernel::clone(kernel), options.convert()?.inheriting(priority))?;
    last.replace((options.are_immediate() && configured.is_reusable).then(|| (key, configured.clone())));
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

/// For a question that may need a compiler or the driver.
fn ask<T: Send + 'static>(
    ruby: &RubyThread,
    kernel: &InUse<Kernel>,
    question: impl FnOnce(&Kernel) -> engine::Result<T> + Send + 'static,
) -> Result<T> {
    let kernel = Kernel::clone(kernel);
    if kernel.has_resources() {
        ruby.without_gvl(|| question(&kernel))
    } else {
        ruby.on_worker(move || question(&kernel))
    }
}

/// Its registers, its static shared memory and its local memory.
fn kernel_resources(ruby: &RubyThread, kernel: InUse<Kernel>) -> Result<(u32, u32, u32)> {
    ask(ruby, &kernel, Kernel::resources).map(|it| (it.registers, it.static_shared_bytes, it.local_bytes))
}

fn kernel_max_block_size(ruby: &RubyThread, kernel: InUse<Kernel>) -> Result<u32> {
    ask(ruby, &kernel, Kernel::max_block_size)
}

fn kernel_resident_blocks(ruby: &RubyThread, kernel: InUse<Kernel>, block: Value, shared_memory: Value) -> Result<u32> {
    let options = GivenOptions::of(ruby, [("block", block), ("shared_memory", shared_memory)]).convert()?;
    ask(ruby, &kernel, move |kernel| options.resident_blocks(kernel))
}

fn kernel_destroy(ruby: &RubyThread, kernel: Object<KernelData>) -> Result<()> {
    kernel.kernel.destroy();
    kernel.last_configured.take();
    drain_releases(ruby)
}

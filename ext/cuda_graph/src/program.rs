//! `Program` and `Kernel`.

use std::cell::{Ref, RefCell};

use engine::work::Form;
use engine::{Kernel, Preflight, Program};
use magnus::prelude::*;
use magnus::rb_sys::AsRawValue;
use magnus::{DataTypeFunctions, Fixnum, RArray, RModule, Ruby, TypedData, Value};
use triomphe::Arc;

use crate::claim::{self, Claim, Native, this};
use crate::error::Result;
use crate::{buffer, convert, gvl, releasing, value, waiting};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<ProgramClaim>(native, "Program")?;
    claim::define::<KernelClaim>(native, "Kernel")?;
    functions!(native;
        program_kernel(program, name), program_global(program, name, dtype), program_preflight(program),
        program_kernel_names(program), program_ptx(program), program_destroy(program), program_destroyed(program),
        kernel_name(kernel), kernel_parameters(kernel), kernel_identity(kernel), kernel_device(kernel), kernel_destroy(kernel),
        kernel_destroyed(kernel), program_reprint(program),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Program", free_immediately)]
struct ProgramClaim(Claim<Program>);

impl DataTypeFunctions for ProgramClaim {}

impl Native for ProgramClaim {
    const NAME: &str = "Program";
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Kernel", free_immediately)]
struct KernelClaim {
    claim: Claim<Kernel>,
    name: String,
    identity: (u64, usize),
    /// The keywords and shape of its latest launch, if those were small Integers or nil. Most launches repeat them.
    last_form: RefCell<Option<([rb_sys::VALUE; 4], Arc<Form>)>>,
}

impl DataTypeFunctions for KernelClaim {}

impl Native for KernelClaim {
    const NAME: &str = "Kernel";
}

#[inline]
pub fn unwrap_kernel(kernel: Value) -> Result<Kernel> {
    claim::unwrap::<KernelClaim>(kernel, "the kernel")?.claim.get(KernelClaim::NAME)
}

/// `shape` is `grid:`, `block:`, `threads:` and `shared_memory:`. `using` must not call Ruby or give up the GVL.
#[inline(always)]
pub fn with_form<T>(kernel: Value, shape: [Value; 4], using: impl FnOnce(&Arc<Form>) -> T) -> Result<T> {
    let claim = claim::unwrap::<KernelClaim>(kernel, "the kernel")?;
    let claim = &*claim;
    let is_repeated = |(key, _): &&([rb_sys::VALUE; 4], _)| (0..4).all(|index| key[index] == shape[index].as_raw());
    let last = Ref::filter_map(claim.last_form.borrow(), |last| last.as_ref().filter(is_repeated)).ok();
    let form = match &last {
        Some(last) => &last.1,
        None => &claim.new_form(shape)?,
    };
    Ok(using(form))
}

impl KernelClaim {
    #[inline(never)]
    fn new_form(&self, shape: [Value; 4]) -> Result<Arc<Form>> {
        let form = Form::new(self.claim.get(Self::NAME)?, value::shape(shape)?)?;
        let is_plain = shape.iter().all(|given| given.is_nil() || Fixnum::from_value(*given).is_some());
        self.last_form.replace(is_plain.then(|| (shape.map(AsRawValue::as_raw), form.clone())));
        Ok(form)
    }
}

pub fn publish_kernel(ruby: &Ruby, kernel: &Kernel) -> Result<Value> {
    let (name, identity) = (kernel.name().to_owned(), kernel.identity());
    claim::publish(
        ruby,
        KernelClaim::NAME,
        KernelClaim { claim: Claim::new(kernel.clone()), name, identity, last_form: RefCell::default() },
    )
}

pub fn unwrap(program: Value) -> Result<Program> {
    this::<ProgramClaim>(program)?.0.get(ProgramClaim::NAME)
}

pub fn publish(ruby: &Ruby, program: Program) -> Result<Value> {
    claim::publish(ruby, ProgramClaim::NAME, ProgramClaim(Claim::new(program)))
}

/// The fields of a `Preflight`.
pub fn verdict(preflight: &Preflight) -> (Option<String>, String, String) {
    (preflight.target.map(|target| target.to_string()), preflight.capability.to_string(), preflight.to_string())
}

fn program_kernel(ruby: &Ruby, program: Value, name: Value) -> Result<Value> {
    engine::runtime::check_process()?;
    let (program, name) = (unwrap(program)?, convert::text(name, "a kernel's name")?);
    let kernel = match program.kernel(&name)? {
        Some(kernel) => kernel,
        None => waiting::on_worker(ruby, move || program.instantiate(&name))?,
    };
    publish_kernel(ruby, &kernel)
}

/// Only the specs call this.
fn program_reprint(ruby: &Ruby, program: Value) -> Result<Option<(Value, bool)>> {
    let program = unwrap(program)?;
    let reprinted = waiting::on_worker(ruby, move || program.reprint())?;
    reprinted.map(|(program, is_lossless)| Ok((publish(ruby, program)?, is_lossless))).transpose()
}

fn program_global(ruby: &Ruby, program: Value, name: Value, dtype: Value) -> Result<Value> {
    let (program, name, dtype) = (unwrap(program)?, convert::text(name, "a variable's name")?, convert::dtype(dtype)?);
    buffer::publish(ruby, &gvl::slowly(ruby, || program.global(&name, dtype))?)
}

fn program_preflight(_: &Ruby, program: Value) -> Result<(Option<String>, String, String)> {
    Ok(verdict(unwrap(program)?.preflight()))
}

fn program_kernel_names(ruby: &Ruby, program: Value) -> Result<RArray> {
    convert::array(ruby, unwrap(program)?.kernel_names(), Ok)
}

fn program_ptx(_: &Ruby, program: Value) -> Result<Option<String>> {
    Ok(unwrap(program)?.ptx().map(|ptx| ptx.text.clone()))
}

fn program_destroy(ruby: &Ruby, program: Value) -> Result<()> {
    this::<ProgramClaim>(program)?.0.take();
    releasing::release_dropped(ruby)
}

fn program_destroyed(_: &Ruby, program: Value) -> Result<bool> {
    Ok(this::<ProgramClaim>(program)?.0.is_given_up())
}

fn kernel_name(_: &Ruby, kernel: Value) -> Result<String> {
    Ok(this::<KernelClaim>(kernel)?.name.clone())
}

fn kernel_parameters(ruby: &Ruby, kernel: Value) -> Result<RArray> {
    let kernel = unwrap_kernel(kernel)?;
    convert::array(ruby, &kernel.signature().parameters, |parameter| Ok((parameter.declared.as_str(), parameter.size)))
}

fn kernel_identity(_: &Ruby, kernel: Value) -> Result<(u64, usize)> {
    Ok(this::<KernelClaim>(kernel)?.identity)
}

fn kernel_device(_: &Ruby, kernel: Value) -> Result<usize> {
    Ok(unwrap_kernel(kernel)?.program().device().index())
}

fn kernel_destroy(ruby: &Ruby, kernel: Value) -> Result<()> {
    let kernel = this::<KernelClaim>(kernel)?;
    kernel.claim.take();
    kernel.last_form.take();
    releasing::release_dropped(ruby)
}

fn kernel_destroyed(_: &Ruby, kernel: Value) -> Result<bool> {
    Ok(this::<KernelClaim>(kernel)?.claim.is_given_up())
}

//! `Program`.

use engine::queue::drain_releases;
use engine::{Caller, DType, Preflight, Program};
use magnus::{DataTypeFunctions, RArray, Ruby, TypedData, Value};

use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, Object, ToRuby, define_class, is_destroyed};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<ProgramData>(modules.gem)?;
    functions!(modules;
        program_kernel(program, name), program_global(program, name, dtype), program_preflight(program),
        program_kernel_names(program), program_ptx(program), program_destroy(program), program_reprint(program),
        program_sizeof(program, name),
        program_destroyed(program) = is_destroyed::<Program>,
    )
}

#[derive(DataTypeFunctions, TypedData, derive_more::From)]
#[magnus(class = "CudaGraph::Program", free_immediately)]
#[from(Program)]
pub struct ProgramData(Destroyable<Program>);

class!(ProgramData, "Program", "the program", 0: Program);

/// The fields of a `Preflight`.
pub fn verdict(preflight: &Preflight) -> (Option<String>, String, String) {
    (preflight.target.map(|target| target.to_string()), preflight.capability.to_string(), preflight.to_string())
}

fn program_kernel(ruby: &RubyThread, program: InUse<Program>, name: Value) -> Result<Value> {
    engine::runtime::check_process()?;
    let (program, name) = (program.clone(), convert::text(name, "a kernel's name")?);
    let kernel = match program.kernel(&name)? {
        Some(kernel) => kernel,
        None => ruby.on_worker(move || program.instantiate(&name))?,
    };
    Ok(kernel.into_ruby(ruby))
}

/// Only the specs call this.
fn program_reprint(ruby: &RubyThread, program: InUse<Program>) -> Result<Option<(Value, bool)>> {
    let program = program.clone();
    Ok(ruby.on_worker(move || program.reprint())?.map(|(program, is_lossless)| (program.into_ruby(ruby), is_lossless)))
}

fn program_global(ruby: &RubyThread, program: InUse<Program>, name: Value, dtype: DType) -> Result<Value> {
    let (program, name) = (&*program, convert::text(name, "a variable's name")?);
    Ok(ruby.without_gvl(|| program.global(&name, dtype))?.into_ruby(ruby))
}

fn program_sizeof(ruby: &RubyThread, program: InUse<Program>, name: Value) -> Result<u64> {
    let (program, name) = (program.clone(), convert::text(name, "a type's name")?);
    ruby.on_worker(move || program.sizeof(&name))
}

fn program_preflight(_: &Ruby, program: InUse<Program>) -> Result<(Option<String>, String, String)> {
    Ok(verdict(program.preflight()))
}

fn program_kernel_names(ruby: &Ruby, program: InUse<Program>) -> Result<RArray> {
    convert::array(ruby, program.kernel_names(), Ok)
}

fn program_ptx(_: &Ruby, program: InUse<Program>) -> Result<Option<String>> {
    Ok(program.ptx().map(|ptx| ptx.text.clone()))
}

fn program_destroy(ruby: &RubyThread, program: Object<ProgramData>) -> Result<()> {
    program.0.destroy();
    drain_releases(ruby)
}

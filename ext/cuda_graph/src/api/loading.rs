//! Making programs, and judging and building them without a device.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use engine::architecture::{Capability, Format, Target};
use engine::backend::Card;
use engine::queue::drain_releases;
use engine::{Build, Caller, Destination, Device, Input, Program, Source, bail, prebuilt};
use magnus::{RArray, RString, Ruby, TryConvert, Value};
use nvrtc::Frontend;
use nvrtc::text::normalize;

use super::program;
use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::ToRuby;
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        program_load(input, device), program_check(input, card, driver), arch_compatible(target, capability, is_cubin),
        program_build(input, instances, is_cubin, card, driver, cuda_major),
    )
}

/// `fields` is the kind (for source, its compiler), the name, the contents, the options, and the headers as pairs.
fn input(fields: Value) -> Result<Arc<Input>> {
    let (kind, name, contents, options, headers) = <(Value, Value, Value, RArray, RArray)>::try_convert(fields)?;
    let (name, text) = (convert::text(name, "name:")?, convert::bytes(contents, "the source")?);
    let header = |_, pair| {
        let (name, text) = <(Value, Value)>::try_convert(pair)?;
        Ok((convert::text(name, "a header's name")?, normalize(&convert::bytes(text, "a header")?).into_owned()))
    };
    Ok(Arc::new(match convert::text(kind, "the kind")?.as_str() {
        "ptx" => Input::Ptx { name, text },
        "binary" => Input::Binary { name, bytes: text },
        compiler => {
            let frontend = if compiler == "nvcc" { Frontend::Nvcc } else { Frontend::Nvrtc };
            let options = convert::each(options, |_, value| option(value))?;
            let text = normalize(&text).into_owned();
            Input::Source {
                source: Source { name, text, options, headers: convert::each(headers, header)?, frontend },
                instance: None,
            }
        }
    }))
}

/// A String that is not text, such as a path that is not UTF-8, keeps its bytes.
fn option(value: Value) -> Result<OsString> {
    match RString::from_value(value).filter(|string| RString::to_string(*string).is_err()) {
        Some(_) => convert::bytes(value, "an option").map(OsString::from_vec),
        None => convert::text(value, "an option").map(OsString::from),
    }
}

/// Yields the verdict before the driver sees the image, so that a warning comes even if the driver then refuses it.
fn program_load(ruby: &RubyThread, fields: Value, device: Device) -> Result<Value> {
    let input = input(fields)?;
    drain_releases(ruby)?;
    let build = ruby.on_worker(move || Build::new(input, &Destination::of(device)))?;
    let _: Value = ruby.yield_values(program::verdict(&build.preflight))?;
    Ok(ruby.on_worker(move || Program::load(device, build))?.into_ruby(ruby))
}

/// Starts no back end. Returns the verdict, the kernels' names and the compiler's warnings.
fn program_check(ruby: &RubyThread, fields: Value, card: Card, driver: Value) -> Result<Value> {
    let input = input(fields)?;
    let destination = Destination { card, driver: TryConvert::try_convert(driver)?, cuda_major: u32::MAX };
    let build = ruby.on_worker(move || Build::new(input, &destination))?;
    let names: Vec<_> = build.signatures.into_iter().map(|signature| signature.name).collect();
    Ok(ruby.into_value((program::verdict(&build.preflight), names, build.log)))
}

/// Starts no back end. Returns the bytes of the cubin or the PTX, and the compiler's warnings.
fn program_build(
    ruby: &RubyThread,
    fields: Value,
    instances: RArray,
    is_cubin: bool,
    card: Card,
    driver: Value,
    cuda_major: u32,
) -> Result<(RString, String)> {
    let input = input(fields)?;
    let instances: Vec<_> = convert::each(instances, |_, name| convert::text(name, "an instance"))?;
    let destination = Destination { card, driver: TryConvert::try_convert(driver)?, cuda_major };
    let format = if is_cubin { Format::Cubin } else { Format::Ptx };
    let (image, log) = ruby.on_worker(move || match &*input {
        Input::Source { source, .. } => prebuilt::compile(source, &instances, format, &destination),
        other => bail!(Argument, "{} is compiled already; only a .cu file can be built", other.name()),
    })?;
    Ok((ruby.str_from_slice(&image), log))
}

fn arch_compatible(_: &Ruby, target: Value, capability: Value, is_cubin: bool) -> Result<bool> {
    let target = Target::parse(&convert::text(target, "the target")?)?;
    let card = Capability::parse(&convert::text(capability, "the compute capability")?)?;
    Ok(target.runs_on(if is_cubin { Format::Cubin } else { Format::Ptx }, card))
}

//! Loading modules and looking up their kernels.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{CUfunction_attribute as Attribute, CUjit_option, CUjitInputType};
use engine::backend::{Card, Function, Handle};
use engine::occupancy::KernelResources;
use engine::{Error, Result};
use ptx::Signature;

/// Prefers the cubin, since a driver rejects PTX from a newer compiler than its own.
pub fn load(name: &str, ptx: &str, cubin: &[u8]) -> Result<Handle> {
    let terminated = [ptx.as_bytes(), &[0]].concat();
    let image = if cubin.is_empty() { &terminated } else { cubin };
    let (mut module, mut log) = (null_mut(), vec![0_u8; 16 << 10]);
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), (log.len() - 1) as *mut c_void];
    // SAFETY: the image is a C string, NVRTC's own cubin, or one whose every offset the engine found to lie
    // within it. The two options describe `log`.
    let loaded = unsafe {
        driver!(cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    loaded.map(|()| module as Handle).map_err(|error| match error {
        Error::Driver { message, .. } => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned();
            Error::Compile {
                message: format!("the driver refused {name}: {message}\n{log}").trim_end().to_owned(),
                log,
            }
        }
        other => other,
    })
}

/// The cubin that the driver makes of `ptx`.
pub fn assemble(ptx: &str) -> Result<Vec<u8>> {
    let (mut linker, mut cubin, mut size) = (null_mut(), null_mut(), 0);
    let (mut text, kind) = ([ptx.as_bytes(), &[0]].concat(), CUjitInputType::CU_JIT_INPUT_PTX);
    let (start, length, name) = (text.as_mut_ptr().cast(), text.len(), c"probe".as_ptr());
    // SAFETY: pointers to locals, and C strings. On success `cubin` points to `size` bytes that the linker owns, and
    // they are copied before it is destroyed.
    unsafe {
        driver!(cuLinkCreate_v2(0, null_mut(), null_mut(), &mut linker))?;
        let assembled = driver!(cuLinkAddData_v2(linker, kind, start, length, name, 0, null_mut(), null_mut()))
            .and_then(|()| driver!(cuLinkComplete(linker, &mut cubin, &mut size)))
            .map(|()| std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec());
        driver_status!(cuLinkDestroy(linker));
        assembled
    }
}

pub fn find(module: Handle, symbol: &str) -> Result<Handle> {
    let (mut function, symbol) = (null_mut(), CString::new(symbol).unwrap_or_default());
    // SAFETY: live handles, a pointer to a local, and a C string.
    unsafe { driver!(cuModuleGetFunction(&mut function, module as _, symbol.as_ptr()))? };
    Ok(function as Handle)
}

pub fn variable(module: Handle, symbol: &str) -> Result<(u64, usize)> {
    let (mut address, mut bytes, symbol) = (0, 0, CString::new(symbol).unwrap_or_default());
    // SAFETY: live handles, pointers to locals, and a C string.
    unsafe { driver!(cuModuleGetGlobal_v2(&mut address, &mut bytes, module as _, symbol.as_ptr()))? };
    Ok((address, bytes))
}

/// Also lifts the kernel's 48 KB limit on dynamic shared memory, and its limit of 8 blocks in a cluster, to the card's.
pub fn function(module: Handle, signature: &mut Signature, card: &Card) -> Result<Function> {
    // The driver loads a kernel's code lazily, so this is where it may find an image wanting.
    let handle = find(module, &signature.symbol).map_err(|error| match error {
        Error::Driver { message: log, .. } => {
            Error::Compile { message: format!("the driver refused the kernel {}: {log}", signature.symbol), log }
        }
        other => other,
    })?;
    place_parameters(handle, signature)?;
    let static_shared_bytes = attribute(handle, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
    let room = card.shared_memory_per_block.saturating_sub(static_shared_bytes) as i32;
    // SAFETY: live handles.
    unsafe {
        driver!(cuFuncSetAttribute(handle as _, Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room))?
    };
    if card.major >= 9 {
        let large_clusters = Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        // SAFETY: live handles. If the driver refuses, only a launch with such a cluster fails.
        unsafe { driver_status!(cuFuncSetAttribute(handle as _, large_clusters, 1)) };
    }
    let resources = KernelResources {
        registers: attribute(handle, Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
        local_bytes: attribute(handle, Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        static_shared_bytes,
        barriers: 0,
    };
    Ok(Function {
        handle,
        max_threads: attribute(handle, Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        static_shared_bytes,
        cluster: compiled_cluster(handle)?,
        resources: Some(resources),
    })
}

/// The assembler aligns a parameter from the base of the constant bank, which differs between cards, and not from 0.
fn place_parameters(function: Handle, signature: &mut Signature) -> Result<()> {
    for (index, parameter) in signature.parameters.iter_mut().enumerate() {
        // SAFETY: live handles, and pointers to one `usize` each.
        unsafe { driver!(cuFuncGetParamInfo(function as _, index, &mut parameter.offset, &mut 0))? };
    }
    signature.parameter_bytes = signature.parameters.iter().map(|it| it.offset + it.size).max().unwrap_or(0);
    Ok(())
}

/// See [`Function::cluster`].
pub fn compiled_cluster(function: Handle) -> Result<[u32; 3]> {
    Ok([
        attribute(function, Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
        attribute(function, Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
        attribute(function, Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
    ])
}

fn attribute(function: Handle, attribute: Attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: live handles, and a pointer to a local.
    unsafe { driver!(cuFuncGetAttribute(&mut value, attribute, function as _)) }.map(|()| value.unsigned_abs())
}

//! The driver's status codes as errors.

use std::ffi::{CStr, c_char};

use engine::host;
use engine::{Error, Result};

use crate::driver::Symbol;
use crate::scheduling;

/// The code for another library's error, since its own codes are not the driver's.
pub const UNKNOWN: u32 = 999;
const OUT_OF_MEMORY: u32 = 2;
const NOT_READY: u32 = 600;
/// After any of these the context is unusable, and every call returns the same code.
const KERNEL_FAULTS: [u32; 10] = [700, 702, 710, 714, 715, 716, 717, 718, 719, 721];
/// What a `trap` gives, depending on the card.
const TRAPS: [u32; 2] = [715, 719];
/// The context is lost in the same way, to a contained hardware error, to the MPS server or to another device.
const OUTSIDE_FAULTS: [u32; 3] = [226, 810, 911];
/// Something done, or not done, during a driver capture.
const CAPTURE_ERRORS: std::ops::RangeInclusive<u32> = 900..=908;

pub fn check(status: u32, function: &str) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(error(status, function)) }
}

/// For queries, where "not ready" is an answer.
pub fn is_ready(status: u32, function: &str) -> Result<bool> {
    if status == NOT_READY { Ok(false) } else { check(status, function).map(|()| true) }
}

#[cold]
fn error(code: u32, function: &str) -> Error {
    const LOST: &str = "The CUDA context is lost, so every later call in this process reports this first fault";
    const ADVICE: &str = "Run with CUDA_GRAPH_BACKEND=simulator to find the kernel, line and thread";
    let (cause, function) = (describe(code), function.trim_end_matches("_v2"));
    let fault = |message| {
        host::cancel_all();
        Error::KernelFault { code, message }
    };
    match code {
        _ if KERNEL_FAULTS.contains(&code) => {
            let hint = if TRAPS.contains(&code) { scheduling::explain_trap() } else { String::new() };
            fault(format!("a kernel faulted on the GPU: {cause}. {hint}{LOST}. {ADVICE}"))
        }
        _ if OUTSIDE_FAULTS.contains(&code) => fault(format!("the driver ended the GPU's work: {cause}. {LOST}")),
        OUT_OF_MEMORY => Error::OutOfMemory(format!("{function} ran out of memory")),
        _ if CAPTURE_ERRORS.contains(&code) => Error::Capture(format!("{function} failed: {cause}")),
        _ => Error::Driver { code, message: format!("{function} failed: {cause}") },
    }
}

/// `CUDA_ERROR_ILLEGAL_ADDRESS (700), an illegal memory access was encountered`
pub fn describe(code: u32) -> String {
    match (lookup("cuGetErrorName", code), lookup("cuGetErrorString", code)) {
        (Some(name), Some(text)) => format!("{name} ({code}), {text}"),
        _ => format!("CUDA error {code}"),
    }
}

fn lookup(function: &'static str, code: u32) -> Option<String> {
    let (address, mut text) = (Symbol::new(function).address()?, std::ptr::null());
    // SAFETY: both functions have this type, and on success they store a pointer to a static C string.
    unsafe {
        let function = std::mem::transmute::<usize, unsafe extern "C" fn(u32, *mut *const c_char) -> u32>(address);
        (function(code, &mut text) == 0 && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

//! Whether there is a usable driver, and which cards it has.

use std::ffi::CStr;
use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use engine::backend::Card;
use engine::occupancy::Multiprocessor;
use engine::{Error, Result, bail};
use libloading::Library;
use nvrtc::loader;

use crate::status;

const LIBRARY: &str = "libcuda.so.1";
/// CUDA 12.8 added switch nodes and the else of an if.
const OLDEST_DRIVER: u32 = 12_080;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
const WAY_OUT: &str = "Set CUDA_GRAPH_BACKEND=simulator to run without a GPU";

/// True even if the library is broken: that is a fault to report, not a machine without a GPU.
pub fn is_driver_installed() -> bool {
    load().err().is_none_or(|problem| !loader::is_absent(LIBRARY, &problem))
}

/// The driver's library, which stays loaded. It is a stub only if the machine has nothing else.
pub(crate) fn library() -> Option<&'static Library> {
    load().ok()
}

fn load() -> std::result::Result<&'static Library, String> {
    static DRIVER: OnceLock<Library> = OnceLock::new();
    if let Some(driver) = DRIVER.get() {
        return Ok(driver);
    }
    let mut driver = loader::open(LIBRARY)?;
    if is_stub(&driver) {
        // Unloading it first leaves its soname to the real driver, for cuBLAS and other libraries to find.
        drop(driver);
        let mut others = loader::files(LIBRARY).into_iter().filter_map(|file| loader::open(file).ok());
        driver = others.find(|other| !is_stub(other)).map_or_else(|| loader::open(LIBRARY), Ok)?;
    }
    Ok(DRIVER.get_or_init(|| driver))
}

/// It does not call `cuInit`, after which the process could not fork.
fn is_stub(driver: &Library) -> bool {
    // SAFETY: that is the function's declaration, and the pointer is to a local.
    let status = unsafe {
        driver.get::<unsafe extern "C" fn(*mut i32) -> u32>(c"cuDriverGetVersion").map(|version| version(&mut 0))
    };
    status.is_ok_and(|status| status == STUB_LIBRARY)
        || loader::file_of(driver, c"cuInit").is_some_and(|file| loader::is_stub(&file))
}

/// Returns the driver's CUDA version, such as 13000.
pub fn initialize() -> Result<u32> {
    if let Err(problem) = load() {
        bail!(NoDevice, "the NVIDIA driver could not be loaded: {problem}. {WAY_OUT}");
    }
    require_function("cuInit")?;
    // SAFETY: the function exists and takes no pointer.
    match unsafe { driver_status!(cuInit(0)) } {
        0 => {}
        STUB_LIBRARY => {
            bail!(
                NoDevice,
                "the only libcuda on the loader's path is the toolkit's stub; install the NVIDIA driver. {WAY_OUT}"
            )
        }
        NO_DEVICE => return Err(no_device()),
        code => {
            let message = format!("the NVIDIA driver failed to start: {}. {WAY_OUT}", status::describe(code));
            return Err(Error::Driver { code, message });
        }
    }
    let version = version()?;
    if version < OLDEST_DRIVER {
        let (major, minor) = release(version);
        bail!(
            Unsupported,
            "the NVIDIA driver supports CUDA {major}.{minor}, but 12.8 (driver 570) or later is needed. {WAY_OUT}"
        );
    }
    require_function("cuDeviceGetCount")?;
    Ok(version)
}

/// The CUDA release that the driver supports, if there is a driver. It starts nothing.
pub fn driver_release() -> Option<(u32, u32)> {
    load().ok()?;
    version().ok().map(release)
}

/// 12080 is 12.8.
pub fn release(version: u32) -> (u32, u32) {
    (version / 1000, version % 1000 / 10)
}

fn version() -> Result<u32> {
    require_function("cuDriverGetVersion")?;
    let mut version = 0;
    // SAFETY: the function exists, and the pointer is to a local.
    unsafe { driver!(cuDriverGetVersion(&mut version))? };
    Ok(version.unsigned_abs())
}

fn require_function(name: &str) -> Result<()> {
    // SAFETY: the symbol is only looked up.
    if library().is_none_or(|driver| unsafe { driver.get::<*const ()>(name.as_bytes()) }.is_err()) {
        bail!(NoDevice, "the libcuda that was loaded has no {name}, so it is not a working NVIDIA driver. {WAY_OUT}");
    }
    Ok(())
}

fn no_device() -> Error {
    Error::NoDevice(format!("the NVIDIA driver shows no device; check nvidia-smi and CUDA_VISIBLE_DEVICES. {WAY_OUT}"))
}

pub fn cards() -> Result<Vec<Card>> {
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { driver!(cuDeviceGetCount(&mut count))? };
    if count < 1 { Err(no_device()) } else { (0..count).map(card).collect() }
}

/// Queries by ordinal, which needs no context.
fn card(ordinal: i32) -> Result<Card> {
    let (mut device, mut name, mut total_memory) = (0, [0_u8; 256], 0);
    // SAFETY: the pointers are to locals, and the length leaves the name's last byte as a terminator.
    unsafe {
        driver!(cuDeviceGet(&mut device, ordinal))?;
        driver!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        driver!(cuDeviceTotalMem_v2(&mut total_memory, device))?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value.unsigned_abs())
    };
    Ok(Card {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        major: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        minor: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        sm_count: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap_or(0),
        total_memory: total_memory as u64,
        shared_memory_per_block: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        multiprocessor: Multiprocessor {
            threads: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            blocks: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            registers: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            reserved_shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        },
    })
}

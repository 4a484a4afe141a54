//! Finding the native object behind a public one.
//!
//! Reading `@native` from C takes a hash lookup, which on the hottest paths costs more than the rest of the call. So
//! recent answers are remembered, until Ruby next finishes marking: only after that can an address change hands.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue};
use magnus::value::LazyId;
use magnus::{RObject, RTypedData, Ruby, Value};
use rb_sys::{VALUE, rb_data_type_t};

const SLOT_BITS: u32 = 6;
const VACANT: VALUE = rb_sys::Qundef as VALUE;

pub static NATIVE: LazyId = LazyId::new("@native");

/// They are used only under the GVL; being atomic just makes them safe statics.
static RECENT: [Slot; 1 << SLOT_BITS] = [const { Slot::vacant() }; 1 << SLOT_BITS];

#[repr(align(32))]
struct Slot {
    object: AtomicU64,
    native: AtomicU64,
    data_type: AtomicPtr<rb_data_type_t>,
    data: AtomicPtr<c_void>,
}

impl Slot {
    const fn vacant() -> Self {
        let (object, native) = (AtomicU64::new(VACANT), AtomicU64::new(VACANT));
        Self { object, native, data_type: AtomicPtr::new(null_mut()), data: AtomicPtr::new(null_mut()) }
    }

    /// `None` unless it is a plain object with typed data in `@native`.
    #[inline(always)]
    fn of(object: Value) -> Option<&'static Self> {
        const SCATTER: u32 = 0x9E37_79B1;
        let slot = &RECENT[((object.as_raw() as u32).wrapping_mul(SCATTER) >> (u32::BITS - SLOT_BITS)) as usize];
        if slot.object.load(Relaxed) == object.as_raw() { Some(slot) } else { slot.learn(object) }
    }

    #[cold]
    fn learn(&self, object: Value) -> Option<&Self> {
        let name = LazyId::get_inner_with(&NATIVE, &Ruby::get_with(object)).as_raw();
        // SAFETY: the GVL is held, reading a plain object's instance variable cannot raise, and the type and data are
        // read only from typed data.
        unsafe {
            let native = rb_sys::rb_ivar_get(RObject::from_value(object)?.as_raw(), name);
            RTypedData::from_value(Value::from_raw(native))?;
            self.native.store(native, Relaxed);
            self.data_type.store(rb_sys::RTYPEDDATA_TYPE(native).cast_mut(), Relaxed);
            self.data.store(rb_sys::RTYPEDDATA_GET_DATA(native), Relaxed);
        }
        self.object.store(object.as_raw(), Relaxed);
        Some(self)
    }
}

/// The native object that `object` has in `@native`, or else `object` itself.
#[inline(always)]
pub fn of(object: Value) -> Value {
    let slot = RObject::from_value(object).and_then(|_| Slot::of(object));
    // SAFETY: it was this object's `@native` at some time since the last marking ended, so it has not been swept.
    slot.map_or(object, |slot| unsafe { Value::from_raw(slot.native.load(Relaxed)) })
}

/// The data of the native object that `object` has in `@native`, if that is of `data_type`. It lasts until Ruby next marks.
#[inline(always)]
pub fn data_of(object: Value, data_type: *const rb_data_type_t) -> Option<*mut c_void> {
    let slot = Slot::of(object)?;
    std::ptr::eq(slot.data_type.load(Relaxed), data_type).then(|| slot.data.load(Relaxed))
}

/// Call whenever Ruby marks, and whenever an object may be about to get another `@native`.
pub fn forget() {
    RECENT.iter().for_each(|slot| slot.object.store(VACANT, Relaxed));
}

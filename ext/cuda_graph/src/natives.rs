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

const PAIR_BITS: u32 = 5;
const VACANT: VALUE = rb_sys::Qundef as VALUE;

pub static NATIVE: LazyId = LazyId::new("@native");

/// They are used only under the GVL; being atomic just makes them safe statics.
static RECENT: [Pair; 1 << PAIR_BITS] = [const { Pair([Slot::vacant(), Slot::vacant()]) }; 1 << PAIR_BITS];

/// The newer first. With one slot for each hash, two objects of one call could evict each other every time.
#[repr(align(64))]
struct Pair([Slot; 2]);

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
        let pair = &RECENT[((object.as_raw() as u32).wrapping_mul(SCATTER) >> (u32::BITS - PAIR_BITS)) as usize];
        pair.0.iter().find(|slot| slot.object.load(Relaxed) == object.as_raw()).or_else(|| pair.learn(object))
    }

    /// # Safety
    /// `native` must be live typed data.
    unsafe fn fill(&self, object: VALUE, native: VALUE) {
        self.object.store(object, Relaxed);
        self.native.store(native, Relaxed);
        // SAFETY: by this function's terms.
        unsafe {
            self.data_type.store(rb_sys::RTYPEDDATA_TYPE(native).cast_mut(), Relaxed);
            self.data.store(rb_sys::RTYPEDDATA_GET_DATA(native), Relaxed);
        }
    }
}

impl Pair {
    #[cold]
    fn learn(&self, object: Value) -> Option<&Slot> {
        let name = LazyId::get_inner_with(&NATIVE, &Ruby::get_with(object)).as_raw();
        let [newer, older] = &self.0;
        // SAFETY: the GVL is held, and reading a plain object's instance variable cannot raise. Both natives are typed
        // data, and one in a slot that is not vacant has not been swept.
        unsafe {
            let native = rb_sys::rb_ivar_get(RObject::from_value(object)?.as_raw(), name);
            RTypedData::from_value(Value::from_raw(native))?;
            if newer.object.load(Relaxed) != VACANT {
                older.fill(newer.object.load(Relaxed), newer.native.load(Relaxed));
            }
            newer.fill(object.as_raw(), native);
        }
        Some(newer)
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
    RECENT.iter().flat_map(|pair| &pair.0).for_each(|slot| slot.object.store(VACANT, Relaxed));
}

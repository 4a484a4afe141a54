//! Ruby objects whose data is a Rust value.

use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use engine::{Error, bail};
use magnus::prelude::*;
use magnus::rb_sys::AsRawValue;
use magnus::{RClass, RModule, RTypedData, Ruby, TypedData, Value};
use rb_sys::{VALUE, rb_data_type_t};

use crate::define::Parameter;
use crate::error::{Result, class_name};

/// The data of a Ruby class's instances. One that `initialize` has not filled yet has a null pointer in its place.
pub trait Class: TypedData {
    const NAME: &str;
    /// How a message names an argument of this class.
    const ROLE: &str;
}

/// Defines a class whose instances only the extension makes.
///
/// Left to itself, Magnus looks the class up when the first object is made, by calling Ruby with a lock held. If Ruby
/// switched threads there, the next thread to make one would wait for that lock with the GVL, for ever.
pub fn define_hidden_class<C: Class>(within: RModule) -> std::result::Result<RClass, magnus::Error> {
    let ruby = Ruby::get_with(within);
    within.define_class(C::NAME, ruby.class_object())?;
    Ok(C::class(&ruby))
}

/// Defines a class whose instances Ruby allocates, for [`Object::initialize`] to fill.
pub fn define_class<C: Class>(within: RModule) -> std::result::Result<RClass, magnus::Error> {
    unsafe extern "C" fn allocate<C: Class>(class: VALUE) -> VALUE {
        // SAFETY: Ruby holds the GVL here, the type is static, and Ruby neither marks nor frees a null pointer.
        unsafe { rb_sys::rb_data_typed_object_wrap(class, null_mut(), data_type::<C>()) }
    }

    let class = define_hidden_class::<C>(within)?;
    // SAFETY: the GVL is held, and the function has the type of an allocator.
    unsafe { rb_sys::rb_define_alloc_func(class.as_raw(), Some(allocate::<C>)) };
    Ok(class)
}

/// Magnus's `DataType` is a transparent `rb_data_type_t`.
fn data_type<C: Class>() -> *const rb_data_type_t {
    std::ptr::from_ref(C::data_type()).cast()
}

/// Where an object keeps its data pointer, if it is of `C`. This goes round Magnus, which sets up a `rescue` for it.
#[allow(deprecated, reason = "it is the field behind the macro RTYPEDDATA_DATA, for which rb-sys has no setter")]
pub(super) fn data_field<C: Class>(value: Value) -> Option<*mut *mut C> {
    let raw = RTypedData::from_value(value)?.as_raw();
    // SAFETY: it is typed data, and no type of ours is embeddable, so the field holds a pointer.
    unsafe {
        let is_ours = rb_sys::RTYPEDDATA_TYPE(raw) == data_type::<C>();
        is_ours.then(|| (&raw mut (*(raw as *mut rb_sys::RTypedData)).data).cast())
    }
}

/// An initialized object. It stays on the stack, and so alive and in place, for as long as anything borrows its data.
/// Magnus's `Obj` does not: the compiler may keep only the pointer to the data.
pub struct Object<C: Class> {
    value: Value,
    data: NonNull<C>,
}

impl<C: Class> Object<C> {
    pub fn new(ruby: &Ruby, data: C) -> Self {
        Self::find(ruby.wrap(data).as_value()).expect("it has just been made")
    }

    /// Gives an allocated object its data.
    pub fn initialize(object: Value, data: C) -> Result<()> {
        // SAFETY: the field is a live object's. Ruby frees the box through Magnus, which expects one.
        unsafe {
            match data_field::<C>(object) {
                Some(field) if field.read().is_null() => field.write(Box::into_raw(Box::new(data))),
                _ => bail!(Type, "this {} is already initialized", class_name(object)),
            }
        }
        Ok(())
    }

    pub fn find(value: Value) -> Option<Self> {
        // SAFETY: the field is a live object's.
        Some(Self { value, data: NonNull::new(unsafe { data_field::<C>(value)?.read() })? })
    }

    /// Like [`Self::find`], with an error that says what `what` must be.
    pub fn expect(value: Value, what: &str) -> Result<Self> {
        Self::find(value).ok_or_else(|| Self::refusal(value, what).into())
    }

    #[cold]
    fn refusal(value: Value, what: &str) -> Error {
        Error::Type(match data_field::<C>(value) {
            Some(_) => format!("{what} is a CudaGraph::{} that was never initialized", C::NAME),
            None => format!("{what} must be a CudaGraph::{}, not {}", C::NAME, class_name(value)),
        })
    }

    pub fn value(&self) -> Value {
        self.value
    }
}

impl<C: Class> Parameter for Object<C> {
    fn from_ruby(value: Value) -> Result<Self> {
        Self::expect(value, C::ROLE)
    }
}

impl<C: Class> Deref for Object<C> {
    type Target = C;

    fn deref(&self) -> &C {
        // SAFETY: an object keeps its data until it is collected, which the guard in `drop` prevents.
        unsafe { self.data.as_ref() }
    }
}

impl<C: Class> Drop for Object<C> {
    fn drop(&mut self) {
        let raw = self.value.as_raw();
        rb_sys::rb_gc_guard!(raw);
    }
}

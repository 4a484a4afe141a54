//! The link between a public Ruby object and what it stands for.

use std::cell::{RefCell, RefMut};
use std::ops::Deref;

use engine::bail;
use magnus::prelude::*;
use magnus::rb_sys::AsRawValue;
use magnus::typed_data::Obj;
use magnus::{RClass, RModule, RObject, RTypedData, Ruby, TryConvert, TypedData, Value};

use crate::convert::class_name;
use crate::error::Result;
use crate::natives::{self, NATIVE};
use crate::still::Still;

/// Defines the class of a native object. It has no methods.
///
/// Left to itself, Magnus looks the class up when the first object is made, by calling Ruby with a lock held. If Ruby
/// switched threads there, the next thread to make one would wait for that lock with the GVL, for ever.
pub fn define<T: TypedData>(native: RModule, name: &str) -> std::result::Result<(), magnus::Error> {
    let ruby = Ruby::get_with(native);
    native.define_class(name, ruby.class_object())?;
    T::class(&ruby);
    Ok(())
}

/// Looks past `private_constant`.
pub fn gem_constant<T: TryConvert>(ruby: &Ruby, name: &str) -> std::result::Result<T, magnus::Error> {
    ruby.class_object().const_get::<_, RModule>("CudaGraph")?.const_get(name)
}

/// A native object behind a public class.
pub trait Native: TypedData {
    /// The public class's name.
    const NAME: &str;
}

/// A native object that stays on the stack, and so alive and in place, for as long as anything borrows its data. A bare
/// `Obj` does not: the compiler may keep only the pointer to the data.
pub struct Guarded<T: TypedData>(Obj<T>);

impl<T: TypedData> Guarded<T> {
    #[inline]
    pub fn new(object: Obj<T>) -> Self {
        Self(object)
    }

    #[inline]
    pub fn object(&self) -> Obj<T> {
        self.0
    }
}

impl<T: TypedData> Deref for Guarded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: TypedData> Drop for Guarded<T> {
    #[inline]
    fn drop(&mut self) {
        let raw = self.0.as_raw();
        rb_sys::rb_gc_guard!(raw);
    }
}

/// The native object in `object`, which may also be that native object itself.
#[inline(always)]
pub fn find<T: Native>(object: Value) -> Option<Guarded<T>> {
    cast(natives::of(object))
}

/// This goes round Magnus, whose version sets up a `rescue` that costs more than the work.
#[inline(always)]
pub fn cast<T: Native>(native: Value) -> Option<Guarded<T>> {
    RTypedData::from_value(native)?;
    // SAFETY: it is typed data, whose type is then found to be `T`'s. Magnus's `DataType` is a transparent
    // `rb_data_type_t`, and its `Obj` a transparent `VALUE`.
    unsafe {
        let is_ours = rb_sys::RTYPEDDATA_TYPE(native.as_raw()) == std::ptr::from_ref(T::data_type()).cast();
        is_ours.then(|| Guarded(std::mem::transmute_copy(&native)))
    }
}

/// Like [`find`], with an error that says what `what` must be.
#[inline(always)]
pub fn unwrap<T: Native>(object: Value, what: &str) -> Result<Guarded<T>> {
    find(object).map_or_else(|| mismatch::<T, _>(object, what), Ok)
}

/// For the receiver of a method.
#[inline(always)]
pub fn this<T: Native>(object: Value) -> Result<Guarded<T>> {
    unwrap(object, "the receiver")
}

#[cold]
fn mismatch<T: Native, R>(object: Value, what: &str) -> Result<R> {
    let class = gem_constant::<RClass>(&Ruby::get_with(object), T::NAME);
    if class.is_ok_and(|class| object.is_kind_of(class)) {
        bail!(Type, "{what} is a CudaGraph::{} that was never initialized", T::NAME);
    }
    bail!(Type, "{what} must be a CudaGraph::{}, not {}", T::NAME, class_name(object))
}

/// A new instance of the public class `class` over `native`.
pub fn publish<T: Native>(ruby: &Ruby, class: &str, native: T) -> Result<Value> {
    let object: RObject = gem_constant::<RClass>(ruby, class)?.obj_alloc().and_then(RObject::try_convert)?;
    object.ivar_set(*NATIVE, ruby.obj_wrap(native))?;
    Ok(object.as_value())
}

/// One Ruby object's share in a resource. Giving it up leaves the shares of graphs and launches alone.
/// It is used only under the GVL, so it needs no lock.
pub struct Claim<T>(RefCell<Option<T>>);

impl<T: Clone> Claim<T> {
    pub fn new(resource: T) -> Self {
        // `initialize` can be called twice.
        natives::forget();
        Self(RefCell::new(Some(resource)))
    }

    #[inline]
    pub fn get(&self, name: &str) -> Result<T> {
        self.peek().map_or_else(|| bail!(InvalidOperation, "{name} already destroyed"), Ok)
    }

    #[inline]
    pub fn peek(&self) -> Option<T> {
        self.0.borrow().clone()
    }

    /// Uses the resource without counting a reference to it. `looking` must not call Ruby or give up the GVL.
    #[inline(always)]
    pub fn look<P>(&self, looking: impl FnOnce(&T) -> Option<P>) -> Option<P> {
        self.0.borrow().as_ref().and_then(looking)
    }

    /// The resource, to change it. Until that is dropped, the caller must not call Ruby or give up the GVL.
    #[inline(always)]
    pub fn touch(&self) -> Option<RefMut<'_, T>> {
        RefMut::filter_map(self.0.borrow_mut(), Option::as_mut).ok()
    }

    /// Like [`Self::look`], for as long as all is still.
    #[inline(always)]
    pub fn lend<'a>(&'a self, _: &'a Still) -> Option<&'a T> {
        // SAFETY: while there is a `Still`, no claim that has lent is given up or touched.
        unsafe { self.0.try_borrow_unguarded() }.ok()?.as_ref()
    }

    pub fn take(&self) -> Option<T> {
        self.0.take()
    }

    pub fn is_given_up(&self) -> bool {
        self.0.borrow().is_none()
    }
}

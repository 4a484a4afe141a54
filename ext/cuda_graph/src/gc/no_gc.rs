//! Borrowing from Ruby objects, for a launch, where copying the arguments takes a measurable part of the call.

use std::marker::PhantomData;

use magnus::{RString, Value};

use super::Class;
use super::object::data_field;

/// While this lives, there is no GC and no thread switch.
pub struct NoGc(PhantomData<*const ()>);

impl NoGc {
    /// # Safety
    /// For as long as anything borrowed from it is used, the caller must keep the GVL, destroy no object, and call
    /// nothing that runs Ruby code or makes a Ruby object.
    pub unsafe fn begin() -> Self {
        Self(PhantomData)
    }

    pub fn bytes(&self, string: RString) -> &[u8] {
        // SAFETY: while `self` lives, nothing can change, move or collect the String.
        unsafe { &*std::ptr::from_ref(string.as_slice()) }
    }

    pub(super) fn data<C: Class>(&self, object: Value) -> Option<&C> {
        // SAFETY: the field is a live object's, and nothing collects that while `self` lives.
        unsafe { data_field::<C>(object)?.read().as_ref() }
    }
}

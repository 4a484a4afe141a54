//! Borrowing from Ruby objects on the hottest paths, where counting references would show.

use std::marker::PhantomData;

use magnus::{RString, Value};

use crate::claim::Native;
use crate::natives;

/// Proof that Ruby stands still: nothing is collected, and no other Ruby thread runs.
pub struct Still(PhantomData<*const ()>);

impl Still {
    /// # Safety
    /// Until it is dropped, the caller must keep the GVL, call nothing that runs Ruby code or makes a Ruby object, and
    /// neither give up nor touch a claim that has lent its resource.
    #[inline(always)]
    pub unsafe fn begin() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub fn bytes(&self, string: RString) -> &[u8] {
        // SAFETY: while `self` lives, nothing can change, move or collect the String.
        unsafe { &*std::ptr::from_ref(string.as_slice()) }
    }

    /// The native object behind a public one.
    #[inline(always)]
    pub fn native<T: Native>(&self, object: Value) -> Option<&T> {
        // Magnus's `DataType` is a transparent `rb_data_type_t`.
        let data = natives::data_of(object, std::ptr::from_ref(T::data_type()).cast())?;
        // SAFETY: the data of an object of `T`'s type is a `T`, and Ruby does not mark while `self` lives.
        Some(unsafe { &*data.cast::<T>() })
    }
}

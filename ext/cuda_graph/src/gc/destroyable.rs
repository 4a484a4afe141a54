//! A Ruby object's reference to one of the engine's values, which `destroy!` gives up.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use engine::bail;
use magnus::prelude::*;
use magnus::{Ruby, Value};

use super::{Class, NoGc, Object};
use crate::define::Parameter;
use crate::error::Result;

/// One of the engine's types that a Ruby class stands for. The class's file in `api` implements it.
pub trait Wrapped: Sized {
    type Class: Class;

    fn reference(object: &Self::Class) -> &Destroyable<Self>;

    /// Refuses every use of such a value.
    fn check_usable() -> Result<()> {
        Ok(())
    }
}

/// `class!(Data, name, role)` implements [`Class`]. With `field: Type` after that, it implements [`Wrapped`] too.
macro_rules! class {
    ($data:ty, $name:literal, $role:literal $(, $field:tt: $wrapped:ty)?) => {
        impl $crate::gc::Class for $data {
            const NAME: &str = $name;
            const ROLE: &str = $role;
        }

        $(impl $crate::gc::Wrapped for $wrapped {
            type Class = $data;

            fn reference(object: &$data) -> &$crate::gc::Destroyable<Self> {
                &object.$field
            }
        })?
    };
}

/// The native side of `destroyed?`.
pub fn is_destroyed<T: Wrapped>(_: &Ruby, object: Object<T::Class>) -> Result<bool> {
    Ok(T::reference(&object).is_destroyed())
}

/// A value that a new object of its class can be made for.
pub trait ToRuby {
    fn into_ruby(self, ruby: &Ruby) -> Value;
}

impl<T: Wrapped<Class: From<T>>> ToRuby for T {
    fn into_ruby(self, ruby: &Ruby) -> Value {
        ruby.wrap(T::Class::from(self)).as_value()
    }
}

/// Destroying it does not affect the calls that are using the value, or the engine's own references.
pub struct Destroyable<T> {
    own: RefCell<Option<Rc<T>>>,
    /// Still reaches the value while a call that began before `destroy!` is using it.
    any: Weak<T>,
}

// SAFETY: it and every clone of its `Rc` are used only under the GVL. An `InUse` cannot leave its thread.
unsafe impl<T: Send> Send for Destroyable<T> {}

impl<T> From<T> for Destroyable<T> {
    fn from(value: T) -> Self {
        let own = Rc::new(value);
        Self { any: Rc::downgrade(&own), own: RefCell::new(Some(own)) }
    }
}

impl<T> Destroyable<T> {
    pub fn destroy(&self) {
        self.own.take();
    }

    pub fn is_destroyed(&self) -> bool {
        self.own.borrow().is_none()
    }

    /// For marking. `visit` gets the value, if it still exists, and whether any call is using it.
    pub fn visit(&self, visit: impl FnOnce(&T, bool)) {
        let is_in_use = self.any.strong_count() > usize::from(!self.is_destroyed());
        self.any.upgrade().inspect(|value| visit(value, is_in_use));
    }
}

/// A value that a call is using. This is the only way to one, and it keeps the object on the stack, so the object goes
/// on marking the value's host blocks whatever other threads remove or destroy meanwhile.
#[derive(derive_more::Deref)]
pub struct InUse<T: Wrapped> {
    #[deref(forward)]
    value: Rc<T>,
    object: Object<T::Class>,
}

impl<T: Wrapped> InUse<T> {
    pub fn of(object: Object<T::Class>) -> Result<Self> {
        T::check_usable()?;
        let value = T::reference(&object).own.borrow().clone();
        value.map(|value| Self { value, object }).map_or_else(destroyed::<T, _>, Ok)
    }

    /// `None` if `value` is of another class.
    pub fn find(value: Value) -> Result<Option<Self>> {
        Object::find(value).map(Self::of).transpose()
    }

    #[inline]
    pub fn expect(value: Value, what: &str) -> Result<Self> {
        Self::of(Object::expect(value, what)?)
    }

    pub fn object(&self) -> &Object<T::Class> {
        &self.object
    }
}

impl<T: Wrapped> Parameter for InUse<T> {
    fn from_ruby(value: Value) -> Result<Self> {
        Self::expect(value, T::Class::ROLE)
    }
}

impl NoGc {
    /// Like [`InUse::find`], without counting a reference.
    pub fn borrow<T: Wrapped>(&self, value: Value) -> Result<Option<&T>> {
        let Some(object) = self.data::<T::Class>(value) else { return Ok(None) };
        T::check_usable()?;
        // SAFETY: while `self` lives, nothing destroys an object.
        match unsafe { T::reference(object).own.try_borrow_unguarded() } {
            Ok(Some(value)) => Ok(Some(value)),
            _ => destroyed::<T, _>(),
        }
    }
}

#[cold]
fn destroyed<T: Wrapped, R>() -> Result<R> {
    bail!(InvalidOperation, "{} already destroyed", T::Class::NAME)
}

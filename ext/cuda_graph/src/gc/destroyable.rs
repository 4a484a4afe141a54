//! A Ruby object's reference to one of the engine's values, which `destroy!` gives up.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use engine::bail;
use magnus::{Ruby, Value};

use super::{Class, NoGc, Object};
use crate::define::Parameter;
use crate::error::Result;

/// One of the engine's types that a Ruby class stands for. The class's file in `api` implements it.
pub trait Wrapped: Sized {
    type Class: Class;

    fn reference(object: &Self::Class) -> Result<&Destroyable<Self>>;
}

/// A value that a new object of its class can be made for.
pub trait ToRuby {
    fn into_ruby(self, ruby: &Ruby) -> Value;
}

/// Giving it up leaves alone the calls that are using the value, and the engine's own references.
pub struct Destroyable<T> {
    own: RefCell<Option<Rc<T>>>,
    /// Still reaches the value while a call that began before `destroy!` is using it.
    any: Weak<T>,
}

// SAFETY: it and every clone of its `Rc` are used only under the GVL. An `InUse` cannot leave its thread.
unsafe impl<T: Send> Send for Destroyable<T> {}

impl<T> Destroyable<T> {
    pub fn new(value: T) -> Self {
        let own = Rc::new(value);
        Self { any: Rc::downgrade(&own), own: RefCell::new(Some(own)) }
    }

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
pub struct InUse<T: Wrapped> {
    value: Rc<T>,
    object: Object<T::Class>,
}

impl<T: Wrapped> InUse<T> {
    pub fn of(object: Object<T::Class>) -> Result<Self> {
        let value = T::reference(&object)?.own.borrow().clone();
        value.map(|value| Self { value, object }).map_or_else(destroyed::<T, _>, Ok)
    }

    /// `None` if `value` is of another class.
    pub fn find(value: Value) -> Result<Option<Self>> {
        Object::find(value).map(Self::of).transpose()
    }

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

impl<T: Wrapped> Deref for InUse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl NoGc {
    /// Like [`InUse::find`], without counting a reference.
    pub fn borrow<T: Wrapped>(&self, value: Value) -> Result<Option<&T>> {
        let Some(object) = self.data::<T::Class>(value) else { return Ok(None) };
        // SAFETY: while `self` lives, nothing destroys an object.
        match unsafe { T::reference(object)?.own.try_borrow_unguarded() } {
            Ok(Some(value)) => Ok(Some(value)),
            _ => destroyed::<T, _>(),
        }
    }
}

#[cold]
fn destroyed<T: Wrapped, R>() -> Result<R> {
    bail!(InvalidOperation, "{} already destroyed", T::Class::NAME)
}

//! What each kernel reads and writes, worked out once for each way in which it is called.

use std::sync::Arc;

use parking_lot::Mutex;
use ptx::{KernelEffects, Opaque};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Kernel;

type Effects = Result<Arc<KernelEffects>, Opaque>;
/// By a kernel's index, and which of its arguments are pointers.
pub(super) type EffectsCache = Mutex<FxHashMap<(usize, SmallVec<[bool; 16]>), Effects>>;

impl Kernel {
    /// `is_pointer` has an entry for each argument.
    pub(crate) fn effects(&self, is_pointer: SmallVec<[bool; 16]>) -> Effects {
        let program = self.program();
        let mut known = program.0.effects.lock();
        let effects = known.entry((self.identity().1, is_pointer)).or_insert_with_key(|(_, is_pointer)| {
            let (module, symbol) = (&program.exact_ptx().ok_or(Opaque::NoPtx)?.module, &self.signature().symbol);
            module.effects(symbol, is_pointer).map(Arc::new)
        });
        effects.clone()
    }
}

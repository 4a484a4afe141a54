//! What each kernel reads and writes, worked out once for each way in which it is called.

use std::sync::Arc;

use parking_lot::Mutex;
use ptx::{KernelEffects, Opaque, Pointers};
use rustc_hash::FxHashMap;

use super::Kernel;

type Effects = Result<Arc<KernelEffects>, Opaque>;
/// By a kernel's index, and where its arguments have pointers.
pub(super) type EffectsCache = Mutex<FxHashMap<(usize, Pointers), Effects>>;

impl Kernel {
    pub(crate) fn effects(&self, pointers: Pointers) -> Effects {
        let program = self.program();
        let mut known = program.0.effects.lock();
        let effects = known.entry((self.index, pointers)).or_insert_with_key(|(_, pointers)| {
            let (module, symbol) = (&program.exact_ptx().ok_or(Opaque::NoPtx)?.module, &self.signature().symbol);
            module.effects(symbol, pointers).map(Arc::new)
        });
        effects.clone()
    }
}

//! Which of its pointer parameters a kernel reads and writes through.
//!
//! Each address is traced back to parameters, along every path at once and through calls. The one assumption
//! is C's own: adding an index to a pointer does not move it into another allocation. An index is a number of at most
//! 32 bits, or one that has been scaled. Any other 64-bit value may itself be an address, or the distance between two.

mod names;
mod origin;
mod trace;

use crate::Module;

/// What a kernel may do to the memory behind one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub reads: bool,
    pub writes: bool,
}

/// Why a kernel may touch more than its parameters point to. It reads on from the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Opaque {
    #[error("uses an address that cannot be traced to a buffer argument (PTX line {0})")]
    Address(u32),
    /// Such an access can stand for all the work before or after it, in other buffers too.
    #[error("may signal or await other work, by a fence or a volatile or ordered access (PTX line {0})")]
    Signal(u32),
    #[error("uses the module variable {0}")]
    Variable(String),
    #[error("calls printf")]
    Printf,
    #[error("calls {0}, whose body is not in its module")]
    Call(String),
    #[error("calls a function through a pointer")]
    IndirectCall,
    #[error("uses the instruction {0}, whose effects are not known")]
    Instruction(String),
    #[error("has a pointer after its first {} parameters", origin::MAX_PARAMETERS)]
    Parameters,
    #[error("has no PTX to read")]
    NoPtx,
}

impl Module {
    /// One effect for each parameter of the kernel `symbol`. PTX cannot tell a pointer from a 64-bit integer, so
    /// `is_pointer` says which parameters are given one.
    pub fn effects(&self, symbol: &str, is_pointer: &[bool]) -> Result<Vec<Effect>, Opaque> {
        let entry = self.definition(symbol).ok_or(Opaque::NoPtx)?;
        if is_pointer.iter().skip(origin::MAX_PARAMETERS).any(|is_pointer| *is_pointer) {
            return Err(Opaque::Parameters);
        }
        let trace = trace::Trace::new(self, entry, is_pointer)?;
        let origins = origin::solve(&trace.assignments, trace.names.slot_count());

        let mut effects = vec![Effect::default(); self.functions[entry].parameters.len()];
        for access in &trace.accesses {
            let parameters = access.address.origin(&origins).and_then(origin::Origin::pointees);
            let parameters = parameters.ok_or(Opaque::Address(access.line))?;
            if access.is_signal && parameters != 0 {
                return Err(Opaque::Signal(access.line));
            }
            for (index, effect) in effects.iter_mut().enumerate().take(origin::MAX_PARAMETERS) {
                if parameters >> index & 1 == 1 {
                    effect.reads |= access.effect.reads;
                    effect.writes |= access.effect.writes;
                }
            }
        }
        Ok(effects)
    }
}

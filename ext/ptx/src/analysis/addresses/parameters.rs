//! What a kernel gets when it loads from its own parameters.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::origin::{MAX_POINTERS, Origin};
use crate::{Function, Opaque, Opcode, Operand, Symbol};

const POINTER_BYTES: usize = 8;

/// A parameter's index, and an offset in that parameter. A struct can have many pointers.
pub type ParameterOffset = (usize, usize);

/// Where a launch passes pointers. PTX cannot tell one from a 64-bit integer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pointers {
    pub buffers: SmallVec<[ParameterOffset; 4]>,
    pub nulls: Vec<ParameterOffset>,
}

pub(super) struct KernelParameters {
    pointers: BTreeMap<ParameterOffset, Origin>,
    /// Each parameter, and each register that only ever holds one address in a parameter.
    bases: FxHashMap<Symbol, ParameterOffset>,
}

impl KernelParameters {
    pub fn new(kernel: &Function, pointers: &Pointers) -> Result<Self, Opaque> {
        if pointers.buffers.len() > MAX_POINTERS {
            return Err(Opaque::Parameters);
        }
        let nulls = pointers.nulls.iter().map(|place| (*place, Origin::PRIVATE));
        let buffers = pointers.buffers.iter().enumerate().map(|(index, place)| (*place, Origin::buffer(index)));
        let bases = kernel.parameter_variables().enumerate().map(|(index, (id, _))| (Symbol::Local(id), (index, 0)));
        let mut parameters = Self { pointers: nulls.chain(buffers).collect(), bases: bases.collect() };
        parameters.follow_copies(kernel);
        Ok(parameters)
    }

    fn follow_copies(&mut self, kernel: &Function) {
        let writes = kernel.write_counts();
        for copy in kernel.instructions().filter(|instruction| instruction.opcode == Opcode::Mov) {
            if let [Operand::Name(target @ Symbol::Register(register)), source] = &copy.operands[..]
                && writes[*register] == 1
                && let Some(place) = self.place(source)
            {
                self.bases.insert(target.clone(), place);
            }
        }
    }

    /// Whether `symbol` is one of the parameters, or a register with an address in one.
    pub fn is_base(&self, symbol: &Symbol) -> bool {
        self.bases.contains_key(symbol)
    }

    /// Where `address` points, if that is a fixed place in a parameter.
    pub fn place(&self, address: &Operand) -> Option<ParameterOffset> {
        let (base, added) = address.base_and_offset()?;
        let (index, offset) = *self.bases.get(base)?;
        Some((index, u32::try_from(added.checked_add(offset as i64)?).ok()? as usize))
    }

    /// The origin of `size` bytes at a place. Part of a pointer is no address, but could cancel one.
    pub fn origin(&self, (index, offset): ParameterOffset, size: usize) -> Origin {
        match self.pointers.get(&(index, offset)) {
            Some(origin) if size == POINTER_BYTES => *origin,
            _ => {
                let overlapping = (index, offset.saturating_sub(POINTER_BYTES - 1))..(index, offset + size);
                self.pointers.range(overlapping).fold(Origin::UNKNOWN, |all, (_, origin)| all.or(*origin)).nonlinear()
            }
        }
    }
}

//! Where a function's symbols live on the simulated machine, and the layout of its frame.

use ptx::{
    BlockId, Function, LocalId, RegisterId, SecondaryMap, Space, StaticId, Symbol, TargetListId, Type, Variable,
};

use super::Environment;
use crate::address;
use crate::code::Slot;
use crate::registers::Register;

const MIN_FRAME_ALIGN: usize = 16;

/// What a symbol stands for when the code runs.
#[derive(Clone, Copy, Default)]
pub enum Place {
    /// A vector's components, and the halves of a `.b128`, have consecutive rows.
    Register {
        row: u32,
        ty: Type,
        vector: u32,
    },
    /// A `.local` variable, or a `.param` of a device function or of a call.
    Frame {
        offset: usize,
        size: usize,
        element: u64,
    },
    /// A variable at a fixed generic address.
    Static {
        address: u64,
        element: u64,
    },
    Function(ptx::FunctionId),
    Block(BlockId),
    Targets(TargetListId),
    /// An `.extern` variable, which another module would have to define.
    #[default]
    External,
    /// A texture, surface or sampler.
    Opaque,
}

pub struct Storage<'a> {
    pub environment: &'a Environment<'a>,
    pub function: &'a Function,
    /// The first row of each register, once they are allocated.
    pub rows: SecondaryMap<RegisterId, u32>,
    locals: SecondaryMap<LocalId, Place>,
    pub frame_bytes: usize,
    pub frame_align: usize,
}

impl<'a> Storage<'a> {
    pub fn new(environment: &'a Environment<'a>, function: &'a Function) -> Self {
        let (rows, locals) = Default::default();
        let mut storage = Self { environment, function, rows, locals, frame_bytes: 0, frame_align: MIN_FRAME_ALIGN };
        storage.lay_out_frame();
        storage
    }

    /// Puts `.local` variables at the top of the frame, where overrunning them is a fault. The parameters of calls go
    /// below, and each call's share the same room.
    fn lay_out_frame(&mut self) {
        let function = self.function;
        if function.is_kernel {
            for ((id, parameter), range) in function.parameter_variables().zip(function.parameter_ranges()) {
                let address = address::PARAMETER_WINDOW + range.start as u64;
                self.locals[id] = Place::Static { address, element: parameter.element_size() };
            }
        }
        let sequences = function.call_sequences();
        let calls: Vec<_> = sequences.values().flatten().map(|sequence| &sequence.parameters).collect();
        let mut is_passed = SecondaryMap::new();
        calls.iter().copied().flatten().for_each(|&id| is_passed[id] = true);
        let (parameters, variables): (Vec<_>, Vec<_>) = (function.locals.keys())
            .filter(|&id| !is_passed[id] && !matches!(self.locals[id], Place::Static { .. }))
            .partition(|&id| function.locals[id].space == Space::Parameter);

        let start = self.place_all(&parameters, 0);
        let end = calls.into_iter().fold(start, |end, call| end.max(self.place_all(call, start)));
        self.frame_bytes = self.place_all(&variables, end);
    }

    /// Places `locals` one after another from `end` on, and returns where they end.
    fn place_all(&mut self, locals: &[LocalId], mut end: usize) -> usize {
        for &id in locals {
            let variable = &self.function.locals[id];
            let (align, size) = (variable.align() as usize, variable.size as usize);
            let offset = end.next_multiple_of(align);
            self.locals[id] = Place::Frame { offset, size, element: variable.element_size() };
            self.frame_align = self.frame_align.max(align);
            end = (offset + size).min(usize::MAX / 4);
        }
        end
    }

    /// `None` for a special register, or a name that is not declared.
    pub fn place(&self, symbol: &Symbol) -> Option<Place> {
        Some(match *symbol {
            Symbol::Register(id) => {
                let ptx::Register { ty, vector, .. } = self.function.registers[id];
                Place::Register { row: self.rows[id], ty, vector }
            }
            Symbol::Local(id) => self.locals[id],
            Symbol::Static(id) => self.static_place(id, &self.environment.module.source.statics[id]),
            Symbol::Function(id) => Place::Function(id),
            Symbol::Block(id) => Place::Block(id),
            Symbol::TargetList(id) => Place::Targets(id),
            Symbol::Special(_) | Symbol::Undeclared(_) => return None,
        })
    }

    fn static_place(&self, id: StaticId, variable: &Variable) -> Place {
        let address = match variable.space {
            _ if matches!(variable.ty, Type::TexRef | Type::SurfRef | Type::SamplerRef) => return Place::Opaque,
            Space::Shared => self.environment.shared.get(&id).map(|address| address::SHARED_WINDOW + address),
            _ => self.environment.module.address_of(id),
        };
        address.map_or(Place::External, |address| Place::Static { address, element: variable.element_size() })
    }

    /// Where a call finds these parameters or results.
    pub fn slots(&self, symbols: &[Symbol]) -> Vec<Slot> {
        let slots = symbols.iter().map(|symbol| self.place(symbol).and_then(Place::slot));
        slots.map(|slot| slot.unwrap_or(Slot::Register(Register::SINK))).collect()
    }

    /// As in the source, for messages.
    pub fn name<'s>(&'s self, symbol: &'s Symbol) -> &'s str {
        self.environment.module.source.name_of(self.function, symbol)
    }
}

impl Place {
    /// Where a call finds this, if it can be an argument or result.
    pub fn slot(self) -> Option<Slot> {
        match self {
            Place::Register { row, ty: Type::Pred, .. } => Some(Slot::Predicate(Register(row))),
            Place::Register { row, ty: Type::B128, vector } => {
                Some(Slot::Vector { first: Register(row), count: 2 * vector as usize, size: 8 })
            }
            Place::Register { row, ty, vector: count @ 2.. } => {
                Some(Slot::Vector { first: Register(row), count: count as usize, size: ty.size() })
            }
            Place::Register { row, .. } => Some(Slot::Register(Register(row))),
            Place::Frame { offset, size, .. } => Some(Slot::Frame { offset, size }),
            _ => None,
        }
    }
}

/// Which row of a vector register a selector such as `.y` names.
pub fn component_index(selector: &str) -> Option<u32> {
    let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|name| *name == selector)?;
    Some(index as u32 % 4)
}

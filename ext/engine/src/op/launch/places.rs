//! Where the leaves of a launch's arguments lie, and which of them are pointers.

use std::ops::Range;

use ptx::{ParameterOffset, Pointers};
use smallvec::SmallVec;

use super::{Argument, Launch, Leaf};
use crate::Buffer;

/// The memory that a kernel was given through one pointer.
pub struct Slice {
    /// Counted from 1.
    pub argument: usize,
    pub addresses: Range<u64>,
    pub may_read: bool,
    pub may_write: bool,
}

impl Launch {
    /// What it was given of each buffer, if it has only a part of any. A buffer that it may also reach through a stored
    /// address is left out.
    pub fn slices(&self) -> Vec<Slice> {
        if !self.leaves().filter_map(Leaf::buffer).any(Buffer::is_slice) {
            return Vec::new();
        }
        let effects = self.kernel_effects().ok();
        let buffers = self.placed_leaves().into_iter().filter_map(|(leaf, index, _)| Some((leaf.buffer()?, index)));
        let bounded = buffers.enumerate().filter(|(_, (buffer, _))| effects.is_some() || !buffer.is_exposed());
        let slice = |(position, (buffer, index)): (usize, (&Buffer, usize))| {
            let effect = effects.as_ref().map(|effects| &effects.buffers[position]);
            Slice {
                argument: index + 1,
                addresses: buffer.address()..buffer.address() + buffer.bytesize() as u64,
                may_read: effect.is_none_or(|effect| effect.reads),
                may_write: effect.is_none_or(|effect| effect.writes),
            }
        };
        bounded.map(slice).collect()
    }

    /// Each leaf, with the index of its parameter and its bytes in the block of parameters.
    pub(super) fn placed_leaves(&self) -> SmallVec<[(&Leaf, usize, Range<usize>); 8]> {
        let (mut placed, mut places) = (SmallVec::new(), self.layout.places.iter().cloned());
        for (index, (arg, parameter)) in self.args.iter().zip(&self.kernel().signature().parameters).enumerate() {
            match arg {
                Argument::Leaf(leaf) => placed.push((leaf, index, parameter.offset..parameter.offset + parameter.size)),
                Argument::Aggregate(it) => {
                    placed.extend(it.leaves.iter().zip(&mut places).map(|(leaf, place)| (leaf, index, place)))
                }
            }
        }
        placed
    }

    /// Where it passes buffers, in the order of its leaves, and null pointers.
    pub(crate) fn pointers(&self) -> Pointers {
        let parameters = &self.kernel().signature().parameters;
        let mut pointers = Pointers { nulls: self.omitted_pointers(), ..Pointers::default() };
        for (leaf, index, place) in self.placed_leaves() {
            match leaf {
                Leaf::Buffer(_) => pointers.buffers.push((index, place.start - parameters[index].offset)),
                Leaf::Null => pointers.nulls.push((index, place.start - parameters[index].offset)),
                _ => {}
            }
        }
        pointers
    }

    /// The pointer fields that no leaf has any byte of, and so are null.
    fn omitted_pointers(&self) -> Vec<ParameterOffset> {
        let is_aggregate = |index: &usize| matches!(self.args[*index], Argument::Aggregate(_));
        let mut omitted = Vec::new();
        for index in (0..self.args.len()).filter(is_aggregate) {
            let offsets = self.kernel().parameter_type(index).map_or(&[][..], |ty| &ty.pointers);
            omitted.extend(offsets.iter().map(|offset| (index, *offset)));
        }
        if !omitted.is_empty() {
            let (mut is_given, parameters) =
                (vec![false; self.layout.bytes.len()], &self.kernel().signature().parameters);
            self.layout.places.iter().for_each(|place| is_given[place.clone()].fill(true));
            omitted.retain(|(index, offset)| !is_given[parameters[*index].offset + offset..][..8].contains(&true));
        }
        omitted
    }
}

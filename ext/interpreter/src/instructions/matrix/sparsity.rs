//! The metadata of `mma.sp`, which says where in A its stored half belongs.
//!
//! A row is made of units of 8 or 16 bits. Two of every four are stored, and each of those has a 2-bit index.

use ptx::Type;

use super::element::Element;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::registers::{Registers, Source};

pub struct Sparsity {
    metadata: Source,
    /// The first lane of each four whose metadata counts.
    first_lane: usize,
    element_bits: usize,
    unit_bits: usize,
    /// The stored elements of a row.
    stored: usize,
}

impl Sparsity {
    /// Claims the metadata and the selector.
    pub fn claim(d: &mut Decoder, element: Element, stored: usize) -> Decoded<Sparsity> {
        let (metadata, selector) = (d.source(Type::B32)?, d.immediate()?);
        let (element_bits, unit_bits) = (element.bits(), element.bits().clamp(8, 16));
        // A register has 16 indices, and four lanes serve two rows.
        let lanes = 2 * (stored * element_bits / unit_bits) / 16;
        if selector >= (4 / lanes) as u64 {
            return Err(DecodeError::Malformed("a smaller sparsity selector"));
        }
        Ok(Sparsity { metadata, first_lane: selector as usize * lanes, element_bits, unit_bits, stored })
    }

    /// For each stored element of A, row by row, its column in the whole.
    pub fn columns(&self, registers: &Registers) -> Vec<usize> {
        let metadata = registers.read(&self.metadata);
        let column = |row: usize, element: usize| {
            let bit = element * self.element_bits;
            let (unit, is_lower) = (bit / self.unit_bits, row / 8);
            let (lane, slot) = match self.unit_bits {
                16 => (unit / 8, 8 * is_lower + unit % 8),
                _ => (unit / 16 * 2 + is_lower, unit % 16),
            };
            let index = (metadata[row % 8 * 4 + self.first_lane + lane] >> (2 * slot) & 3) as usize;
            ((unit / 2 * 4 + index) * self.unit_bits + bit % self.unit_bits) / self.element_bits
        };
        (0..16 * self.stored).map(|index| column(index / self.stored, index % self.stored)).collect()
    }
}

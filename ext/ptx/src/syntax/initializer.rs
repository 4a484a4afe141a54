//! Initializers, and the bytes that they stand for. The parser limits how deep one nests, so walking it may recurse.

use super::{Constant, Type, Variable, Verbatim};

/// Far above any real memory, and low enough that sums of sizes cannot overflow.
const MAX_SIZE: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Initializer<N> {
    Constant(Constant),
    /// `name+addend` or `generic(name)+addend`.
    Address {
        name: N,
        is_generic: bool,
        addend: i64,
    },
    /// `0xFF00(x)`, which selects one byte of `x`.
    Masked(u64, Box<Self>),
    List(Vec<Self>),
    /// A list of only the integers 0 to 255, which is how compilers write large tables.
    Bytes(Vec<u8>),
    /// The fields of a texture, sampler or surface.
    Fields(Verbatim),
}

/// A variable's initial contents. Every part lies inside the variable, and the rest is zero.
#[derive(Debug)]
pub struct Contents<'a, N> {
    /// Runs of bytes, each with its offset.
    pub runs: Vec<(u64, Vec<u8>)>,
    pub relocations: Vec<Relocation<'a, N>>,
}

/// Asks for `size` bytes of `(target + addend) >> shift` to be stored at `offset`.
#[derive(Debug, PartialEq)]
pub struct Relocation<'a, N> {
    pub offset: u64,
    pub size: usize,
    pub target: &'a N,
    pub addend: i64,
    pub shift: u32,
}

impl<N> Initializer<N> {
    pub(super) fn map<M>(self, replace: &mut impl FnMut(N) -> M) -> Initializer<M> {
        match self {
            Self::Constant(value) => Initializer::Constant(value),
            Self::Address { name, is_generic, addend } => {
                Initializer::Address { name: replace(name), is_generic, addend }
            }
            Self::Masked(mask, inner) => Initializer::Masked(mask, inner.map(replace).into()),
            Self::List(items) => Initializer::List(items.into_iter().map(|item| item.map(replace)).collect()),
            Self::Bytes(bytes) => Initializer::Bytes(bytes),
            Self::Fields(fields) => Initializer::Fields(fields),
        }
    }
}

impl<N> Variable<N> {
    /// What its initializer takes the address of.
    pub fn referents(&self) -> Vec<&N> {
        let (mut names, mut pending) = (Vec::new(), Vec::from_iter(&self.initializer));
        while let Some(initializer) = pending.pop() {
            match initializer {
                Initializer::Address { name, .. } => names.push(name),
                Initializer::Masked(_, inner) => pending.push(inner),
                Initializer::List(items) => pending.extend(items.iter().rev()),
                Initializer::Constant(_) | Initializer::Bytes(_) | Initializer::Fields(_) => {}
            }
        }
        names
    }

    /// Its size and initial contents, or why its initializer does not suit it. The parser refuses such a variable.
    pub fn lay_out(&self) -> Result<(u64, Contents<'_, N>), String> {
        // The size of what each depth of braces encloses, outermost first.
        let mut sizes = vec![self.ty.size() as u64];
        let lengths = self.dimensions.iter().map(|length| length.unwrap_or(0));
        for length in lengths.chain((self.vector > 1).then_some(self.vector.into())).rev() {
            let size = length.checked_mul(sizes[sizes.len() - 1]).filter(|&size| size <= MAX_SIZE);
            sizes.push(size.ok_or_else(|| format!("{} is too large", self.name))?);
        }
        sizes.reverse();

        let mut layout = Layout { variable: self, contents: Contents { runs: Vec::new(), relocations: Vec::new() } };
        let is_open = matches!(self.dimensions.first(), Some(None | Some(0)));
        let size = match &self.initializer {
            None | Some(Initializer::Fields(_)) => sizes[0],
            Some(initializer) if is_open => {
                sizes[0] = MAX_SIZE;
                layout.place(initializer, &sizes, 0)?.next_multiple_of(sizes[1].max(1))
            }
            Some(initializer) => layout.place(initializer, &sizes, 0).map(|_| sizes[0])?,
        };
        Ok((size, layout.contents))
    }
}

struct Layout<'a, N> {
    variable: &'a Variable<N>,
    contents: Contents<'a, N>,
}

impl<'a, N> Layout<'a, N> {
    /// Places a value or a list in the `sizes[0]` bytes at `start`. Returns where it ended.
    fn place(&mut self, initializer: &'a Initializer<N>, sizes: &[u64], start: u64) -> Result<u64, String> {
        let (name, scalar) = (&self.variable.name, self.variable.ty.size());
        let mut end = start;
        let mut advance = |size: u64| {
            end += size;
            if end > start + sizes[0] { Err(format!("{name} has too many initial values")) } else { Ok(end - size) }
        };
        match initializer {
            Initializer::List(items) => {
                for item in items {
                    if matches!(item, Initializer::List(_) | Initializer::Bytes(_)) && sizes.len() > 1 {
                        self.place(item, &sizes[1..], advance(sizes[1])?)?;
                    } else {
                        self.place_scalar(item, advance(scalar as u64)?)?;
                    }
                }
            }
            Initializer::Bytes(bytes) => {
                for &byte in bytes {
                    self.place_constant(Constant::Signed(byte.into()), advance(scalar as u64)?, 0, scalar)?;
                }
            }
            _ if sizes.len() > 1 => return Err(format!("the initial values of {name} must be in braces")),
            value => self.place_scalar(value, advance(scalar as u64)?)?,
        }
        Ok(end)
    }

    fn place_scalar(&mut self, value: &'a Initializer<N>, offset: u64) -> Result<(), String> {
        let (value, shift, size) = match value {
            Initializer::Masked(mask, inner) => (&**inner, mask.trailing_zeros() % 64, 1),
            whole => (whole, 0, self.variable.ty.size()),
        };
        match *value {
            Initializer::Constant(value) => self.place_constant(value, offset, shift, size),
            Initializer::Address { ref name, addend, .. } => {
                self.contents.relocations.push(Relocation { offset, size, target: name, addend, shift });
                Ok(())
            }
            _ => Err(format!("the initial values of {} are in too many braces", self.variable.name)),
        }
    }

    fn place_constant(&mut self, value: Constant, offset: u64, shift: u32, size: usize) -> Result<(), String> {
        let ty = self.variable.ty;
        let bits = encode(value, ty).ok_or_else(|| format!("a float cannot initialize a .{}", ty.name()))?;
        let bytes = &(bits >> shift).to_le_bytes()[..size];
        match self.contents.runs.last_mut() {
            Some((start, run)) if *start + run.len() as u64 == offset => run.extend(bytes),
            _ => self.contents.runs.push((offset, bytes.to_vec())),
        }
        Ok(())
    }
}

fn encode(value: Constant, ty: Type) -> Option<u128> {
    Some(match (value, ty) {
        (Constant::Single(bits), Type::F32 | Type::B32) => bits.into(),
        (_, Type::F32) | (Constant::Double(_), Type::B32) => (value.float() as f32).to_bits().into(),
        (_, Type::F64) | (Constant::Double(_), Type::B64) => value.float().to_bits().into(),
        _ => (value.integer()? as u64).into(),
    })
}

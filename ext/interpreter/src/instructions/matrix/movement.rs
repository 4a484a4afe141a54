//! Moving fragments between memory and registers, and among lanes.

use ptx::Type;

use super::element::Element;
use super::layout::{Layout, is_wmma_factor, wmma_factor_registers};
use super::{Shape, converge, is_row_major, warp_wide};
use crate::FaultKind;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::fault::{Outcome, fail};
use crate::instructions::load_store::{pointer, space};
use crate::instructions::require;
use crate::machine::{Collective, Context, Pointer, Request, Space};
use crate::race::Kind;
use crate::registers::{ALL, LANES, Mask, Register, Registers, Source, lanes, select};

/// A row of the 8 by 8 matrices of `ldmatrix`, `stmatrix` and `movmatrix`.
const ROW_BYTES: usize = 16;

/// Up to eight registers of 32 bits, or two of 64, for each lane.
type Fragments = [[u8; 32]; LANES];

fn read_fragments(registers: &Registers, sources: &[Source], size: usize) -> Fragments {
    let mut fragments = Fragments::default();
    for (index, source) in sources.iter().enumerate() {
        for (fragment, value) in fragments.iter_mut().zip(registers.read(source)) {
            fragment[index * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    fragments
}

fn write_fragments(registers: &mut Registers, targets: &[Register], size: usize, fragments: &Fragments) {
    for (index, &target) in targets.iter().enumerate() {
        registers.write(target, ALL, |lane| crate::machine::little_endian(&fragments[lane][index * size..][..size]));
    }
}

/// Loads or stores the bytes of each lane's fragment that begin at `start`.
fn transfer(
    context: &mut Context,
    (request, pointer): (&Request, &Pointer),
    mask: Mask,
    fragments: &mut Fragments,
    start: usize,
) -> Outcome {
    context.access(request, pointer, mask, &mut |_, span| {
        select(span.lanes, |lane| {
            let memory = &mut span.bytes[span.offsets[lane] as usize..][..request.size];
            let own = &mut fragments[lane][start..][..request.size];
            let changes = request.kind.writes() && memory != own;
            if request.kind.writes() {
                memory.copy_from_slice(own)
            } else {
                own.copy_from_slice(memory)
            }
            changes
        })
    })
}

/// Emits an access that a warp makes as one. So it comes after all that any lane did before, and before all that
/// follows.
fn warp_access(d: &mut Decoder, run: impl Fn(&mut Context) -> Outcome + Send + Sync + 'static) -> Decoded {
    warp_wide(d, Collective::Synchronize, run)?;
    converge(d, Collective::Synchronize)
}

/// The matrix in memory of a `wmma.load` or `wmma.store`.
struct Tile {
    /// Its rows are the runs of memory, so it is transposed for `.col`.
    layout: Layout,
    /// For as many elements as lie side by side both in memory and in a lane.
    request: Request,
    /// What the address of each row must be a multiple of.
    row_align: u64,
    pointer: Pointer,
    /// In elements.
    stride: Source,
    /// Takes the address of each access.
    addresses: Register,
}

impl Tile {
    /// Claims the stride, which is the last operand.
    fn new(d: &mut Decoder, layout: Layout, (space, pointer): (Space, Pointer), kind: Kind) -> Decoded<Tile> {
        let run = (0..).zip(&layout.elements).take_while(|&(column, &position)| position == [0, column]).count();
        let bits = run * layout.element.bits();
        require(bits >= 8)?;
        let stride = d.optional_source(Type::U32)?.unwrap_or_else(|| d.constant(layout.columns as u64));
        let request = Request::plain(space, bits / 8, kind);
        Ok(Tile { layout, request, row_align: 1, pointer, stride, addresses: d.temporary() })
    }

    fn register_bytes(&self) -> usize {
        self.layout.element.register_type().size()
    }

    fn transfer(&self, context: &mut Context, fragments: &mut Fragments) -> Outcome {
        let (registers, bits) = (&context.warp.registers, self.layout.element.bits());
        let bases = registers.read(&self.pointer.base).map(|base| base.wrapping_add(self.pointer.offset));
        let strides = registers.read(&self.stride).map(|stride| u64::from(stride as u32) * bits as u64 / 8);
        if let Some(lane) = lanes(ALL).find(|&lane| !(bases[lane] | strides[lane]).is_multiple_of(self.row_align)) {
            let (align, stride, excess) = (self.row_align, strides[lane], bases[lane] % self.row_align);
            let what = format!(
                "loaded a matrix whose rows are not aligned to {align} bytes: \
                 the first is {excess} past a multiple, and they are {stride} apart"
            );
            return fail(FaultKind::Misaligned, lane, what);
        }
        let pointer = Pointer { base: Source::Register(self.addresses), offset: 0 };
        for (index, element) in self.layout.elements.iter().step_by(self.request.size * 8 / bits).enumerate() {
            context.warp.registers.write(self.addresses, ALL, |lane| {
                let [row, column] = [0, 1].map(|axis| self.layout.lanes[lane][axis] + element[axis]);
                bases[lane].wrapping_add(row as u64 * strides[lane] + (column * bits / 8) as u64)
            });
            transfer(context, (&self.request, &pointer), ALL, fragments, index * self.request.size)?;
            context.grid.executed += 1;
        }
        Ok(())
    }
}

fn accumulator_layout(d: &mut Decoder) -> Decoded<Layout> {
    let (shape, element) = (Shape::claim(d)?, Element::claim(d)?);
    let factors = [Element::F16, Element::Tf32, Element::F64, Element::Signed(8), Element::Signed(4), Element::B1];
    require(factors.iter().any(|&factor| is_wmma_factor(factor, shape) && factor.accumulates_in(element)))?;
    Ok(Layout::wmma_accumulator(element, shape))
}

pub fn load_fragment(d: &mut Decoder) -> Decoded {
    let matrix = d.one_of(&["a", "b", "c"]).ok_or(DecodeError::Unsupported)?;
    let is_factor = matrix != "c";
    let layout = if is_factor {
        let (shape, element) = (Shape::claim(d)?, Element::claim(d)?);
        require(is_wmma_factor(element, shape))?;
        if matrix == "a" { Layout::wmma_a(element, shape) } else { Layout::wmma_b(element, shape) }
    } else {
        accumulator_layout(d)?
    };
    let count = if is_factor { wmma_factor_registers(&layout) } else { layout.registers() };
    let (space, to) = (space(d), d.operand()?);
    let (targets, pointer) = (d.targets_of(to, count)?, pointer(d, space)?);
    let (is_row_major, bits) = (is_row_major(d)?, layout.element.bits());
    let mut tile = Tile::new(d, if is_row_major { layout } else { layout.transposed() }, (space, pointer), Kind::Read)?;
    // The assembler makes an `ldmatrix` of these, which can transpose only 16-bit elements.
    if is_factor && space == Space::Shared && (bits == 16 || bits < 64 && is_row_major == (matrix == "a")) {
        tile.row_align = ROW_BYTES as u64;
    }
    warp_access(d, move |context| {
        let mut fragments = Fragments::default();
        tile.transfer(context, &mut fragments)?;
        for copy in targets.chunks(tile.layout.registers()) {
            write_fragments(&mut context.warp.registers, copy, tile.register_bytes(), &fragments);
        }
        Ok(())
    })
}

pub fn store_fragment(d: &mut Decoder) -> Decoded {
    require(d.flag("d"))?;
    let (layout, space) = (accumulator_layout(d)?, space(d));
    let (pointer, from) = (pointer(d, space)?, d.operand()?);
    let sources = d.sources_of(from, layout.registers(), layout.element.register_type())?;
    let layout = if is_row_major(d)? { layout } else { layout.transposed() };
    let tile = Tile::new(d, layout, (space, pointer), Kind::Write)?;
    warp_access(d, move |context| {
        tile.transfer(context, &mut read_fragments(&context.warp.registers, &sources, tile.register_bytes()))
    })
}

/// The 8 by 8 matrices of an `ldmatrix` or `stmatrix`. Each of the first lanes gives the address of one row.
struct Rows {
    count: usize,
    is_transposed: bool,
    request: Request,
}

impl Rows {
    fn claim(d: &mut Decoder, kind: Kind) -> Decoded<Rows> {
        let count = d.choice(&[("x1", 1), ("x2", 2), ("x4", 4)]).ok_or(DecodeError::Unsupported)?;
        let request = Request::plain(space(d), ROW_BYTES, kind);
        require(d.flag("m8n8") && d.flag("b16") && matches!(request.space, Space::Shared | Space::Generic))?;
        Ok(Rows { count, is_transposed: d.flag("trans"), request })
    }

    /// Calls `visit` for each element with its lane and byte in the fragments, and then its lane and byte in the rows.
    fn each_element(&self, mut visit: impl FnMut([usize; 2], [usize; 2])) {
        for index in 0..2 * self.count {
            for lane in 0..LANES {
                let [row, column] = place(lane, index % 2, self.is_transposed);
                visit([lane, 2 * index], [index / 2 * 8 + row, 2 * column]);
            }
        }
    }

    fn transfer(&self, context: &mut Context, pointer: &Pointer, rows: &mut Fragments) -> Outcome {
        let (mask, bases) = (ALL >> (LANES - 8 * self.count), context.warp.registers.read(&pointer.base));
        let space = |lane: usize| self.request.space.resolve(bases[lane].wrapping_add(pointer.offset));
        if let Some(lane) = lanes(mask).find(|&lane| space(lane) != Space::Shared) {
            return fail(FaultKind::Address, lane, "gave ldmatrix or stmatrix an address outside shared memory");
        }
        transfer(context, (&self.request, pointer), mask, rows, 0)
    }
}

/// The row and column of one half of a lane's register, in an 8 by 8 matrix.
fn place(lane: usize, half: usize, is_transposed: bool) -> [usize; 2] {
    let (row, column) = (lane / 4, lane % 4 * 2 + half);
    if is_transposed { [column, row] } else { [row, column] }
}

fn copy_element(from: &Fragments, [lane, byte]: [usize; 2], to: &mut Fragments, [to_lane, to_byte]: [usize; 2]) {
    to[to_lane][to_byte..][..2].copy_from_slice(&from[lane][byte..][..2]);
}

pub fn load_rows(d: &mut Decoder) -> Decoded {
    let (matrices, to) = (Rows::claim(d, Kind::Read)?, d.operand()?);
    let (targets, pointer) = (d.targets_of(to, matrices.count)?, pointer(d, matrices.request.space)?);
    warp_access(d, move |context| {
        let [mut rows, mut fragments] = [Fragments::default(); 2];
        matrices.transfer(context, &pointer, &mut rows)?;
        matrices.each_element(|in_fragments, in_rows| copy_element(&rows, in_rows, &mut fragments, in_fragments));
        write_fragments(&mut context.warp.registers, &targets, 4, &fragments);
        Ok(())
    })
}

pub fn store_rows(d: &mut Decoder) -> Decoded {
    let matrices = Rows::claim(d, Kind::Write)?;
    let (pointer, from) = (pointer(d, matrices.request.space)?, d.operand()?);
    let sources = d.sources_of(from, matrices.count, Type::B32)?;
    warp_access(d, move |context| {
        let (fragments, mut rows) = (read_fragments(&context.warp.registers, &sources, 4), Fragments::default());
        matrices.each_element(|in_fragments, in_rows| copy_element(&fragments, in_fragments, &mut rows, in_rows));
        matrices.transfer(context, &pointer, &mut rows)
    })
}

pub fn transpose(d: &mut Decoder) -> Decoded {
    require(d.flag("m8n8") && d.flag("trans") && d.flag("b16"))?;
    let (target, source) = (d.target()?, d.source(Type::B32)?);
    warp_wide(d, Collective::Matrix, move |context| {
        let matrix = *context.warp.registers.read(&source);
        let element = |[row, column]: [usize; 2]| matrix[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
        let pair = |lane| element(place(lane, 0, true)) | element(place(lane, 1, true)) << 16;
        context.warp.registers.write(target, ALL, pair);
        Ok(())
    })
}

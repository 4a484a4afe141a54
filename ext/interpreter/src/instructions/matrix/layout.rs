//! Which lane and register holds each element of a matrix.
//!
//! In every layout, each bit of the lane's number and of the element's number within the lane moves the element by a
//! fixed number of rows or columns. A layout is the list of those moves.

use super::Shape;
use super::element::Element;
use crate::registers::{LANES, Register, Registers, Source};

/// A row and a column, or a move by so many.
pub type Position = [usize; 2];

fn down(rows: usize) -> Position {
    [rows, 0]
}

fn right(columns: usize) -> Position {
    [0, columns]
}

/// `from`, twice that and so on, while less than `to`.
fn doublings(from: usize, to: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(from), |step| Some(2 * step)).take_while(move |&step| step < to)
}

/// The position of each number, given the move for each of its bits.
fn positions(moves: impl IntoIterator<Item = Position>) -> Vec<Position> {
    moves.into_iter().fold(vec![[0, 0]], |mut all, [rows, columns]| {
        all.extend_from_within(..);
        let half = all.len() / 2;
        all[half..].iter_mut().for_each(|[row, column]| (*row, *column) = (*row + rows, *column + columns));
        all
    })
}

pub struct Layout {
    pub element: Element,
    pub rows: usize,
    pub columns: usize,
    /// Where each lane's first element is.
    pub lanes: Vec<Position>,
    /// Where each of a lane's elements is, from its first.
    pub elements: Vec<Position>,
}

impl Layout {
    fn new(element: Element, lanes: [Position; 5], elements: impl IntoIterator<Item = Position>) -> Layout {
        let (lanes, elements) = (positions(lanes), positions(elements));
        let [rows, columns] = [0, 1].map(|axis| lanes[LANES - 1][axis] + elements[elements.len() - 1][axis] + 1);
        Layout { element, rows, columns, lanes, elements }
    }

    /// Four lanes share a row, and each has `run` neighbouring elements of it before it moves on by `moves`.
    fn in_quads(element: Element, run: usize, moves: impl Iterator<Item = Position>) -> Layout {
        let lanes = [right(run), right(2 * run), down(1), down(2), down(4)];
        Layout::new(element, lanes, doublings(1, run).map(right).chain(moves))
    }

    /// The A of `mma`: 16 rows at a time, and within them the two halves by turns.
    pub fn a(element: Element, m: usize, k: usize) -> Layout {
        let run = element.per_register();
        let moves = doublings(8, m.min(16)).map(down).chain(doublings(4 * run, k).map(right));
        Layout::in_quads(element, run, moves.chain(doublings(16, m).map(down)))
    }

    /// The B of `mma`: 8 columns at a time.
    pub fn b(element: Element, k: usize, n: usize) -> Layout {
        let run = element.per_register();
        Layout::in_quads(element, run, doublings(4 * run, k).map(right).chain(doublings(8, n).map(down))).transposed()
    }

    pub fn accumulator(element: Element, m: usize, n: usize) -> Layout {
        Layout::in_quads(element, 2, doublings(8, m).map(down).chain(doublings(8, n).map(right)))
    }

    /// The A of `wmma`. A wide product is computed as its transpose, so there A and B change places.
    pub fn wmma_a(element: Element, Shape { m, n, k }: Shape) -> Layout {
        if n > m { Layout::b(element, k, m).transposed() } else { Layout::a(element, m, k) }
    }

    pub fn wmma_b(element: Element, Shape { m, n, k }: Shape) -> Layout {
        if n > m { Layout::a(element, n, k).transposed() } else { Layout::b(element, k, n) }
    }

    pub fn wmma_accumulator(element: Element, Shape { m, n, .. }: Shape) -> Layout {
        if n > m { Layout::accumulator(element, n, m).transposed() } else { Layout::accumulator(element, m, n) }
    }

    /// The four As of `mma.m8n8k4` on halves, one under another. Lanes `4i..4i + 4` and those 16 later hold the `i`th.
    pub fn quad_pair_a(is_row_major: bool) -> Layout {
        let (rows, columns) = ([down(1), down(2)], [right(1), right(2)]);
        let ([first, second], elements) = if is_row_major { (rows, columns) } else { (columns, rows) };
        Layout::new(Element::F16, [first, second, down(8), down(16), down(4)], elements)
    }

    /// Its four Bs, side by side.
    pub fn quad_pair_b(is_row_major: bool) -> Layout {
        Layout::quad_pair_a(!is_row_major).transposed()
    }

    /// Its four accumulators, one under another.
    pub fn quad_pair_accumulator(element: Element) -> Layout {
        let (of_lane, of_element) = if element == Element::F16 { (down(2), right(2)) } else { (right(2), down(2)) };
        Layout::new(element, [down(1), of_lane, down(8), down(16), down(4)], [right(1), of_element, right(4)])
    }

    pub fn transposed(mut self) -> Layout {
        self.lanes.iter_mut().chain(&mut self.elements).for_each(|position| position.reverse());
        Layout { rows: self.columns, columns: self.rows, ..self }
    }

    /// How many registers of each lane it fills.
    pub fn registers(&self) -> usize {
        self.elements.len() / self.element.per_register()
    }

    /// The values of a matrix, row by row.
    pub fn gather(&self, registers: &Registers, sources: &[Source]) -> Vec<f64> {
        let mut values = vec![0.0; self.rows * self.columns];
        for (source, elements) in sources.iter().zip(self.elements.chunks(self.element.per_register())) {
            for (lane, bits) in self.lanes.iter().zip(registers.read(source)) {
                for (index, element) in elements.iter().enumerate() {
                    values[self.index(lane, element)] = self.element.value(bits >> (index * self.element.bits()));
                }
            }
        }
        values
    }

    /// Deals out the bits of a matrix's elements, which come row by row.
    pub fn scatter(&self, registers: &mut Registers, targets: &[Register], matrix: &[u64]) {
        for (&target, elements) in targets.iter().zip(self.elements.chunks(self.element.per_register())) {
            for (lane, bits) in self.lanes.iter().zip(registers.row_mut(target)) {
                let parts = elements.iter().map(|element| matrix[self.index(lane, element)]);
                *bits = parts.enumerate().fold(0, |all, (index, part)| all | part << (index * self.element.bits()));
            }
        }
    }

    fn index(&self, lane: &Position, element: &Position) -> usize {
        (lane[0] + element[0]) * self.columns + lane[1] + element[1]
    }
}

/// Whether `wmma` has factors of this shape and type.
pub fn is_wmma_factor(element: Element, Shape { m, n, k }: Shape) -> bool {
    match element {
        Element::Minifloat(_) => false,
        Element::Tf32 => [m, n, k] == [16, 16, 8],
        Element::F64 => [m, n, k] == [8, 8, 4],
        _ if element.bits() < 8 => [m, n, k * element.bits()] == [8, 8, 128],
        _ => element.is_factor() && k == 16 && matches!([m, n], [16, 16] | [32, 8] | [8, 32]),
    }
}

/// The registers of a factor of `wmma`. Halves always have eight, so the fragment repeats; only its first copy is used.
pub fn wmma_factor_registers(layout: &Layout) -> usize {
    if layout.element == Element::F16 { 8 } else { layout.registers() }
}

//! Rectangles of elements within a buffer: rows with gaps between them, and batches of such matrices.

use std::ops::Range;

use super::Buffer;

/// All in elements. `pitch` is at least `width`.
#[derive(Clone, Copy, PartialEq)]
pub struct Strides {
    /// The elements in a row.
    pub width: usize,
    pub rows: usize,
    /// From one row to the next.
    pub pitch: usize,
    /// The number of matrices.
    pub batch: usize,
    /// From one matrix to the next. With 0 they are all the same one.
    pub stride: usize,
}

/// Elements that start at the beginning of `buffer`, and all lie within it.
#[derive(Clone, PartialEq)]
pub struct StridedView {
    pub buffer: Buffer,
    pub strides: Strides,
}

impl Strides {
    pub(crate) fn matrix(rows: usize, width: usize, pitch: usize) -> Self {
        Self { width, rows, pitch, batch: 1, stride: 0 }
    }

    pub(crate) fn is_empty(self) -> bool {
        [self.width, self.rows, self.batch].contains(&0)
    }

    /// The elements from the first to the last.
    pub(crate) fn span(self) -> u128 {
        let [width, rows, pitch, batch, stride] =
            [self.width, self.rows, self.pitch, self.batch, self.stride].map(|it| it as u128);
        if self.is_empty() { 0 } else { (batch - 1) * stride + (rows - 1) * pitch + width }
    }

    /// The matrices that differ.
    fn distinct(self) -> usize {
        if self.stride == 0 { self.batch.min(1) } else { self.batch }
    }

    /// Whether a matrix shares an element with a copy of itself that starts `shift` elements later.
    fn overlaps_shifted(self, shift: usize) -> bool {
        let (down, across) = (shift / self.pitch, shift % self.pitch);
        (down < self.rows && across < self.width) || (down + 1 < self.rows && self.pitch - across < self.width)
    }
}

impl StridedView {
    /// `None` if the buffer is too short.
    pub(crate) fn new(buffer: Buffer, strides: Strides) -> Option<Self> {
        (strides.span() <= buffer.length() as u128).then_some(Self { buffer, strides })
    }

    pub fn whole(buffer: Buffer) -> Self {
        Self { strides: Strides::matrix(1, buffer.length(), buffer.length()), buffer }
    }

    /// The elements from its first to its last.
    pub fn span(&self) -> Buffer {
        self.buffer.first(self.strides.span() as usize)
    }

    /// Whether its rows follow one another with no gap.
    pub fn is_contiguous(&self) -> bool {
        let Strides { width, rows, pitch, stride, .. } = self.strides;
        (rows <= 1 || pitch == width) && (self.strides.distinct() <= 1 || stride == rows * width)
    }

    /// The bytes that it covers, without the gaps.
    pub fn bytesize(&self) -> usize {
        let Strides { width, rows, .. } = self.strides;
        [width, rows, self.strides.distinct()].into_iter().fold(self.buffer.dtype().size(), usize::saturating_mul)
    }

    /// The bytes of each run of elements, counted from the start of the buffer.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (strides, size) = (self.strides, self.buffer.dtype().size());
        let Strides { width, rows, pitch, stride, .. } = strides;
        let (matrices, rows, width) = match self.is_contiguous() {
            _ if strides.is_empty() => (0, 0, 0),
            true => (1, 1, strides.span() as usize),
            false => (strides.distinct(), rows, width),
        };
        let starts = (0..matrices).flat_map(move |matrix| (0..rows).map(move |row| matrix * stride + row * pitch));
        starts.map(move |start| start * size..(start + width) * size)
    }

    /// Whether two matrices of its batch share an element.
    pub(crate) fn overlaps_itself(&self) -> bool {
        let strides = self.strides;
        let one = Strides { batch: 1, ..strides }.span() as usize;
        let mut shifts = (1..strides.batch).map(|later| later * strides.stride).take_while(|shift| *shift < one);
        shifts.any(|shift| strides.overlaps_shifted(shift))
    }

    /// Whether they share a byte. Rows that only interleave do not.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        if !self.buffer.overlaps(&other.buffer) || !self.span().overlaps(&other.span()) {
            return false;
        }
        let placed = |view: &Self| {
            let offset = view.buffer.offset;
            view.runs().map(move |run| offset + run.start..offset + run.end)
        };
        // Its runs are all of one length, so their ends are in order too.
        let mut ours: Vec<_> = placed(self).collect();
        ours.sort_unstable_by_key(|run| run.start);
        placed(other).any(|theirs| {
            ours.get(ours.partition_point(|run| run.end <= theirs.start)).is_some_and(|run| run.start < theirs.end)
        })
    }
}

//! The memory of a saved graph. Each allocation is saved whole and once, so views that aliased still do.

use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::entry;
use super::schema::{self, Place, View, memory_tensor};
use crate::archive::reader::Reader;
use crate::archive::upload::upload;
use crate::archive::writer::{Contents, Entry, download};
use crate::memory::exposed;
use crate::program::Variable;
use crate::{Buffer, DType, Device, Placement, Result, dtype_named};

/// Each Buffer over a variable is an allocation of its own, so those are told apart by their address.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Allocation(u64),
    Variable(u64),
}

pub(super) struct SavedMemory {
    pub whole: Buffer,
    /// See [`Variable::addresses`].
    addresses: Vec<Range<usize>>,
    /// What first named it, for a message.
    user: String,
}

#[derive(Default)]
pub(super) struct SavedMemories {
    pub all: Vec<SavedMemory>,
    positions: FxHashMap<Identity, usize>,
}

impl SavedMemories {
    pub fn view(&mut self, buffer: &Buffer, user: impl FnOnce() -> String) -> Result<View> {
        if buffer.is_borrowed() && buffer.variable_modules().is_none() {
            let user = user();
            bail!(InvalidOperation, "{user} has wrapped memory, which cannot be saved; copy it to a Buffer of its own");
        }
        Ok(View(self.position(buffer, user), buffer.offset, buffer.length(), buffer.dtype().to_string()))
    }

    pub fn variable(&mut self, Variable { symbol, memory, addresses }: Variable) -> (String, usize) {
        let position = self.position(&memory, String::new);
        let user = format!("the variable {}", ptx::demangle(&symbol));
        self.all[position] = SavedMemory { whole: memory, addresses, user };
        (symbol, position)
    }

    fn position(&mut self, buffer: &Buffer, user: impl FnOnce() -> String) -> usize {
        let identity = match buffer.is_borrowed() {
            true => Identity::Variable(buffer.allocation_address()),
            false => Identity::Allocation(buffer.allocation.id),
        };
        *self.positions.entry(identity).or_insert_with(|| {
            self.all.push(SavedMemory { whole: buffer.all_of_allocation(), addresses: Vec::new(), user: user() });
            self.all.len() - 1
        })
    }
}

impl SavedMemory {
    pub fn record(&self) -> schema::Memory {
        let place = match self.whole.placement() {
            Placement::Pinned => Place::Pinned,
            Placement::Device if self.whole.is_scratch() => Place::Scratch,
            Placement::Device => Place::Device,
        };
        let addresses = self.addresses.iter().map(|range| (range.start, range.end)).collect();
        schema::Memory { place, dtype: self.whole.dtype().to_string(), length: self.whole.length(), addresses }
    }

    /// `None` if there is nothing to keep. It reads the memory, so no work may be using that.
    pub fn tensor(&self, position: usize) -> Result<Option<Entry>> {
        let (whole, is_variable) = (&self.whole, self.whole.is_borrowed());
        if whole.is_scratch() || !is_variable && self.is_zeros()? {
            return Ok(None);
        }
        if is_variable || matches!(whole.dtype(), DType::U64 | DType::I64) {
            self.check_no_address()?;
        }
        let (name, shape) = (memory_tensor(position), vec![whole.length()]);
        Ok(Some(Entry { name, shape, contents: Contents::Buffer(whole.clone()) }))
    }

    fn is_zeros(&self) -> Result<bool> {
        let is_clear = |piece: &[u8]| piece.iter().fold(0, |bits, byte| bits | byte) == 0;
        let visit =
            |_, piece: &[u8]| Ok(if is_clear(piece) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) });
        Ok(download(&self.whole, visit)?.is_continue())
    }

    /// A table of pointers would point at nothing in the process that loads it.
    fn check_no_address(&self) -> Result<()> {
        let is_set_by_loader = |at: usize| {
            self.addresses.get(self.addresses.partition_point(|range| range.end <= at)).is_some_and(|it| it.start <= at)
        };
        let visit = |start: usize, piece: &[u8]| {
            let words = piece.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
            for (at, word) in (start..).step_by(8).zip(words).filter(|(_, word)| exposed::may_be_address(*word)) {
                let is_lost = |target: &Buffer| target.variable_modules().is_none() || !is_set_by_loader(at);
                if exposed::buffers_at(word).iter().any(is_lost) {
                    bail!(
                        InvalidOperation,
                        "{} has memory that holds the address {word:#x} at byte {at}, which cannot be saved; pass that \
                         Buffer to the kernel, or store an offset",
                        self.user
                    );
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        download(&self.whole, visit).map(drop)
    }
}

struct LoadedMemory {
    record: schema::Memory,
    dtype: DType,
    /// Where its contents are in the file.
    position: Option<u64>,
    /// It is made when something first needs it, since a program may supply it.
    whole: Option<Buffer>,
}

pub(super) struct LoadedMemories {
    device: Device,
    all: Vec<LoadedMemory>,
}

impl LoadedMemory {
    fn bytesize(&self) -> usize {
        self.record.length.saturating_mul(self.dtype.size())
    }
}

impl LoadedMemories {
    pub fn new(device: Device) -> Self {
        Self { device, all: Vec::new() }
    }

    pub fn add(&mut self, reader: &Reader, record: schema::Memory) -> Result<()> {
        let (name, dtype) = (memory_tensor(self.all.len()), dtype_named(&record.dtype)?);
        let contents = reader.find(&name);
        let memory = LoadedMemory { record, dtype, position: contents.map(|(position, _)| position), whole: None };
        let bounds = memory.record.addresses.iter().flat_map(|(start, end)| [*start, *end]);
        let suits = |(_, bytes)| bytes == memory.bytesize() && memory.record.place != Place::Scratch;
        if !contents.is_none_or(suits) || !bounds.chain([memory.bytesize()]).is_sorted() {
            bail!(Argument, "{name} does not suit its record");
        }
        self.all.push(memory);
        Ok(())
    }

    /// The variable that it is, if an earlier program holds it.
    pub fn home(&self, position: usize) -> Result<Option<Buffer>> {
        Ok(entry(&self.all, position, "memory")?.whole.clone())
    }

    /// `position` must have passed [`Self::home`].
    pub fn supply(&mut self, position: usize, symbol: &str, variable: Buffer) -> Result<()> {
        let memory = &mut self.all[position];
        if memory.bytesize() != variable.bytesize() || memory.record.place != Place::Device {
            let (name, own, saved) = (ptx::demangle(symbol), variable.bytesize(), memory.bytesize());
            bail!(Argument, "the variable {name} has {own} bytes in the code for this card, but {saved} were saved");
        }
        memory.whole.get_or_insert(variable);
        Ok(())
    }

    pub fn view(&mut self, View(position, offset, length, dtype): View) -> Result<Buffer> {
        entry(&self.all, position, "memory")?;
        let LoadedMemory { record, dtype: own, position: contents, whole } = &mut self.all[position];
        let allocate = |placement| Buffer::allocate(self.device, record.length, *own, placement, contents.is_none());
        let whole = match (whole.as_ref(), record.place) {
            (Some(whole), _) => whole,
            (None, Place::Device) => whole.insert(allocate(Placement::Device)?),
            (None, Place::Pinned) => whole.insert(allocate(Placement::Pinned)?),
            (None, Place::Scratch) => whole.insert(Buffer::scratch(self.device, record.length, *own)?),
        };
        whole.view(offset, length, dtype_named(&dtype)?)
    }

    /// Gives all that was made its contents. Returns how many bytes were allocated.
    pub fn fill(&self, reader: &Reader) -> Result<usize> {
        let (mut runs, mut allocated) = (Vec::new(), 0);
        for LoadedMemory { record, position, whole, .. } in &self.all {
            let Some(whole) = whole.as_ref().filter(|whole| !whole.is_scratch()) else { continue };
            allocated += whole.bytesize();
            let (Some(position), mut start) = (position, 0) else { continue };
            for (end, next) in record.addresses.iter().copied().chain([(whole.bytesize(), 0)]) {
                runs.push((whole.view(start, end - start, DType::U8)?, position + start as u64));
                start = next;
            }
        }
        upload(reader, self.device, &Vec::from_iter(runs.iter().map(|(run, position)| (run, *position))))?;
        Ok(allocated)
    }
}

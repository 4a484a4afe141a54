//! A cubin: an ELF file of machine code, whose `.nv.*` sections NVIDIA does not document.

use std::collections::{BTreeMap, HashMap};

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use ptx::{Clustering, Signature};
use rustc_hash::FxHashMap;

use super::{MAX_PARAMETER_BYTES, Reading, field};
use crate::architecture::{Capability, Suffix, Target};
use crate::occupancy::KernelResources;

const EM_CUDA: usize = 190;
const HEADER_BYTES: usize = 64;
const SYMBOL_BYTES: u64 = 24;
/// In `st_other`, it marks a kernel.
const ENTRY: u8 = 0x10;

/// Attributes in a kernel's `.nv.info` section.
const MAX_THREADS: u8 = 0x05;
const REQUIRED_BLOCK: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;
const REQUIRED_CLUSTER: u8 = 0x3d;
const EXPLICIT_CLUSTER: u8 = 0x3e;
const MAX_CLUSTER_BLOCKS: u8 = 0x3f;
const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
const BARRIERS: u8 = 0x4c;
/// Attributes in `.nv.info`, each with the index of a function's symbol and a number.
const FRAME_BYTES: u8 = 0x11;
const REGISTERS: u8 = 0x2f;
/// An attribute in `.nv.compat`.
const IS_EXACT: u8 = 0x09;

pub struct Cubin {
    /// `None` for a version of the format that is not known here.
    pub target: Option<Target>,
    pub signatures: Vec<Signature>,
    /// The symbols of its `__device__` and `__constant__` variables.
    pub variables: Vec<String>,
}

struct File<'a> {
    bytes: &'a [u8],
    table: SectionTable<'a, FileHeader64<LE>>,
    /// The size and contents of each section. One that only reserves memory has no contents.
    sections: HashMap<&'a [u8], (u64, &'a [u8])>,
}

pub fn read(bytes: &[u8]) -> Reading<Cubin> {
    if bytes.len() < HEADER_BYTES {
        return Err("its header is cut short".to_owned());
    }
    if field::<2>(bytes, 18) != Some(EM_CUDA) {
        return Err("it is an ELF file, but not for an NVIDIA GPU".to_owned());
    }
    let damaged = |problem| format!("it is truncated or damaged ({problem})");
    File::open(bytes).and_then(|file| file.contents()).map_err(|problem: Problem| damaged(problem))
}

/// What each kernel needs, by symbol; `None` if there is no cubin, or it cannot be read.
pub fn resources(bytes: &[u8]) -> Option<FxHashMap<String, KernelResources>> {
    File::open(bytes).ok()?.resources()
}

/// The machine code of a kernel.
pub fn code<'a>(bytes: &'a [u8], symbol: &str) -> Option<&'a [u8]> {
    File::open(bytes).ok()?.sections.get(format!(".text.{symbol}").as_bytes()).map(|(_, contents)| *contents)
}

/// Whether the loader writes an address into any of its `__device__` or `__constant__` variables.
pub fn stores_addresses(bytes: &[u8]) -> bool {
    let has_variables = |name: &[u8]| name.ends_with(b".nv.global.init") || name.ends_with(b".nv.constant3");
    let relocates =
        |(name, (size, _)): (&&[u8], &(u64, _))| name.starts_with(b".rel") && has_variables(name) && *size > 0;
    File::open(bytes).is_ok_and(|file| file.sections.iter().any(relocates))
}

/// Whether it was built with `-rdc`, as input for the linker.
pub fn is_relocatable(bytes: &[u8]) -> bool {
    const ET_REL: usize = 1;
    field::<2>(bytes, 16) == Some(ET_REL)
}

type Problem = Box<dyn std::error::Error>;

impl<'a> File<'a> {
    /// Checks that every segment and section lies within the file, and that each refers only to what exists.
    fn open(bytes: &'a [u8]) -> Result<Self, Problem> {
        let header = FileHeader64::<LE>::parse(bytes)?;
        header.endian()?;
        for segment in header.program_headers(LE, bytes)? {
            segment.data(LE, bytes).map_err(|()| "a segment lies outside the file")?;
        }
        let (table, mut sections) = (header.sections(LE, bytes)?, HashMap::new());
        for section in table.iter() {
            let contents =
                if reserves_memory(table.section_name(LE, section)?) { &[] } else { section.data(LE, bytes)? };
            sections.insert(table.section_name(LE, section)?, (section.sh_size(LE), contents));
        }
        let file = Self { bytes, table, sections };
        file.check_links()?;
        file.check_symbols()?;
        file.check_relocations().map(|()| file)
    }

    /// The driver follows these fields even in a section whose type gives them no meaning.
    fn check_links(&self) -> Result<(), Problem> {
        let tables = self.table.iter().filter(|section| section.sh_entsize(LE) == SYMBOL_BYTES);
        let symbols = tables.map(|section| section.sh_size(LE) / SYMBOL_BYTES).max().unwrap_or(0);
        for section in self.table.iter() {
            let (name, info) = (self.table.section_name(LE, section)?, u64::from(section.sh_info(LE)));
            // For code it is a symbol, with the count of registers in its top byte.
            let is_linked = if name.windows(6).any(|part| part == b".text.") && section.sh_entsize(LE) == 0 {
                info & 0xff_ffff < symbols.max(self.table.len() as u64)
            } else {
                info < self.table.len() as u64 || (name.ends_with(b".symtab") && info <= symbols)
            };
            if !is_linked || section.sh_link(LE) as usize >= self.table.len() {
                return Err("a section is linked to one that does not exist".into());
            }
            if section.sh_offset(LE) > self.bytes.len() as u64 {
                return Err("a section begins outside the file".into());
            }
        }
        Ok(())
    }

    fn check_symbols(&self) -> Result<(), Problem> {
        let symbols = self.table.symbols(LE, self.bytes, object::elf::SHT_SYMTAB)?;
        for (index, symbol) in symbols.enumerate() {
            let Some(home) = symbols.symbol_section(LE, symbol, index)? else { continue };
            let home = self.table.section(home)?;
            // Shared memory is laid out later, and until then its symbols hold other numbers.
            let is_placed = !self.table.section_name(LE, home)?.starts_with(b".nv.shared");
            if is_placed && symbol.st_value(LE).saturating_add(symbol.st_size(LE)) > home.sh_size(LE) {
                return Err("a symbol lies outside its section".into());
            }
        }
        Ok(())
    }

    fn check_relocations(&self) -> Result<(), Problem> {
        let symbols = self.table.symbols(LE, self.bytes, object::elf::SHT_SYMTAB)?.len();
        for section in self.table.iter() {
            let stride = match section.sh_type(LE) {
                object::elf::SHT_REL => 16,
                object::elf::SHT_RELA => 24,
                _ => continue,
            };
            let size = self.table.section(section.info_link(LE))?.sh_size(LE) as usize;
            let is_sound = |entry| {
                let place = field::<8>(entry, 0).zip(field::<4>(entry, 12));
                place.is_some_and(|(offset, symbol)| offset < size && symbol < symbols)
            };
            if !section.data(LE, self.bytes)?.chunks(stride).all(is_sound) {
                return Err("a relocation refers to what does not exist".into());
            }
        }
        Ok(())
    }

    fn contents(&self) -> Result<Cubin, Problem> {
        let symbols = self.table.symbols(LE, self.bytes, object::elf::SHT_SYMTAB)?;
        if symbols.is_empty() {
            return Err("it has no symbol table".into());
        }
        let mut cubin = Cubin { target: self.target(), signatures: Vec::new(), variables: Vec::new() };
        for (index, symbol) in symbols.enumerate() {
            let name = std::str::from_utf8(symbols.symbol_name(LE, symbol)?)?;
            let Some(section) = symbols.symbol_section(LE, symbol, index)? else { continue };
            let home = self.table.section_name(LE, self.table.section(section)?)?;
            let is_data = matches!(home, b".nv.global" | b".nv.global.init" | b".nv.constant3");
            if symbol.st_type() == object::elf::STT_FUNC && symbol.st_other().0 & ENTRY != 0 {
                let signature = self.signature(name);
                cubin.signatures.push(signature.ok_or_else(|| format!("the parameters of {name} cannot be read"))?);
            } else if is_data && symbol.st_type() != object::elf::STT_SECTION {
                cubin.variables.push(name.to_owned());
            }
        }
        Ok(cubin)
    }

    fn resources(&self) -> Option<FxHashMap<String, KernelResources>> {
        let listed = attributes(self.section(".nv.info").unwrap_or_default().1)?.into_iter();
        let numbers: HashMap<_, _> = listed
            .filter_map(|(id, value)| Some(((id, field::<4>(value, 0)?), field::<4>(value, 4)? as u32)))
            .collect();
        let symbols = self.table.symbols(LE, self.bytes, object::elf::SHT_SYMTAB).ok()?;
        let kernels = symbols.enumerate().filter(|(_, symbol)| symbol.st_other().0 & ENTRY != 0);
        let described = kernels.filter_map(|(index, symbol)| {
            let name = std::str::from_utf8(symbols.symbol_name(LE, symbol).ok()?).ok()?;
            let code = self.table.section(symbols.symbol_section(LE, symbol, index).ok()??).ok()?;
            let own = attributes(self.section(&format!(".nv.info.{name}"))?.1)?;
            // Older assemblers put the count of barriers in the flags of the code.
            let barriers = own.iter().find(|(id, _)| *id == BARRIERS).map(|(_, value)| value[0].into());
            let resources = KernelResources {
                registers: *numbers.get(&(REGISTERS, index.0))?,
                local_bytes: numbers.get(&(FRAME_BYTES, index.0)).copied().unwrap_or(0),
                static_shared_bytes: self.shared_bytes(name),
                barriers: barriers.unwrap_or((code.sh_flags(LE).0 >> 20) as u32 & 0x1f),
            };
            Some((name.to_owned(), resources))
        });
        Some(described.collect())
    }

    fn section(&self, name: &str) -> Option<(u64, &'a [u8])> {
        self.sections.get(name.as_bytes()).copied()
    }

    /// CUDA 12 marks an `a` target in the flags, and CUDA 13 in `.nv.compat`. An `f` shows only in the note that
    /// records the assembler's options.
    fn target(&self) -> Option<Target> {
        let flags = field::<4>(self.bytes, 48)?;
        let (number, exact_flag) = match self.bytes[8] {
            7 => (flags & 0xff, 0x800),
            8 => (flags >> 8 & 0xff, 0x8),
            _ => return None,
        };
        let plain = Capability::numbered(Some(number as u32).filter(|number| *number >= 10)?).target();
        let compatibility = self.section(".nv.compat").and_then(|(_, bytes)| attributes(bytes)).unwrap_or_default();
        let note = String::from_utf8_lossy(self.section(".note.nv.tkinfo").unwrap_or_default().1);
        let is_exact =
            flags & exact_flag != 0 || compatibility.iter().any(|(id, value)| *id == IS_EXACT && value[0] != 0);
        let suffix = if is_exact || note.contains(&format!("-arch {plain}a")) {
            Suffix::Exact
        } else if note.contains(&format!("-arch {plain}f")) {
            Suffix::Family
        } else {
            Suffix::None
        };
        Some(Target { suffix, ..plain })
    }

    fn signature(&self, symbol: &str) -> Option<Signature> {
        let (mut places, mut max_threads, mut required_block) = (BTreeMap::new(), None, None);
        let mut clustering = Clustering::default();
        for (id, value) in attributes(self.section(&format!(".nv.info.{symbol}"))?.1)? {
            let block =
                || Some([field::<4>(value, 0)?, field::<4>(value, 4)?, field::<4>(value, 8)?].map(|n| n as u32));
            match id {
                PARAMETER | LARGE_PARAMETER => {
                    let size = if id == PARAMETER { field::<4>(value, 8)? >> 18 } else { field::<2>(value, 8)? };
                    let offset = field::<2>(value, 6)?;
                    places.insert(field::<2>(value, 4)?, offset..offset + size);
                }
                MAX_THREADS => max_threads = Some(block()?.into_iter().fold(1, u32::saturating_mul)),
                REQUIRED_BLOCK => required_block = Some(block()?),
                REQUIRED_CLUSTER => clustering.required = block(),
                EXPLICIT_CLUSTER => clustering.is_explicit = true,
                MAX_CLUSTER_BLOCKS => clustering.max_blocks = field::<4>(value, 0).map(|blocks| blocks as u32),
                BLOCKS_ARE_CLUSTERS => clustering.grid_counts_clusters = true,
                _ => {}
            }
        }
        let is_complete = places.keys().copied().eq(0..places.len());
        let layout: Vec<_> = places.into_values().collect();
        let is_ordered = layout.windows(2).all(|pair| pair[0].end <= pair[1].start);
        let fits = layout.iter().all(|place| place.end <= MAX_PARAMETER_BYTES);
        (is_complete && is_ordered && fits).then(|| Signature {
            static_shared_bytes: self.shared_bytes(symbol),
            max_threads,
            required_block,
            clustering,
            ..Signature::from_layout(symbol, &layout)
        })
    }

    /// From 9.0 the section begins with the kilobyte that the driver keeps for itself.
    fn shared_bytes(&self, symbol: &str) -> u32 {
        let reserved = if self.section(".nv.shared.reserved.0").is_some() { 1024 } else { 0 };
        let (size, _) = self.section(&format!(".nv.shared.{symbol}")).unwrap_or_default();
        size.saturating_sub(reserved).try_into().unwrap_or(u32::MAX)
    }
}

/// These have a size but no bytes in the file, though their ELF type does not always say so.
fn reserves_memory(section: &[u8]) -> bool {
    let name = section.strip_prefix(b".nv.merc").unwrap_or(section);
    name == b".nv.global" || name.starts_with(b".nv.shared") || name.starts_with(b".nv.local")
}

/// Each is a form, an id and two bytes, which are the value or, in form 4, the length of the value that follows.
fn attributes(mut bytes: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut found = Vec::new();
    while !bytes.is_empty() {
        let (head, rest) = bytes.split_at_checked(4)?;
        let (value, rest) =
            if head[0] == 4 { rest.split_at_checked(field::<2>(head, 2)?)? } else { (&head[2..], rest) };
        found.extend((!value.is_empty()).then_some((head[1], value)));
        bytes = rest;
    }
    Some(found)
}

//! Tells the reads that the source code makes from those that the compiler adds.
//!
//! A compiler widens three loads into a vector of four, and hoists a load of a variable
//! out of the `if` that guards it. Neither is a race or a dependency. So an element that nothing
//! uses does not count as read, and a load from a fixed address races only in the lanes
//! that go on to use its value.

use ptx::{Instruction, Opcode, Operand, RegisterId, SecondaryMap, Symbol, Type};

use super::storage::{Place, Storage};
use super::{Counts, Marked};
use crate::address::{GLOBAL_START, SHARED_WINDOW, window};
use crate::code::{Operation, Step};
use crate::machine::SpeculativeRead;
use crate::registers::{Predicate, Register};

/// One bit for each speculative read of a function. Any beyond these count at once.
type Reads = u64;

/// Reads, and the predicate that lanes must pass to use them, with whether it is negated.
type Use = (Reads, Option<(RegisterId, bool)>);

#[derive(Default)]
pub struct Speculation {
    /// The elements of a load that do not count as read when it runs, one bit each.
    pub ignored: u32,
    /// Those that count as read, but not yet for races: they are in global memory.
    pub deferred: u32,
    /// Those of either kind that may count later.
    pub reads: Vec<SpeculativeRead>,
    /// Whether it is an `atom` whose result nothing uses.
    pub is_unused: bool,
    /// Whether it is a load whose value a compare-and-swap may verify.
    pub is_seed: bool,
    /// Reads that count before this instruction runs.
    confirmed: Vec<Use>,
}

pub fn mark(code: &mut [Marked], storage: &Storage, writes: &Counts) {
    let mut mentions = Counts::with_capacity(storage.function.registers.len());
    let symbols = code.iter().flat_map(|marked| marked.instruction.symbols());
    symbols.filter_map(Symbol::register).for_each(|register| mentions[register] += 1);
    let (derived, addresses, recent) = Default::default();
    let mut tracker =
        Tracker { storage, writes, derived, addresses, count: 0, unseen: mentions.clone(), mentions, recent };
    for Marked { instruction, speculation, .. } in code {
        speculation.confirmed = tracker.follow(instruction);
        tracker.load(instruction, speculation);
        speculation.is_unused = instruction.opcode == Opcode::Atom
            && instruction.written_registers().all(|register| tracker.mentions[register] == 1);
        speculation.confirmed.extend(tracker.cross_barrier(instruction));
    }
}

/// What is known of each register.
struct Tracker<'a> {
    storage: &'a Storage<'a>,
    writes: &'a Counts,
    mentions: Counts,
    /// The speculative reads that its value comes from.
    derived: SecondaryMap<RegisterId, Reads>,
    /// The fixed generic address that it holds.
    addresses: SecondaryMap<RegisterId, Option<u64>>,
    count: usize,
    /// How many of its mentions lie ahead.
    unseen: Counts,
    /// Registers that have taken a speculative value since the last branch or barrier.
    recent: Vec<RegisterId>,
}

impl Tracker<'_> {
    fn reads_in(&self, operands: &[Operand]) -> Reads {
        let registers = operands.iter().flat_map(Operand::names).filter_map(Symbol::register);
        registers.fold(0, |reads, register| reads | self.derived[register])
    }

    /// Passes speculative values on through `instruction`, or returns them if it puts them to use.
    fn follow(&mut self, instruction: &Instruction) -> Vec<Use> {
        let guard = instruction.guard.as_ref().and_then(|guard| Some((guard.predicate.register()?, guard.negated)));
        let mut uses = Vec::new();
        let mut add = |reads: Reads, condition| uses.extend((reads != 0).then_some((reads, condition)));
        add(guard.map_or(0, |(predicate, _)| self.derived[predicate]), None);
        match (&instruction.opcode, &instruction.operands[..]) {
            (Opcode::Selp, operands @ [_, _, _, Operand::Name(Symbol::Register(choice))]) if guard.is_none() => {
                let conditions = [Some((*choice, false)), Some((*choice, true)), None];
                for (operand, condition) in operands[1..].chunks(1).zip(conditions) {
                    add(self.reads_in(operand), condition);
                }
            }
            // This is how `a && b` looks once `b` has been hoisted.
            (Opcode::And | Opcode::Or, _) if instruction.types().eq([Type::Pred]) => {}
            (opcode, [Operand::Name(target), sources @ ..]) if opcode.is_speculated() => {
                match target.register().filter(|&register| self.writes[register] == 1) {
                    Some(register) => {
                        self.derived[register] = self.reads_in(sources);
                        let copied = sources.first().filter(|_| *opcode == Opcode::Mov);
                        self.addresses[register] = copied.and_then(|source| self.address(source));
                    }
                    // A copy to a register that another branch also sets may be overwritten unused.
                    None if *opcode == Opcode::Mov => {}
                    None => add(self.reads_in(sources), guard),
                }
            }
            (_, operands) => add(self.reads_in(operands), guard),
        }
        uses
    }

    /// No load is hoisted over a barrier, so one whose value outlives a barrier was meant.
    fn cross_barrier(&mut self, instruction: &Instruction) -> Option<Use> {
        for register in instruction.symbols().filter_map(Symbol::register) {
            let is_new = self.unseen[register] == self.mentions[register];
            self.unseen[register] -= 1;
            if is_new && self.derived[register] != 0 {
                self.recent.push(register);
            }
        }
        match instruction.opcode {
            Opcode::Bar | Opcode::Barrier if instruction.guard.is_none() => {
                let live = self.recent.drain(..).filter(|&register| self.unseen[register] != 0);
                let reads = live.fold(0, |reads, register| reads | self.derived[register]);
                return (reads != 0).then_some((reads, None));
            }
            Opcode::Bra | Opcode::Brx | Opcode::Ret | Opcode::Exit => self.recent.clear(),
            _ => {}
        }
        None
    }

    fn address(&self, operand: &Operand) -> Option<u64> {
        let (symbol, offset) = operand.base_and_offset()?;
        let base = match (symbol.register(), self.storage.place(symbol)?) {
            (Some(register), _) => self.addresses[register]?,
            (_, Place::Static { address, .. }) if window(address) == SHARED_WINDOW || address >= GLOBAL_START => {
                address
            }
            _ => return None,
        };
        Some(base.wrapping_add_signed(offset))
    }

    fn load(&mut self, instruction: &Instruction, speculation: &mut Speculation) -> Option<()> {
        let has = |names: &[&str]| instruction.modifiers.iter().any(|word| names.contains(&word.as_str()));
        let (Opcode::Ld, [to, Operand::Address(from), ..]) = (&instruction.opcode, &instruction.operands[..]) else {
            return None;
        };
        let size = instruction.types().next().map(Type::size).filter(|&size| size <= 8)?;
        let targets = match to {
            _ if has(&["volatile", "relaxed", "acquire"]) => return None,
            Operand::Vector(targets) if targets.len() <= 8 => &targets[..],
            _ if has(&["v2", "v4", "v8"]) => return None,
            _ => std::slice::from_ref(to),
        };
        let spaces = |address| if address >= GLOBAL_START { &["global"][..] } else { &["shared", "shared::cta"] };
        let address = self.address(from.first()?).filter(|&address| has(spaces(address)));
        for (index, target) in targets.iter().enumerate() {
            let register = match target {
                Operand::Name(symbol) => symbol.register(),
                Operand::Sink => None,
                _ => continue,
            };
            let used = register.filter(|&register| self.mentions[register] > 1);
            match (used, address) {
                (None, _) if targets.len() > 1 => {}
                (Some(register), Some(_)) if self.writes[register] > 1 => {}
                (Some(register), Some(address)) if self.count < Reads::BITS as usize => {
                    let address = address.wrapping_add((index * size) as u64);
                    let is_seed = speculation.is_seed;
                    speculation.reads.push(SpeculativeRead { number: self.count, address, size, is_seed });
                    self.derived[register] = 1 << self.count;
                    self.count += 1;
                }
                _ => continue,
            }
            let is_global = used.is_some() && address.is_some_and(|address| address >= GLOBAL_START);
            *if is_global { &mut speculation.deferred } else { &mut speculation.ignored } |= 1 << index;
        }
        Some(())
    }
}

impl Speculation {
    /// The steps that come before the instruction's own.
    pub(super) fn confirmations(&self, storage: &Storage) -> impl Iterator<Item = Step> {
        self.confirmed.iter().map(|&(reads, condition)| {
            let guard = condition.map_or(Predicate::TRUE, |(predicate, negated)| {
                Predicate::of(Register(storage.rows[predicate])).negated_if(negated)
            });
            let operation = Operation::Effect(Box::new(move |context, mask| context.confirm_reads(reads, mask)));
            Step { guard, operation }
        })
    }
}

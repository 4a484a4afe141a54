//! From a recipe to a module.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::forwarding::{Event, Forwarder, register_type};
use super::part::{AXES, special};
use super::placement::Mapping;
use super::recipe::{Index, MemberRecipe, Number, Parameter, Preload, Slot, StageRecipe, Terms, Test};
use super::{Contraction, KERNEL, Part, Recipe, Scope, contraction, dead_code};
use crate::syntax::{Directive, Linkage, Literal};
use crate::{
    BlockId, Function, Importer, Instruction, LocalId, Module, Opcode, Operand, Space, StaticId, Symbol, Type, Variable,
};

/// The first that allows more than 4 KB of parameters.
const MIN_VERSION: (u32, u32) = (8, 1);

pub(super) struct Emitter<'a> {
    module: Module,
    pub code: Builder,
    forwarder: Forwarder<'a>,
    recipe: &'a Recipe,
    /// Each part's kernel, with the symbols of `module`.
    kernels: FxHashMap<(*const Part, Contraction), Function>,
    /// The bytes that one team has of each static shared variable.
    strides: FxHashMap<StaticId, u64>,
    /// A member is done with its local memory when it ends, so those of one size and alignment are shared in turn.
    frames: FxHashMap<(u64, u64, usize), LocalId>,
}

/// Registers with what a member reads as `%tid`, `%ntid` and `%ctaid`.
#[derive(Clone)]
pub(super) struct Indices {
    pub thread: [Operand; 3],
    pub block_size: [Operand; 3],
    pub block: [Operand; 3],
}

/// The threads that play one block.
pub(super) struct Team {
    pub index: Operand,
    /// How many there are in a real block.
    pub count: u32,
    /// Its named barrier and its size, unless it is the whole block.
    pub barrier: Option<(Operand, u32)>,
    pub dynamic_stride: u32,
}

impl Team {
    pub fn synchronize(&self, code: &mut Builder) {
        let mut barrier = super::builder::instruction(Opcode::Bar, "sync", [Operand::Integer(0)]);
        self.narrow_barrier(&mut barrier);
        code.push(barrier);
    }

    /// Makes a block's barrier the team's.
    fn narrow_barrier(&self, barrier: &mut Instruction) {
        if let Some((id, threads)) = &self.barrier {
            let place = usize::from(barrier.has("red"));
            barrier.operands.splice(place..=place, [id.clone(), Operand::Integer((*threads).into())]);
        }
    }
}

impl Recipe {
    /// A module whose one kernel is [`KERNEL`].
    pub fn emit(&self) -> Module {
        let mut emitter = Emitter::new(self);
        match self.strategy.serial {
            Some(serial) => emitter.serial(serial, &self.stages, self.flag, self.counter),
            None => {
                let [thread, block_size, block] = ["%tid", "%ntid", "%ctaid"]
                    .map(|name| AXES.map(|axis| emitter.code.word(Opcode::Mov, [special(name, axis)])));
                let (indices, index) = (Indices { thread, block_size, block }, Operand::Integer(0));
                let whole_block = Team { index, count: 1, barrier: None, dynamic_stride: 0 };
                self.stages.iter().for_each(|stage| emitter.stage(stage, &indices, &whole_block));
            }
        }
        emitter.finish()
    }

    fn header(&self) -> Function {
        let directive =
            |name: &str, number: u32| Directive { name: name.into(), arguments: vec![Literal::Integer(number.into())] };
        let resident = self.strategy.serial.map(|serial| directive("minnctapersm", serial.blocks_per_multiprocessor));
        let directives = [directive("maxntid", self.max_threads)].into_iter().chain(resident).collect();
        let mut kernel = Function {
            name: KERNEL.into(),
            linkage: Some(Linkage::Visible),
            is_kernel: true,
            directives,
            ..Function::default()
        };
        for (index, parameter) in self.parameters.iter().enumerate() {
            let word = Variable::new(Space::Parameter, Type::U64, format!("argument{index}").into());
            let variable = match *parameter {
                Parameter::Word => word,
                Parameter::Bytes { size, align } => as_bytes(word, size, align),
            };
            kernel.parameters.push(Symbol::Local(kernel.locals.push(variable)));
        }
        kernel
    }
}

fn as_bytes(variable: Variable, size: u64, align: u64) -> Variable {
    Variable {
        ty: Type::B8,
        vector: 1,
        stated_align: Some(align as u32),
        dimensions: vec![Some(size)],
        size,
        ..variable
    }
}

impl<'a> Emitter<'a> {
    fn new(recipe: &'a Recipe) -> Self {
        let (mut code, mut module) = (Builder::new(recipe.header()), Module::default());
        let is_cluster = recipe.strategy.serial.is_some_and(|serial| serial.scope == Scope::Cluster);
        let own = if recipe.strategy.waits || is_cluster { "sm_90" } else { "sm_70" };
        let parts = recipe.stages.iter().flat_map(|stage| &stage.members).map(|member| &member.part.0.module);
        let latest =
            parts.clone().map(Module::architecture).chain([own]).max_by_key(|name| crate::architecture_number(name));
        module.target.extend(latest.map(Into::into));
        (module.version, module.address_size) = (parts.map(|part| part.version).fold(MIN_VERSION, Ord::max), 64);
        if recipe.strategy.waits {
            code.emit(Opcode::Griddepcontrol, "wait", []);
        }
        let zero = Operand::Address(vec![Operand::Name(code.function.parameters[recipe.zero as usize].clone())]);
        let zeros = [Type::B16, Type::B32, Type::B64]
            .map(|ty| code.value(Opcode::Ld, &format!("param.{}", ty.name()), ty, [zero.clone()]));
        let registers = recipe.cells.iter().map(|bytes| code.function.add_register(register_type(*bytes))).collect();
        let (events, kernels, strides, frames) = Default::default();
        Self { module, code, forwarder: Forwarder { events, registers, zeros }, recipe, kernels, strides, frames }
    }

    fn finish(mut self) -> Module {
        self.code.emit(Opcode::Ret, "", []);
        let mut kernel = self.code.function;
        self.forwarder.run(&mut kernel);
        dead_code::eliminate(&mut kernel);
        self.module.add_function(kernel);
        self.module
    }

    pub fn load(&mut self, slot: Slot, offset: usize, ty: Type) -> Operand {
        let address = Operand::Offset(self.code.function.parameters[slot as usize].clone(), offset as i64);
        self.code.value(Opcode::Ld, &format!("param.{}", ty.name()), ty, [Operand::Address(vec![address])])
    }

    pub fn number(&mut self, number: Number, ty: Type) -> Operand {
        match number {
            Number::Fixed(value) => Operand::Integer(value),
            Number::Given(slot) => self.load(slot, 0, ty),
        }
    }

    fn note(&mut self, event: Event<'a>) {
        self.forwarder.events.push((self.code.place(), event));
    }

    pub fn stage(&mut self, stage: &'a StageRecipe, indices: &Indices, team: &Team) {
        // Where the threads go that fail each open test.
        let mut ends = Vec::new();
        self.note(Event::Boundary);
        for member in &stage.members {
            ends.drain(member.depth..).rev().for_each(|end| self.code.enter(end));
            if member.follows_barrier {
                team.synchronize(&mut self.code);
            }
            if !member.tests.is_empty() {
                let end = self.code.new_block();
                for Test { terms, limit, is_narrow } in &member.tests {
                    let ty = if *is_narrow { Type::S32 } else { Type::S64 };
                    let sides = [self.sum(terms, indices, ty), self.load(*limit, 0, ty)];
                    self.code.branch_if(&format!("gt.{}", ty.name()), sides, end);
                }
                ends.push(end);
            }
            member.preloads.iter().for_each(|preload| self.preload(preload, indices));
            let own = self.map(member.mapping, indices);
            self.member(member, &own, team);
        }
        ends.into_iter().rev().for_each(|end| self.code.enter(end));
        self.note(Event::Boundary);
    }

    /// `ty` is `s32` or `s64`.
    fn sum(&mut self, terms: &Terms, indices: &Indices, ty: Type) -> Operand {
        let (code, is_wide) = (&mut self.code, ty == Type::S64);
        let (start, product) =
            (code.value(Opcode::Mov, ty.name(), ty, [Operand::Integer(0)]), format!("lo.{}", ty.name()));
        terms.iter().fold(start, |sum, &(index, factor)| {
            let mut value = match index {
                Index::Thread(axis) | Index::Global(axis) => indices.thread[axis as usize].clone(),
                Index::Block(axis) => indices.block[axis as usize].clone(),
            };
            if is_wide {
                value = code.value(Opcode::Cvt, "u64.u32", ty, [value]);
            }
            if let Index::Global(axis) = index {
                let [block, size] = [&indices.block, &indices.block_size].map(|it| it[axis as usize].clone());
                value = code.value(Opcode::Mad, if is_wide { "wide.u32" } else { &product }, ty, [block, size, value]);
            }
            code.value(Opcode::Mad, &product, ty, [value, Operand::Integer(factor), sum])
        })
    }

    fn preload(&mut self, preload: &Preload, indices: &Indices) {
        let ((slot, place), cell) = (preload.pointer, preload.cell as usize);
        let parts = [self.load(slot, place, Type::U64), self.sum(&preload.terms, indices, Type::S64)];
        let parts = [self.code.value(Opcode::Add, "s64", Type::B64, parts), self.number(preload.offset, Type::S64)];
        let address = Operand::Address(vec![self.code.value(Opcode::Add, "s64", Type::B64, parts)]);
        self.note(Event::Preload(preload.cell));
        let modifiers = format!("global.b{}", self.recipe.cells[cell] * 8);
        self.code.emit(Opcode::Ld, &modifiers, [self.forwarder.registers[cell].clone(), address]);
    }

    fn map(&mut self, mapping: Mapping, indices: &Indices) -> Indices {
        let (code, mut own) = (&mut self.code, indices.clone());
        let number = |size: u32| Operand::Integer(size.into());
        match mapping {
            Mapping::Same => {}
            Mapping::Within(block) => own.block_size = block.map(|size| code.word(Opcode::Mov, [number(size)])),
            Mapping::Flat(width) => {
                let parts = [&own.block, &own.block_size, &own.thread].map(|it| it[0].clone());
                let global = code.value(Opcode::Mad, "lo.u32", Type::B32, parts);
                (own.thread[0], own.block[0]) = code.divide(global, number(width));
                own.block_size[0] = code.word(Opcode::Mov, [number(width)]);
            }
        }
        own
    }

    fn member(&mut self, member: &'a MemberRecipe, indices: &Indices, team: &Team) {
        let part = &*member.part.0;
        let kernel = self.kernels.entry((part, member.contraction)).or_insert_with(|| {
            let mut kernel = Importer::new(&part.module).detach(&mut self.module, part.kernel);
            contraction::pin(&mut kernel, member.contraction);
            kernel
        });
        let mut kernel = kernel.clone();
        for &(block, is_taken) in &member.decided {
            let code = &mut kernel.blocks[block].instructions;
            code.pop().filter(|_| is_taken).into_iter().for_each(|last| code.push(Instruction { guard: None, ..last }));
        }
        let grid = member.grid.map(|slot| slot.map(|slot| self.load(slot, 0, Type::U32)));
        let shared = self.shared_addresses(&kernel, team);
        let (blocks, locals) = self.splice(kernel, &member.slots);

        let (mut ordinal, mut uses) = (0, member.uses.iter().peekable());
        for block in blocks {
            self.code.enter(block);
            for mut instruction in std::mem::take(&mut self.code.function.blocks[block].instructions) {
                let is_wide = instruction.types().last().is_some_and(|ty| ty.size() == 8) && !instruction.has_address();
                instruction.map_symbols(&mut |symbol| match symbol {
                    Symbol::Local(id) => locals[id].map_or(symbol, Symbol::Local),
                    Symbol::Static(id) => shared.get(&id).map_or(symbol, |it| it[usize::from(is_wide)].clone()),
                    other => other,
                });
                instruction.operands.iter_mut().for_each(|operand| replace_index(operand, indices, &grid));
                if !member.keeps_read_only_loads {
                    instruction.remove_modifier("nc");
                }
                if instruction.is_block_barrier() {
                    team.narrow_barrier(&mut instruction);
                }
                if instruction.has_address() {
                    while let Some(found) = uses.next_if(|found| found.ordinal == ordinal) {
                        self.note(Event::Access { found, is_opaque: part.has_floats });
                    }
                    ordinal += 1;
                }
                self.code.push(instruction);
            }
        }
    }

    /// Returns the blocks of the copy, and what stands for each of its parameters and local variables.
    fn splice(&mut self, kernel: Function, slots: &[Slot]) -> (Vec<BlockId>, SecondaryMap<LocalId, Option<LocalId>>) {
        let function = &mut self.code.function;
        let (known, spliced) = (function.locals.len(), function.splice(&kernel));
        let (mut locals, mut taken) = (SecondaryMap::new(), FxHashMap::<_, usize>::default());
        for (own, slot) in spliced.parameters.iter().zip(slots) {
            if let (Symbol::Local(own), Symbol::Local(fused)) = (own, &function.parameters[*slot as usize]) {
                locals[*own] = Some(*fused);
            }
        }
        for (id, local) in function.locals.iter().skip(known).filter(|(_, local)| local.space == Space::Local) {
            let count = taken.entry((local.size, local.align())).and_modify(|count| *count += 1).or_default();
            locals[id] = Some(*self.frames.entry((local.size, local.align(), *count)).or_insert(id));
        }
        (spliced.blocks, locals)
    }

    /// Registers of 32 and of 64 bits with the address of the team's own copy of each shared variable.
    fn shared_addresses(&mut self, kernel: &Function, team: &Team) -> FxHashMap<StaticId, [Symbol; 2]> {
        let mut addresses = FxHashMap::default();
        for symbol in kernel.symbols().filter(|_| team.count > 1) {
            let &Symbol::Static(id) = symbol else { continue };
            let variable = &mut self.module.statics[id];
            if variable.space != Space::Shared || addresses.contains_key(&id) {
                continue;
            }
            let stride = *self.strides.entry(id).or_insert(variable.size.next_multiple_of(variable.align()));
            if stride > 0 {
                *variable =
                    as_bytes(variable.clone(), variable.size.max(stride * u64::from(team.count)), variable.align());
            }
            let stride = Operand::Integer(if stride > 0 { stride as i64 } else { team.dynamic_stride.into() });
            let first = self.code.word(Opcode::Mov, [Operand::Name(symbol.clone())]);
            let own = self.code.value(Opcode::Mad, "lo.u32", Type::B32, [team.index.clone(), stride, first]);
            let wide = self.code.value(Opcode::Cvt, "u64.u32", Type::B64, [own.clone()]);
            if let [Operand::Name(own), Operand::Name(wide)] = [own, wide] {
                addresses.insert(id, [own, wide]);
            }
        }
        addresses
    }
}

fn replace_index(operand: &mut Operand, indices: &Indices, grid: &[Option<Operand>; 3]) {
    let Operand::Component(Symbol::Special(name), axis) = &*operand else { return };
    let replacement = AXES.iter().position(|it| it == axis).and_then(|axis| match name.as_str() {
        "%tid" => Some(&indices.thread[axis]),
        "%ntid" => Some(&indices.block_size[axis]),
        "%ctaid" => Some(&indices.block[axis]),
        _ => grid[axis].as_ref(),
    });
    *operand = replacement.unwrap_or(operand).clone();
}

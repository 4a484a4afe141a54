//! From IR back to syntax: chooses a name for everything, and declares each thing before its use.

mod function;
mod namer;

use std::fmt;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use function::FunctionEmitter;
use namer::Namer;

use super::{FunctionId, Module, StaticId, Symbol};
use crate::syntax::{self, Item, Name, Section, Verbatim};

/// The label of an empty string, for the name of an inlined function that has lost its own.
const NO_FUNCTION_NAME: &str = "$L__no_function_name";

/// Formats as PTX.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_syntax().fmt(f)
    }
}

impl Module {
    fn to_syntax(&self) -> syntax::Module {
        let target = (!self.target.is_empty()).then(|| Item::Target(self.target.clone()));
        let header = target.into_iter().chain([Item::AddressSize(self.address_size)]);
        syntax::Module { version: self.version, items: header.chain(ModuleEmitter::new(self).items()).collect() }
    }

    /// Its PTX without `.version`, `.target` and `.address_size`, to be pasted into another module.
    pub fn to_fragment(&self) -> String {
        ModuleEmitter::new(self).items().iter().map(|item| format!("{item}\n")).collect()
    }
}

struct ModuleEmitter<'a> {
    module: &'a Module,
    functions: PrimaryMap<FunctionId, Name>,
    /// `None` for a static that stays inside the function that declares it.
    top_level: SecondaryMap<StaticId, Option<Name>>,
    /// Whether any code or initializer mentions each function.
    is_mentioned: SecondaryMap<FunctionId, bool>,
}

impl<'a> ModuleEmitter<'a> {
    fn new(module: &'a Module) -> Self {
        let mut owners = SecondaryMap::<StaticId, Option<FunctionId>>::new();
        for (id, function) in module.functions.iter() {
            function.statics.iter().for_each(|&variable| owners[variable] = Some(id));
        }
        // Inlining can carry the mention of a static out of the function that declares it.
        let (mut is_mentioned, mut namer) = (SecondaryMap::new(), Namer::default());
        let initializers = module.statics.values().flat_map(|variable| variable.referents()).map(|it| (None, it));
        let code = module.functions.iter().flat_map(|(id, function)| function.symbols().map(move |it| (Some(id), it)));
        for (user, symbol) in initializers.chain(code) {
            match *symbol {
                Symbol::Static(variable) if owners[variable] != user => owners[variable] = None,
                Symbol::Function(function) => is_mentioned[function] = true,
                Symbol::Undeclared(ref name) => namer.reserve(name),
                _ => {}
            }
        }

        module.aliases.iter().for_each(|alias| namer.reserve(&alias.name));
        let functions = module.functions.values().map(|function| namer.unique(&function.name)).collect();
        // Those that the host may ask for come first, and so keep their names.
        let mut top_level = SecondaryMap::<_, Option<Name>>::new();
        for id in module.top_level.iter().copied().chain(module.statics.keys().filter(|&id| owners[id].is_none())) {
            top_level[id].get_or_insert_with(|| namer.unique(&module.statics[id].name));
        }
        Self { module, functions, top_level, is_mentioned }
    }

    fn items(&self) -> Vec<Item> {
        let module = self.module;
        let emitter = |id| FunctionEmitter::new(self, id);
        let mut items: Vec<_> = module.pragmas.iter().cloned().map(Item::Pragma).collect();
        for (id, function) in module.functions.iter() {
            if !function.is_defined() || self.is_mentioned[id] {
                items.push(Item::Function(emitter(id).prototype().into()));
            }
        }
        for alias in &module.aliases {
            let (name, linkage) = (alias.name.clone(), alias.linkage);
            items
                .push(Item::Function(syntax::Function { name, linkage, ..emitter(alias.function).prototype() }.into()));
        }
        for id in self.statics_in_order() {
            let name = self.name(&Symbol::Static(id));
            let variable = module.statics[id].clone().map(&mut |symbol| self.name(&symbol));
            items.push(Item::Variable(syntax::Variable { name, ..variable }.into()));
        }
        for (id, _) in module.functions.iter().filter(|(_, function)| function.is_defined()) {
            items.push(Item::Function(emitter(id).definition().into()));
        }
        for alias in &module.aliases {
            items.push(Item::Alias { name: alias.name.clone(), function: self.functions[alias.function].clone() });
        }
        items.extend(module.files.values().cloned().map(Item::File));
        items.extend(module.sections.iter().cloned().chain(self.missing_names()).map(Item::Section));
        items
    }

    /// The top-level statics, each after those that its initializer names.
    fn statics_in_order(&self) -> Vec<StaticId> {
        let (mut order, mut is_seen) = (Vec::new(), SecondaryMap::<_, bool>::new());
        let all = self.module.statics.keys().filter(|&id| self.top_level[id].is_some());
        let mut pending: Vec<_> = all.rev().map(|id| (id, false)).collect();
        while let Some((id, is_ready)) = pending.pop() {
            if is_ready {
                order.push(id);
            } else if !std::mem::replace(&mut is_seen[id], true) {
                pending.push((id, true));
                pending.extend(self.module.statics[id].referents().into_iter().filter_map(|symbol| match *symbol {
                    Symbol::Static(referent) => Some((referent, false)),
                    _ => None,
                }));
            }
        }
        order
    }

    fn missing_names(&self) -> Option<Section> {
        let mut locations = self.module.functions.values().flat_map(|function| function.locations.values());
        let is_needed = locations.any(|location| location.inlined_at.is_some() && location.function_name.is_none());
        is_needed
            .then(|| Section { name: ".debug_str".into(), contents: Verbatim(format!("{NO_FUNCTION_NAME}:\n.b8 0")) })
    }

    /// The name of a symbol that no function owns; empty for any other.
    fn name(&self, symbol: &Symbol) -> Name {
        match symbol {
            Symbol::Static(id) => self.top_level[*id].clone().unwrap_or_default(),
            Symbol::Function(id) => self.functions[*id].clone(),
            Symbol::Special(name) | Symbol::Undeclared(name) => name.clone(),
            Symbol::Register(_) | Symbol::Local(_) | Symbol::Block(_) | Symbol::TargetList(_) => Name::default(),
        }
    }
}

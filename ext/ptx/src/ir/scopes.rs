//! The symbol table. Each name has a stack of bindings, so a lookup does not walk the scopes.

use rustc_hash::FxHashMap;

use super::Symbol;
use crate::syntax::{self, Name};

/// A `u32` has no more.
const MAX_DIGITS: usize = 10;

#[derive(Default)]
pub(super) struct Scopes {
    /// With the depth of each binding, innermost last.
    names: FxHashMap<Name, Vec<(usize, Symbol)>>,
    /// By prefix, innermost last.
    ranges: FxHashMap<Name, Vec<Range>>,
    /// What each open scope has bound. The module's own is not among them.
    open: Vec<Bound>,
}

#[derive(Default)]
struct Bound {
    names: Vec<Name>,
    ranges: Vec<Name>,
}

/// A declaration such as `%r<100>`. It may be vast, so each member is made when it is first used.
struct Range {
    depth: usize,
    declaration: syntax::Variable,
    members: FxHashMap<u32, Symbol>,
}

impl Scopes {
    pub fn open(&mut self) {
        self.open.push(Bound::default());
    }

    pub fn close(&mut self) {
        let Bound { names, ranges } = self.open.pop().unwrap_or_default();
        for name in names {
            self.names.entry(name).or_default().pop();
        }
        for prefix in ranges {
            self.ranges.entry(prefix).or_default().pop();
        }
    }

    pub fn bind(&mut self, name: Name, symbol: Symbol) {
        if let Some(scope) = self.open.last_mut() {
            scope.names.push(name.clone());
        }
        self.names.entry(name).or_default().push((self.open.len(), symbol));
    }

    pub fn bind_range(&mut self, declaration: syntax::Variable) {
        let prefix = declaration.name.clone();
        if let Some(scope) = self.open.last_mut() {
            scope.ranges.push(prefix.clone());
        }
        let range = Range { depth: self.open.len(), declaration, members: FxHashMap::default() };
        self.ranges.entry(prefix).or_default().push(range);
    }

    /// `make` makes a member of a range from the range's declaration, and is told whether that is the module's.
    pub fn find(&mut self, name: &str, make: impl FnOnce(&syntax::Variable, bool) -> Symbol) -> Option<Symbol> {
        let single = self.names.get(name).and_then(|bindings| bindings.last());
        let digits = name.bytes().rev().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        let candidates = (name.len() - digits..name.len()).rev().filter_map(|split| {
            let (prefix, number) = name.split_at(split);
            let (ranges, number) = (self.ranges.get(prefix)?, number.parse::<u32>().ok()?);
            let index = ranges.iter().rposition(|range| Some(number) < range.declaration.count)?;
            Some((ranges[index].depth, prefix, index, number))
        });
        let innermost = candidates.max_by_key(|(depth, ..)| *depth);
        match innermost.filter(|(depth, ..)| single.is_none_or(|(outer, _)| depth > outer)) {
            Some((depth, prefix, index, number)) => {
                let Range { declaration, members, .. } = &mut self.ranges.get_mut(prefix)?[index];
                Some(members.entry(number).or_insert_with(|| make(declaration, depth == 0)).clone())
            }
            None => single.map(|(_, symbol)| symbol.clone()),
        }
    }
}

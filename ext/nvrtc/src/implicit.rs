//! Standard names that a source uses with no `#include`, as nvcc lets it.
//!
//! A name is supplied only once NVRTC has missed it, by compiling again. So a source that defines `M_PI` or `uint64_t`
//! itself never meets the gem's.

use std::collections::BTreeMap;

use crate::builtin::{self, HEADERS};

/// The header that holds what was missed.
pub(crate) const PATH: &str = "cuda_graph/implicit.h";

/// How an error begins that quotes a name which a header may declare.
const UNDEFINED: &str = "identifier \"";
const OTHER_COMPLAINTS: [&str; 2] =
    ["namespace \"std\" has no member \"", "more than one instance of overloaded function \""];

/// Lines of C++, by the index of their header and their offset in it, which is an order that compiles.
#[derive(Default)]
pub(crate) struct Implicit(BTreeMap<(usize, usize), String>);

impl Implicit {
    /// Adds what NVRTC's `log` misses, and returns whether any of it is new. A wrong guess costs only one more attempt.
    pub fn learn(&mut self, log: &str) -> bool {
        let count = self.0.len();
        for (_, error) in log.lines().filter_map(|line| line.split_once("error: ")) {
            let quoted = |complaint: &str| error.strip_prefix(complaint)?.split('"').next();
            let found = match quoted(UNDEFINED) {
                Some(name) => definition(name).or_else(|| header(name)),
                None => OTHER_COMPLAINTS.into_iter().find_map(quoted).and_then(header),
            };
            self.0.extend(found);
            // The source has declared them as the host's C library does.
            if matches!(quoted("invalid redeclaration of type name \""), Some("int64_t" | "uint64_t")) {
                self.0.insert((0, 0), "#define CUDA_GRAPH_INT64_IS_LONG".to_owned());
            }
        }
        self.0.len() > count
    }

    pub fn text(&self) -> String {
        builtin::yielding(&self.0.values().map(|line| format!("{line}\n")).collect::<String>())
    }
}

/// The one macro or alias, unless it depends on an `#if`. A name that it uses is missed in its turn.
fn definition(name: &str) -> Option<((usize, usize), String)> {
    let forms =
        [(format!("#define {name} "), '\n'), (format!("#define {name}("), '\n'), (format!("using {name} ="), ';')];
    HEADERS.iter().enumerate().find_map(|(index, header)| {
        let (form, end) = forms.iter().find(|(form, _)| header.text.matches(form).count() == 1)?;
        let start = header.text.find(form)?;
        Some(((index, start), header.text[start..].split_inclusive(*end).next()?.to_owned()))
    })
}

/// The whole of the first header that declares `name`.
fn header(name: &str) -> Option<((usize, usize), String)> {
    let forms =
        [("#define ", " "), ("using ", " ="), ("::", ";"), ("struct ", " :"), (" ", "(_It "), (" ", "(const _T&")];
    let forms = forms.map(|(before, after)| format!("{before}{name}{after}"));
    let index = HEADERS.iter().position(|header| forms.iter().any(|form| header.text.contains(form)))?;
    Some(((index, 0), format!("#include <{}>", HEADERS[index].path)))
}

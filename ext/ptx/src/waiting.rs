//! A copy of a module whose kernels may start before the kernel ahead of them has finished, because each begins by
//! waiting for it.

use std::collections::{HashMap, HashSet};

use crate::lexer::{Kind, Token, tokenize};
use crate::{Function, Module, Operand};

const FIRST_TARGET: u32 = 90;

/// The copy, without line information.
#[derive(Clone, Debug)]
pub struct WaitingCopy {
    /// The `.version`, `.target` and `.address_size` directives.
    pub header: String,
    pub body: String,
    /// By symbol, the kernels whose loads lost `.nc`, which would let them be moved above the wait.
    pub without_nc: HashMap<String, ReadOnlyLoads>,
}

/// What becomes of a kernel's `.nc` loads as plain ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOnlyLoads {
    /// They can be issued as early as before.
    Unhindered,
    /// One may have to wait for a store or a barrier that it could have overtaken.
    Hindered,
}

/// Why a second module could not stand in for the first. It reads on from the program's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoCopy {
    #[error("is built for {0}, and programmatic edges need sm_90 or later")]
    Target(String),
    #[error("has the module variable {0}, which a second module would not share")]
    Variable(String),
    #[error("takes the address of {0}, which would differ in a second module")]
    FunctionAddress(String),
    #[error("uses {0}, whose reads may be moved above a wait")]
    Instruction(String),
    #[error("is built for debugging")]
    Debug,
    #[error("has no PTX to copy")]
    NoPtx,
}

impl Module {
    /// `text` is what this module was parsed from.
    pub fn waiting_copy(&self, text: &str) -> Result<WaitingCopy, NoCopy> {
        self.check_copyable()?;
        let tokens = tokenize(text).map_err(|_| NoCopy::NoPtx)?;
        let (mut header, mut body) = (Text::default(), Text::default());
        let (mut rest, mut depth, mut is_entry) = (&tokens[..], 0_usize, false);
        while let [token, ..] = rest {
            let (statement, tail) = rest.split_at(directive_length(rest).clamp(1, rest.len()));
            match token.text {
                ".target" if statement.iter().any(|token| token.text == "debug") => return Err(NoCopy::Debug),
                ".version" | ".target" | ".address_size" => statement.iter().for_each(|token| header.push(token)),
                ".loc" | ".file" | ".section" => {}
                ".nc" => body.skip(token),
                _ => body.push(token),
            }
            match token.text {
                ".entry" => is_entry = true,
                ".func" | "=" if depth == 0 => is_entry = false,
                "{" => {
                    if std::mem::take(&mut is_entry) {
                        body.text.push_str("\ngriddepcontrol.wait;");
                    }
                    depth += 1;
                }
                "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            rest = tail;
        }
        Ok(WaitingCopy { header: header.text + "\n", body: body.text + "\n", without_nc: self.kernels_with_nc() })
    }

    fn check_copyable(&self) -> Result<(), NoCopy> {
        if self.target.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap_or(0) < FIRST_TARGET {
            return Err(NoCopy::Target(self.target.clone()));
        }
        let state = self.all_variables().filter(|(_, variable)| variable.is_module_state());
        let state: HashSet<_> = state.map(|(_, variable)| variable.name.as_str()).collect();
        let functions = self.functions.iter().map(|function| &function.name).chain(self.aliases.keys());
        let functions: HashSet<_> = functions.map(String::as_str).collect();

        // Headers declare variables that nothing uses, and those do no harm.
        for instruction in self.functions.iter().flat_map(Function::instructions) {
            if matches!(instruction.opcode.as_str(), "ldu" | "tex" | "tld4" | "suld") {
                return Err(NoCopy::Instruction(instruction.mnemonic()));
            }
            let mut names = Vec::new();
            let is_callee = |operand: &&Operand| instruction.opcode == "call" && matches!(operand, Operand::Name(_));
            let operands = instruction.operands.iter().filter(|operand| !is_callee(operand));
            operands.for_each(|operand| operand.visit_names(&mut |name| names.push(name)));
            if let Some(name) = names.iter().find(|name| state.contains(**name)) {
                return Err(NoCopy::Variable(crate::demangle(name)));
            }
            if let Some(name) = names.iter().find(|name| functions.contains(**name)) {
                return Err(NoCopy::FunctionAddress(crate::demangle(name)));
            }
        }
        Ok(())
    }

    fn kernels_with_nc(&self) -> HashMap<String, ReadOnlyLoads> {
        let has_nc = |function: &Function| function.instructions().any(|load| load.has("nc"));
        let judge = |(entry, kernel): (usize, &Function)| {
            let is_in_callee = self.usage(entry).functions[1..].iter().any(|callee| has_nc(&self.functions[*callee]));
            let is_hindered = is_in_callee || kernel.has_nc_behind_obstacle();
            let loads = if is_hindered { ReadOnlyLoads::Hindered } else { ReadOnlyLoads::Unhindered };
            (is_in_callee || has_nc(kernel)).then(|| (kernel.name.clone(), loads))
        };
        self.functions.iter().enumerate().filter(|(_, function)| function.is_entry).filter_map(judge).collect()
    }
}

/// The number of tokens in the header or debugging directive that `tokens` begins with; 1 for anything else.
/// None of these ends in a semicolon.
fn directive_length(tokens: &[Token]) -> usize {
    let text = |position: usize| tokens.get(position).map_or("", |token| token.text);
    let mut length = match text(0) {
        ".version" | ".address_size" => return 2,
        ".section" => return tokens.iter().position(|token| token.text == "}").map_or(tokens.len(), |end| end + 1),
        ".target" => 2,
        ".file" => 2 + tokens.iter().skip(2).take_while(|token| token.kind == Kind::Text).count(),
        ".loc" => 4,
        _ => return 1,
    };
    while text(length) == "," {
        length += match text(length + 1) {
            "inlined_at" => 5,
            "function_name" if text(length + 3) == "+" => 5,
            "function_name" => 3,
            _ => 2,
        };
    }
    length
}

/// Tokens written out again, touching where they touched before.
#[derive(Default)]
struct Text {
    text: String,
    line: u32,
    /// The address at which the last token ended in the original.
    end: usize,
}

impl Text {
    fn push(&mut self, token: &Token) {
        if token.line != self.line {
            self.text.push('\n');
        } else if token.text.as_ptr().addr() != self.end {
            self.text.push(' ');
        }
        self.text.push_str(token.text);
        self.skip(token);
    }

    fn skip(&mut self, token: &Token) {
        (self.line, self.end) = (token.line, token.text.as_ptr().addr() + token.text.len());
    }
}

//! `Stream#section`. Once a capture has ended, its cursors have no section to open or close.

use engine::{Graph, bail};
use magnus::{RString, Ruby, Symbol, Value};

use super::capture::CursorData;
use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::{Result, class_name};
use crate::gc::Object;
use crate::thread::pin_to_native_thread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        section_name(name), section_depth(cursor), section_open(cursor, name), section_close(cursor, depth),
    )
}

/// As UTF-8.
fn section_name(_: &Ruby, name: Value) -> Result<String> {
    if RString::from_value(name).is_none() && Symbol::from_value(name).is_none() {
        bail!(Type, "a section's name must be a String or a Symbol, not {}", class_name(name));
    }
    let name = convert::text(name, "a section's name")?;
    if name.is_empty() {
        bail!(Argument, "a section's name cannot be empty");
    }
    Ok(name)
}

fn section_depth(_: &Ruby, cursor: Object<CursorData>) -> Result<Option<usize>> {
    // The engine knows a section's thread by its native one.
    pin_to_native_thread();
    Ok(cursor.capture.cursor.while_open(Graph::section_depth))
}

fn section_open(_: &Ruby, cursor: Object<CursorData>, name: Value) -> Result<()> {
    let name = convert::text(name, "a section's name")?;
    cursor.capture.cursor.while_open(|graph| graph.open_section(&name));
    Ok(())
}

fn section_close(_: &Ruby, cursor: Object<CursorData>, depth: u32) -> Result<()> {
    cursor.capture.cursor.while_open(|graph| graph.close_sections(depth as usize));
    Ok(())
}

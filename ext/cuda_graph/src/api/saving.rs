//! `Graph#save` and `Graph.load`.

use engine::architecture::Target;
use engine::archive::graph::{self, Loaded, Names};
use engine::graph::Label;
use engine::{Buffer, Device, Graph, bail};
use magnus::{RArray, RHash, Symbol, Value};

use super::graph::GraphData;
use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::{Result, class_name};
use crate::gc::{InUse, Object, ToRuby};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules; graph_save(graph, path, name, buffers, archs), graph_load(graph, path, device))
}

fn graph_save(
    ruby: &RubyThread,
    graph: InUse<Graph>,
    path: Value,
    name: Value,
    buffers: Value,
    archs: Value,
) -> Result<()> {
    let mut names = Names { graph: convert::label(name)?.as_deref().cloned(), buffers: Vec::new() };
    convert::each_pair(buffers, "buffers:", |key, buffer| {
        let text = convert::exact_text(key, "a key of buffers:")?;
        let buffer = InUse::<Buffer>::expect(buffer, &format!("the buffer {text:?}"))?;
        names.buffers.push((Label { text: text.into(), is_symbol: Symbol::from_value(key).is_some() }, buffer.clone()));
        Ok(())
    })?;
    let targets = convert::optional(archs).map(targets).transpose()?;
    graph::save(ruby, &graph, &convert::path(path)?, names, targets)
}

fn targets(archs: Value) -> Result<Vec<Target>> {
    let Some(archs) = RArray::from_value(archs) else {
        bail!(Type, "archs: must be an Array such as %w[sm_86 sm_90], not {}", class_name(archs))
    };
    let mut targets: Vec<_> = convert::each(archs, |_, it| Ok(Target::parse(&convert::text(it, "an architecture")?)?))?;
    if targets.is_empty() {
        bail!(Argument, "archs: needs at least one architecture, or nil for the graph's own card");
    }
    targets.sort_unstable();
    targets.dedup();
    Ok(targets)
}

/// Initializes `object`. Returns its name and its named buffers.
fn graph_load(ruby: &RubyThread, object: Value, path: Value, device: Device) -> Result<(Option<Value>, RHash)> {
    let Loaded { graph, names, bytes } = graph::load(ruby, &convert::path(path)?, device)?;
    Object::initialize(object, GraphData::loaded(ruby, graph, bytes))?;
    let buffers = ruby.hash_new();
    for (key, buffer) in names.buffers {
        buffers.aset(convert::from_label(ruby, &key)?, buffer.into_ruby(ruby))?;
    }
    Ok((names.graph.map(|name| convert::from_label(ruby, &name)).transpose()?, buffers))
}

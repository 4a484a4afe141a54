//! The checks behind the matchers and assertions.

use engine::backend::Card;
use engine::plan::Plan;
use engine::{Caller, Device, Executable, Fence, Graph, Program, bail, failures};
use magnus::{Ruby, Value};

use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::InUse;
use crate::thread::{RubyThread, pin_to_native_thread};

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        graph_check_races(graph, device), graph_check_for(graph, card), program_check_for(program, card),
        graph_mismatch(old, new), executable_mismatch(executable, graph), settle(), isolate_thread(is_isolated),
    )
}

impl Parameter for Card {
    fn from_ruby(name: Value) -> Result<Self> {
        let name = convert::text(name, "the card")?;
        match simulator::parse_cards(&name).as_deref() {
            Ok([card]) => Ok(Self { name: format!("an sm_{}{} card", card.major, card.minor), ..card.clone() }),
            _ => bail!(Argument, "{name:?} is not a card that this gem knows; name one such as \"sm_86\""),
        }
    }
}

/// Queued work finishes first, so that the graph sees the data that a launch would.
fn graph_check_races(ruby: &RubyThread, graph: InUse<Graph>, device: Device) -> Result<Option<String>> {
    let plan = Plan::lower(&graph)?;
    Fence::wait_for(ruby, || Ok(Fence::for_everything()))?;
    ruby.on_worker(move || plan.check_races(device))
}

fn graph_check_for(ruby: &RubyThread, graph: InUse<Graph>, card: Card) -> Result<()> {
    let plan = Plan::lower(&graph)?;
    ruby.on_worker(move || plan.check_for(&card))
}

fn program_check_for(ruby: &RubyThread, program: InUse<Program>, card: Card) -> Result<()> {
    let program = program.clone();
    ruby.on_worker(move || program.check_for(&card).map(drop))
}

/// Why an executable of `old` would refuse `new`, or nil.
fn graph_mismatch(_: &Ruby, old: InUse<Graph>, new: InUse<Graph>) -> Result<Option<String>> {
    Ok(Plan::lower(&old)?.mismatch(&Plan::lower(&new)?).map(|mismatch| mismatch.message))
}

fn executable_mismatch(
    ruby: &RubyThread,
    executable: InUse<Executable>,
    graph: InUse<Graph>,
) -> Result<Option<String>> {
    Ok(executable.mismatch(ruby, &Plan::lower(&graph)?)?.map(|mismatch| mismatch.message))
}

/// Waits for all queued work, and raises one failure that nobody has been told of, if there is one.
fn settle(ruby: &RubyThread) -> Result<()> {
    Fence::wait_for(ruby, || Ok(Fence::for_everything()))?;
    failures::deliver_to(ruby, |_| true)
}

/// See [`failures::set_isolated`]. It starts no back end.
fn isolate_thread(ruby: &RubyThread, is_isolated: bool) -> Result<()> {
    let is_isolated = is_isolated && pin_to_native_thread();
    ruby.identify()?;
    failures::set_isolated(is_isolated);
    Ok(())
}

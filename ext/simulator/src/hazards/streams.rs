//! Races between streams: two steps that touch the same bytes, one of them writing, with no event or wait between.
//!
//! A step comes after those before it on its stream, the records that it waited for, and all that the program had
//! waited for when it was queued. Ruby's threads count as one program, since what orders them cannot be seen from here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use engine::backend::Handle;
use engine::op::Work;
use engine::{Device, Error, Placement};
use interpreter::{Access, Footprint};

use super::log::Log;
use super::{Actor, Clock};
use crate::machine::Machine;
use crate::sanitizer::Finding;
use crate::script::{FIRST_CONDITION, Script};

pub const NULL_STREAM: Handle = 0;
/// Handles count up from 0, and never come this far.
const CARD_STRIDE: Handle = 1 << 48;
/// Past either limit, the stream that has been quiet longest is forgotten. That can hide a race, but not invent one.
const MAX_STREAMS: usize = 256;
const MAX_RANGES: usize = 1 << 17;

/// Each card has a null stream of its own, though all have one handle.
pub fn stream_key(device: Device, stream: Handle) -> Handle {
    if stream == NULL_STREAM { device.index() as Handle * CARD_STRIDE } else { stream }
}

pub fn is_null_stream(key: Handle) -> bool {
    key.is_multiple_of(CARD_STRIDE)
}

#[derive(Default)]
pub struct History {
    /// Only the streams with steps that something might yet race with. Clocks need no others.
    logs: BTreeMap<Handle, Log>,
    /// Rises with every step that is logged.
    time: u64,
    /// What the program has waited for.
    program: Clock,
    /// After the finished jobs of each stream.
    streams: BTreeMap<Handle, Clock>,
    /// After those of all the blocking streams that take turns with each null stream.
    blocking: BTreeMap<Handle, Clock>,
    /// After those that were given each allocation, by its address.
    users: BTreeMap<u64, Clock>,
    /// After those with a host block.
    host_blocks: Clock,
}

impl History {
    /// The clock of a job that is queued now.
    pub fn program(&self) -> Clock {
        self.program.clone()
    }

    /// `null` is the null stream that a blocking stream takes turns with.
    pub fn start_job(&self, stream: Handle, null: Option<Handle>, clock: &mut Clock) {
        let (null, blocking) = (null.and_then(|null| self.streams.get(&null)), self.blocking.get(&stream));
        [self.streams.get(&stream), null, blocking].into_iter().flatten().for_each(|earlier| clock.join(earlier));
    }

    pub fn finish_job(&mut self, stream: Handle, null: Option<Handle>, script: &Script, clock: &Clock) {
        let logs = &self.logs;
        merge(self.streams.entry(stream).or_default(), clock, logs);
        if let Some(null) = null {
            merge(self.blocking.entry(null).or_default(), clock, logs);
        }
        for step in script.subplans.iter().flat_map(|subplan| &subplan.steps) {
            if matches!(step.action.work(), Some(Work::Host(_))) {
                merge(&mut self.host_blocks, clock, logs);
            }
            // Nobody waits for scratch, and a wait for a buffer whose address is known is a wait for everything.
            for buffer in step.action.buffers().into_iter().filter(|it| !it.is_scratch() && !it.is_exposed()) {
                merge(self.users.entry(buffer.allocation_address()).or_default(), clock, logs);
            }
        }
    }

    /// Logs a step, and gives its first race with each other stream.
    pub fn check(&mut self, actor: Actor, clock: &mut Clock, footprint: &Footprint, machine: &Machine) -> Vec<Finding> {
        let accesses = || {
            let all = Access::ALL.into_iter().flat_map(|access| footprint.ranges(access).map(move |it| (access, it)));
            all.filter(|(_, bytes)| bytes.start < FIRST_CONDITION)
        };
        let others = self.logs.iter().map(|(&stream, log)| (stream, log, clock.time_of(stream)));
        let races = others.filter(|&(stream, log, time)| stream != actor.stream && log.time > time);
        let races = races.filter_map(|(_, log, time)| {
            let (access, (earlier, bytes, entry)) =
                accesses().find_map(|(access, bytes)| Some((access, log.conflict(access, &bytes, time)?)))?;
            Some(race([(&entry.actor, earlier), (&actor, access)], &bytes, machine))
        });
        let races = races.collect();

        self.make_room();
        self.time += 1;
        let actor = Arc::new(actor);
        for (access, bytes) in accesses() {
            self.logs.entry(actor.stream).or_default().add(access, bytes, self.time, &actor);
        }
        clock.advance(actor.stream, self.time);
        races
    }

    fn make_room(&mut self) {
        while self.logs.len() > MAX_STREAMS || self.logs.values().map(Log::ranges).sum::<usize>() > MAX_RANGES {
            let quietest = self.logs.iter().min_by_key(|(_, log)| log.time).map(|(&stream, _)| stream);
            self.logs.retain(|&stream, _| Some(stream) != quietest);
        }
    }

    pub fn await_clock(&mut self, clock: &Clock) {
        merge(&mut self.program, clock, &self.logs);
    }

    pub fn await_stream(&mut self, stream: Handle) {
        self.streams.get(&stream).into_iter().for_each(|clock| merge(&mut self.program, clock, &self.logs));
    }

    pub fn await_users(&mut self, start: u64, placement: Placement) {
        let host_blocks = (placement == Placement::Pinned).then_some(&self.host_blocks);
        let clocks = self.users.get(&start).into_iter().chain(host_blocks);
        clocks.for_each(|clock| merge(&mut self.program, clock, &self.logs));
    }

    pub fn await_everything(&mut self) {
        self.program = Clock::default();
        self.logs.iter().for_each(|(&stream, log)| self.program.advance(stream, log.time));
    }

    pub fn order(&mut self, earlier: Handle, later: Handle) {
        let clock = self.streams.get(&earlier).cloned().unwrap_or_default();
        merge(self.streams.entry(later).or_default(), &clock, &self.logs);
    }

    /// Drops what the program has waited for. No job may be queued, since it could be older than the wait.
    pub fn forget_awaited(&mut self) {
        self.logs.retain(|&stream, log| log.time > self.program.time_of(stream));
        // Every job takes a copy of this clock.
        self.program.retain(|stream| self.logs.contains_key(&stream));
    }

    /// Its log stays, since destroying a stream waits for nothing.
    pub fn forget_stream(&mut self, stream: Handle) {
        self.streams.remove(&stream);
    }

    pub fn forget_memory(&mut self, bytes: &Range<u64>) {
        self.users.remove(&bytes.start);
        self.logs.values_mut().for_each(|log| log.forget(bytes));
    }
}

fn merge(clock: &mut Clock, other: &Clock, logs: &BTreeMap<Handle, Log>) {
    clock.join(other);
    clock.retain(|stream| logs.contains_key(&stream));
}

fn race(sides: [(&Actor, Access); 2], bytes: &Range<u64>, machine: &Machine) -> Finding {
    let [first, second] = sides.map(|(actor, access)| actor.describe(access, bytes.start));
    let message = format!(
        "work on two streams touches {} with no event or wait between, so on a GPU it would race\n  {first}\n  \
         {second}\nRecord an event on one stream and wait for it on the other, or give each its own memory",
        super::place(bytes, machine)
    );
    let mut site = sides.map(|(actor, access)| actor.site(access, bytes.start));
    site.sort();
    Finding::new(site, true, Error::Hazard(message))
}

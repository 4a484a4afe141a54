//! Collectives between the simulated cards.
//!
//! A rank takes part in its collectives in the order in which they were queued, whatever their streams. A job that
//! gets to one waits there, and the last to arrive moves the data of all.

mod ids;
mod transfer;

use std::any::Any;
use std::collections::BTreeMap;

use engine::backend::{Progress, Transport, Wait};
use engine::op::{Collective, Message, Transfer, Verb};
use engine::{Communicator, Device, Result};
pub use ids::{claim_id, unique_id};
use parking_lot::Mutex;
use triomphe::Arc;

use crate::hazards::Clock;
use crate::machine::Machine;
use crate::scheduler::{Scheduler, Signal};

/// How many ranks a message lists.
const MAX_LISTED: u32 = 16;

pub struct Group {
    scheduler: &'static Scheduler,
    size: u32,
    /// It is locked after the scheduler's.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those that have joined.
    ranks: BTreeMap<u32, Rank>,
    is_aborted: bool,
}

#[derive(Default)]
struct Rank {
    queued: u64,
    ended: u64,
    /// By ticket.
    arrivals: BTreeMap<u64, Arrival>,
    /// After the collectives that its jobs have gone on from.
    clock: Clock,
}

/// A job that is waiting in a collective.
pub struct Arrival {
    collective: Arc<Collective>,
    /// Its node, if it is in a graph.
    place: Option<String>,
    /// What comes before it, and before the data that it has received.
    clock: Clock,
    ended: Signal,
    /// The halves of an exchange that have found their peers.
    has_sent: bool,
    has_received: bool,
}

impl Group {
    pub fn new(scheduler: &'static Scheduler, size: u32) -> Self {
        Self { scheduler, size, state: Mutex::default() }
    }

    fn of(communicator: &Communicator) -> &Self {
        (communicator.transport() as &dyn Any).downcast_ref().expect("a process has one back end")
    }

    /// The place of a collective that is being queued among those of its rank.
    pub fn take_ticket(communicator: &Communicator) -> u64 {
        let mut state = Self::of(communicator).state.lock();
        let queued = &mut state.ranks.entry(communicator.rank()).or_default().queued;
        std::mem::replace(queued, *queued + 1)
    }

    /// Returns what is raised when this rank's part has ended.
    pub fn arrive(arrival: Arrival, ticket: u64, machine: &Machine) -> Signal {
        let (communicator, signal) = (arrival.collective.communicator.clone(), arrival.ended.clone());
        let (group, mut ended) = (Self::of(&communicator), Vec::new());
        let mut state = group.state.lock();
        let outcome = if state.is_aborted {
            ended.push(arrival);
            Ok(())
        } else {
            state.ranks.entry(communicator.rank()).or_default().arrivals.insert(ticket, arrival);
            state.run(group.size, machine, &mut ended)
        };
        drop(state);
        group.release(ended);
        if let Err(disagreement) = outcome {
            communicator.fail(&format!("{disagreement}{}", group.describe_ranks()));
        }
        signal
    }

    /// False if it was aborted.
    pub fn has_ended(communicator: &Communicator, ticket: u64) -> bool {
        Self::of(communicator).state.lock().ranks.get(&communicator.rank()).is_some_and(|rank| rank.ended > ticket)
    }

    /// Puts `clock` after the rank's collectives so far, and its later ones after `clock`.
    pub fn take_turn(communicator: &Communicator, clock: &mut Clock) {
        if let Some(rank) = Self::of(communicator).state.lock().ranks.get_mut(&communicator.rank()) {
            clock.join(&rank.clock);
            rank.clock = clock.clone();
        }
    }

    fn release(&self, ended: Vec<Arrival>) {
        ended.into_iter().for_each(|arrival| self.scheduler.raise(&arrival.ended, &arrival.clock));
    }
}

impl Arrival {
    pub fn new(collective: Arc<Collective>, place: Option<String>, clock: Clock) -> Self {
        Self { collective, place, clock, ended: Signal::default(), has_sent: false, has_received: false }
    }

    fn is_exchange(&self) -> bool {
        self.collective.verb == Verb::Exchange
    }

    /// What an exchange has yet to send and to receive.
    fn open_halves(&self) -> [Option<&Message>; 2] {
        let Transfer::Exchange { send, receive } = &self.collective.transfer else { return [None; 2] };
        [send.as_ref().filter(|_| !self.has_sent), receive.as_ref().filter(|_| !self.has_received)]
    }
}

impl Rank {
    /// The collective whose turn it is, if its job has got there.
    fn current(&self) -> Option<&Arrival> {
        self.arrivals.get(&self.ended)
    }

    fn current_mut(&mut self) -> Option<&mut Arrival> {
        self.arrivals.get_mut(&self.ended)
    }

    fn end(&mut self) -> Option<Arrival> {
        self.arrivals.remove(&self.ended).inspect(|_| self.ended += 1)
    }
}

impl State {
    fn current(&self, rank: u32) -> Option<&Arrival> {
        self.ranks.get(&rank)?.current()
    }

    fn currents(&self) -> impl Iterator<Item = &Arrival> {
        self.ranks.values().filter_map(Rank::current)
    }

    /// Runs all that can run. An error says what the ranks disagree on.
    fn run(&mut self, size: u32, machine: &Machine, ended: &mut Vec<Arrival>) -> Result<(), String> {
        loop {
            let before = ended.len();
            self.run_exchanges(machine)?;
            let is_over = |it: &Arrival| it.is_exchange() && it.open_halves() == [None; 2];
            ended.extend(self.ranks.values_mut().filter(|it| it.current().is_some_and(is_over)).filter_map(Rank::end));
            if self.run_together(size, machine)? {
                ended.extend(self.ranks.values_mut().filter_map(Rank::end));
            }
            if ended.len() == before {
                let is_deadlocked = self.currents().count() == size as usize;
                return if is_deadlocked { Err(transfer::DEADLOCK.to_owned()) } else { Ok(()) };
            }
        }
    }

    fn run_exchanges(&mut self, machine: &Machine) -> Result<(), String> {
        for sender in Vec::from_iter(self.ranks.keys().copied()) {
            let Some((source, sent)) = self.current(sender).and_then(|it| Some((it, it.open_halves()[0]?))) else {
                continue;
            };
            let wanted = self.current(sent.peer).and_then(|it| it.open_halves()[1]).filter(|it| it.peer == sender);
            let Some(wanted) = wanted else { continue };
            transfer::deliver(sent, wanted, machine)?;
            let (receiver, clock) = (sent.peer, source.clock.clone());
            self.change_current(sender, |arrival| arrival.has_sent = true);
            self.change_current(receiver, |arrival| {
                arrival.has_received = true;
                arrival.clock.join(&clock);
            });
        }
        Ok(())
    }

    fn change_current(&mut self, rank: u32, change: impl FnOnce(&mut Arrival)) {
        self.ranks.get_mut(&rank).and_then(Rank::current_mut).map(change);
    }

    /// Runs the collective that takes all ranks, if all have come to it.
    fn run_together(&mut self, size: u32, machine: &Machine) -> Result<bool, String> {
        let parts: Vec<_> = self.currents().filter(|it| !it.is_exchange()).map(|it| &*it.collective).collect();
        transfer::check_agreement(&parts)?;
        if parts.len() < size as usize {
            return Ok(false);
        }
        transfer::perform(&parts, machine).map_err(|error| error.to_string())?;
        let mut sources = Clock::default();
        self.currents().filter(|it| it.collective.input().is_some()).for_each(|it| sources.join(&it.clock));
        self.ranks.values_mut().filter_map(Rank::current_mut).for_each(|arrival| arrival.clock.join(&sources));
        Ok(true)
    }

    /// Whether each rank that `arrival` waits for has queued a collective, and so may be on its way.
    fn are_peers_coming(&self, arrival: &Arrival) -> bool {
        let is_needed = |rank: u32| !arrival.is_exchange() || arrival.collective.peers().contains(&rank);
        self.ranks.iter().all(|(number, rank)| !is_needed(*number) || rank.queued > rank.ended)
    }

    fn describe(&self, number: u32) -> String {
        let Some(rank) = self.ranks.get(&number) else { return "has not joined".to_owned() };
        let ordinal = rank.ended + 1;
        match rank.current() {
            Some(Arrival { collective, place, .. }) => {
                let place = place.as_ref().map(|place| format!(", {place}")).unwrap_or_default();
                format!("is in its collective {ordinal}: {}{place}", transfer::describe(collective))
            }
            None if rank.queued > rank.ended => format!("has its collective {ordinal} queued behind other work"),
            None if rank.queued == 0 => "has queued no collective".to_owned(),
            None => format!("has queued no collective since its first {}", rank.ended),
        }
    }
}

impl Transport for Group {
    fn join(&self, rank: u32, _: Device) -> Result<()> {
        self.state.lock().ranks.insert(rank, Rank::default());
        Ok(())
    }

    /// A kernel takes far longer here than on a card, so a rank that is still computing makes no other late.
    fn progress(&self, rank: u32) -> Result<Progress> {
        let is_computing = self.scheduler.can_run();
        let state = self.state.lock();
        let waiting = state.current(rank).filter(|arrival| !(is_computing && state.are_peers_coming(arrival)));
        let wait = waiting.map(|arrival| Wait::Collective(arrival.collective.verb));
        let wait = if state.ranks.len() < self.size as usize { Some(Wait::Join) } else { wait };
        Ok(Progress { ended: state.ranks.get(&rank).map_or(0, |rank| rank.ended), wait })
    }

    fn describe_ranks(&self) -> String {
        let state = self.state.lock();
        (0..self.size.min(MAX_LISTED)).map(|rank| format!("\n  rank {rank} {}", state.describe(rank))).collect()
    }

    fn abort(&self) {
        let mut state = self.state.lock();
        state.is_aborted = true;
        let waiting = state.ranks.values_mut().flat_map(|rank| std::mem::take(&mut rank.arrivals).into_values());
        let waiting = waiting.collect();
        drop(state);
        self.release(waiting);
    }

    fn close(&self) {}
}

//! Starting a back end, and `Device`.

use engine::{Backend, Caller, Device, Fence, failures, queue, runtime};
use magnus::{Ruby, Value};
use simulator::Sanitize;

use crate::convert::{self, optional};
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        driver_installed(), start(simulated_cards), simulator_budget(), simulator_set_budget(instructions),
        simulator_sanitize(is_on, raises),
        device_count(), device_card(device), device_free_memory(device), device_synchronize(device),
    )
}

impl Parameter for Device {
    fn from_ruby(index: Value) -> Result<Self> {
        runtime::check_process()?;
        Ok(Self::new(convert::position(index, "a device's index")?)?)
    }
}

fn driver_installed(_: &Ruby) -> Result<bool> {
    Ok(cuda::is_driver_installed())
}

/// Starts the simulator with those cards, or for nil the CUDA back end.
fn start(ruby: &RubyThread, simulated_cards: Value) -> Result<()> {
    extern "C" fn in_child() {
        runtime::note_fork();
    }

    let cards = optional(simulated_cards).map(|cards| convert::text(cards, "the cards")).transpose()?;
    ruby.without_gvl(|| {
        let backend: Box<dyn Backend> = match cards {
            Some(cards) => Box::new(simulator::Simulator::start(&cards)?),
            None => Box::new(cuda::Cuda::start()?),
        };
        // SAFETY: the handler only stores to an atomic, which is safe in the child of a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        runtime::start(backend);
        Ok(())
    })
}

fn simulator_budget(_: &Ruby) -> Result<u64> {
    Ok(simulator::budget())
}

fn simulator_set_budget(_: &Ruby, instructions: Value) -> Result<()> {
    simulator::set_budget(convert::count(instructions, "the budget", 1..=u64::MAX)?);
    Ok(())
}

fn simulator_sanitize(_: &Ruby, is_on: bool, raises: bool) -> Result<()> {
    match (is_on, raises) {
        (false, _) => Sanitize::Off.choose(),
        (true, false) => Sanitize::Warn.choose(),
        (true, true) => Sanitize::Raise.choose(),
    }
    Ok(())
}

fn device_count(_: &Ruby) -> Result<usize> {
    runtime::check_process()?;
    Ok(Device::count())
}

fn device_card(ruby: &Ruby, device: Device) -> Result<Value> {
    let card = device.card();
    let sm_count = (card.sm_count > 0).then_some(card.sm_count);
    Ok(ruby.into_value((card.name.as_str(), card.major, card.minor, sm_count, card.total_memory)))
}

fn device_free_memory(ruby: &RubyThread, device: Device) -> Result<u64> {
    queue::release_finished_work(ruby)?;
    ruby.without_gvl(|| device.free_memory())
}

fn device_synchronize(ruby: &RubyThread, device: Device) -> Result<()> {
    Fence::wait_for(ruby, || Fence::for_device(device))?;
    failures::deliver_to(ruby, |_| true)
}

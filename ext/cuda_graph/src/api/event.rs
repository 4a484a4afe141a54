//! `Event`, outside a capture.

use engine::backend::EventOptions;
use engine::queue::drain_releases;
use engine::{Caller, Device, Event};
use magnus::{DataTypeFunctions, Ruby, TypedData, Value};

use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, Object, define_class, is_destroyed};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<EventData>(modules.gem)?;
    functions!(modules;
        event_initialize(event, device, blocking, disable_timing), event_id(event), event_handle(event),
        event_synchronize(event), event_completed(event), event_elapsed_time(start, stop), event_destroy(event),
        event_flags(event), event_destroyed(event) = is_destroyed::<Event>,
    )
}

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "CudaGraph::Event", free_immediately)]
pub struct EventData {
    id: u64,
    event: Destroyable<Event>,
}

impl From<Event> for EventData {
    fn from(event: Event) -> Self {
        Self { id: event.id(), event: Destroyable::from(event) }
    }
}

class!(EventData, "Event", "the event", event: Event);

fn event_initialize(ruby: &RubyThread, object: Value, device: Device, blocking: bool, is_untimed: bool) -> Result<()> {
    drain_releases(ruby)?;
    let event = ruby.without_gvl(|| Event::new(device, EventOptions { blocking, timed: !is_untimed }))?;
    Object::initialize(object, EventData::from(event))
}

fn event_id(_: &Ruby, event: Object<EventData>) -> Result<u64> {
    Ok(event.id)
}

fn event_handle(_: &Ruby, event: InUse<Event>) -> Result<u64> {
    Ok(event.handle())
}

/// `blocking:` and `disable_timing:`.
fn event_flags(_: &Ruby, event: InUse<Event>) -> Result<(bool, bool)> {
    let EventOptions { blocking, timed } = event.options();
    Ok((blocking, !timed))
}

fn event_synchronize(ruby: &RubyThread, event: InUse<Event>) -> Result<()> {
    event.synchronize(ruby)
}

fn event_completed(ruby: &RubyThread, event: InUse<Event>) -> Result<bool> {
    event.is_completed(ruby)
}

fn event_elapsed_time(ruby: &RubyThread, start: InUse<Event>, stop: InUse<Event>) -> Result<f64> {
    Event::milliseconds_between(ruby, &start, &stop)
}

fn event_destroy(ruby: &RubyThread, event: Object<EventData>) -> Result<()> {
    event.event.destroy();
    drain_releases(ruby)
}

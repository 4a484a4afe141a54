//! Recording an event, and waiting for one.

use super::{Keyword, Kind, Op, Setting, Settings, Type, Work};
use crate::{Device, Event};

const KEYWORDS: [Keyword; 1] = [Keyword::new("event", Type::Event, "the event")];

pub static RECORD: Kind = Kind {
    build: |mut settings| Ok(Work::Event(EventOp::Record(settings.event("event")?))),
    ..Kind::new("event_record", &KEYWORDS)
};

pub static WAIT: Kind = Kind {
    build: |mut settings| Ok(Work::Event(EventOp::Wait(settings.event("event")?))),
    ..Kind::new("event_wait", &KEYWORDS)
};

#[derive(Clone)]
pub enum EventOp {
    Record(Event),
    Wait(Event),
}

impl EventOp {
    fn event(&self) -> &Event {
        let (Self::Record(event) | Self::Wait(event)) = self;
        event
    }
}

impl Op for EventOp {
    fn kind(&self) -> &'static Kind {
        if matches!(self, Self::Record(_)) { &RECORD } else { &WAIT }
    }

    fn device(&self) -> Option<Device> {
        if let Self::Record(event) = self { Some(event.device()) } else { None }
    }

    fn default_device(&self) -> Option<Device> {
        Some(self.event().device())
    }

    fn settings(&self) -> Settings {
        [("event", Setting::Event(self.event().clone()))].into()
    }

    fn unfit_for_body(&self) -> Option<&'static str> {
        Some("an external event")
    }
}

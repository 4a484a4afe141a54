//! A kernel node's call, kept ready for one argument to change.

use engine::backend::{Handle, Knob};
use engine::work::{Geometry, put};
use ptx::Parameter;

use crate::call::Call;
use crate::context::Context;

pub struct DriverKnob {
    context: &'static Context,
    instance: Handle,
    node: Handle,
    function: Handle,
    geometry: Geometry,
    bytes: Box<[u8]>,
    parameter: Parameter,
}

impl DriverKnob {
    pub fn new(context: &'static Context, [instance, node]: [Handle; 2], call: Call, parameter: Parameter) -> Self {
        let Call { function, geometry, bytes } = call;
        Self { context, instance, node, function, geometry, bytes: bytes.into(), parameter }
    }
}

impl Knob for DriverKnob {
    fn turn(&mut self, bits: u64) -> bool {
        put(&mut self.bytes, &self.parameter, bits);
        let call = || Call { function: self.function, geometry: self.geometry, bytes: &self.bytes };
        self.context.is_current() && call().put_into(self.instance as _, self.node as _).is_ok()
    }
}

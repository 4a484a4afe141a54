//! `Communicator`.

use std::time::Duration;

use engine::communicator::{MAX_SIZE, UniqueId};
use engine::queue::release_finished_work;
use engine::{Caller, Communicator, Device, bail};
use magnus::{DataTypeFunctions, RArray, RString, Ruby, TypedData, Value};

use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{Destroyable, Object, define_class, is_destroyed};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<CommunicatorData>(modules.gem)?;
    functions!(modules;
        communicator_unique_id(is_simulated), communicator_initialize(members, id, size, seconds),
        communicator_fields(communicator), communicator_destroy(communicator),
        communicator_destroyed(communicator) = is_destroyed::<Communicator>,
    )
}

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "CudaGraph::Communicator", free_immediately)]
pub struct CommunicatorData {
    fields: Fields,
    communicator: Destroyable<Communicator>,
}

/// Its identity, rank, size and device.
type Fields = (u64, u32, u32, usize);

impl From<Communicator> for CommunicatorData {
    fn from(it: Communicator) -> Self {
        Self { fields: (it.id(), it.rank(), it.size(), it.device().index()), communicator: it.into() }
    }
}

class!(CommunicatorData, "Communicator", "the communicator", communicator: Communicator);

/// It starts no back end.
fn communicator_unique_id(ruby: &RubyThread, is_simulated: bool) -> Result<RString> {
    let make = move || if is_simulated { Ok(simulator::communicator_id()) } else { cuda::nccl::unique_id() };
    Ok(ruby.str_from_slice(&ruby.on_worker(make)?))
}

/// Each member is an object to initialize, its rank and its device.
fn communicator_initialize(ruby: &RubyThread, members: RArray, id: Value, size: Value, seconds: Value) -> Result<()> {
    let id = convert::bytes(id, "id:")?;
    let Ok(id) = UniqueId::try_from(&id[..]) else {
        let (wanted, given) = (size_of::<UniqueId>(), id.len());
        bail!(Argument, "id: must be the {wanted} bytes that Communicator.unique_id gave, but it has {given}")
    };
    let size = convert::count(size, "size:", 1..=MAX_SIZE.into())? as u32;
    let timeout = Duration::try_from_secs_f64(magnus::TryConvert::try_convert(seconds)?).unwrap_or(Duration::MAX);
    let field = |member, index| -> Result<Value> { Ok(RArray::from_ruby(member)?.entry(index)?) };
    let ranks = convert::each(members, |_, member| {
        let rank = convert::count(field(member, 1)?, "rank:", 0..=u64::from(size) - 1)? as u32;
        Ok((rank, Device::from_ruby(field(member, 2)?)?))
    })?;
    for (index, communicator) in (0..).zip(Communicator::join(ruby, id, size, ranks, timeout)?) {
        Object::initialize(field(members.entry(index)?, 0)?, CommunicatorData::from(communicator))?;
    }
    Ok(())
}

fn communicator_fields(_: &Ruby, communicator: Object<CommunicatorData>) -> Result<Fields> {
    Ok(communicator.fields)
}

fn communicator_destroy(ruby: &RubyThread, communicator: Object<CommunicatorData>) -> Result<()> {
    communicator.communicator.destroy();
    release_finished_work(ruby)
}

//! `ScratchPool`.

use engine::ScratchPool;
use engine::queue::release_finished_work;
use magnus::{DataTypeFunctions, Ruby, TypedData, Value};

use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Destroyable, Object, define_class, is_destroyed};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<ScratchPoolData>(modules.gem)?;
    functions!(modules;
        scratch_pool_initialize(pool), scratch_pool_destroy(pool),
        scratch_pool_destroyed(pool) = is_destroyed::<ScratchPool>,
    )
}

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "CudaGraph::ScratchPool", free_immediately)]
pub struct ScratchPoolData {
    pool: Destroyable<ScratchPool>,
}

class!(ScratchPoolData, "ScratchPool", "scratch:", pool: ScratchPool);

fn scratch_pool_initialize(_: &Ruby, object: Value) -> Result<()> {
    Object::initialize(object, ScratchPoolData { pool: ScratchPool::default().into() })
}

fn scratch_pool_destroy(ruby: &RubyThread, pool: Object<ScratchPoolData>) -> Result<()> {
    pool.pool.destroy();
    release_finished_work(ruby)
}

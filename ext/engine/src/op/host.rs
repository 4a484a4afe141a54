//! Running a host block.

use super::{Kind, Op, Work};
use crate::Device;
use crate::host::{Block, Call};
use crate::runtime::unique_id;

static KIND: Kind = Kind::new("host", &[]);

impl Op for Call {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        None
    }

    fn unfit_for_body(&self) -> Option<&'static str> {
        Some("a host block")
    }
}

impl From<Block> for Work {
    fn from(block: Block) -> Self {
        Self::Host(Call { id: unique_id(), block })
    }
}

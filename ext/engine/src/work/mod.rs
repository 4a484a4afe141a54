//! What a device does by itself: kernels, copies, fills and matrix products. Every value here has been validated.

mod draft;
mod gemm;
mod geometry;
mod launch;
mod name;
mod transfer;
mod value;

pub use draft::{Argument, Draft};
pub use gemm::{Gemm, GemmChanges, Product};
pub use geometry::{Extent, Geometry, Shape};
pub use launch::{Arguments, Form, Launch, put};
pub use name::Name;
pub use transfer::{Copy, Direction, Fill};
use triomphe::Arc;
pub(crate) use value::try_scalar_bits;
pub use value::{Condition, Scalar, Value};

use crate::{Buffer, Device, Kernel, Number, Result};

#[derive(Clone)]
pub enum Work {
    Launch(Arc<Launch>),
    Copy(Arc<Copy>),
    Fill(Arc<Fill>),
    Gemm(Arc<Gemm>),
}

/// New values for some of a verb's keywords.
#[derive(Clone, Default)]
pub struct Changes {
    pub kernel: Option<Kernel>,
    pub args: Option<Arguments>,
    pub shape: Shape,
    pub from: Option<Buffer>,
    pub to: Option<Buffer>,
    pub buffer: Option<Buffer>,
    pub value: Option<Scalar>,
    pub gemm: GemmChanges,
}

/// Replaces parts of a [`Work`]. Each method returns `None` to keep what is there.
pub(crate) trait Rewrite {
    fn buffer(&mut self, _: &Buffer) -> Result<Option<Buffer>>;

    fn condition(&mut self, _: &Condition) -> Result<Option<Condition>> {
        Ok(None)
    }
}

impl Work {
    #[inline]
    pub fn device(&self) -> Device {
        match self {
            Self::Launch(launch) => launch.kernel().program().device(),
            Self::Copy(copy) => copy.to().device(),
            Self::Fill(fill) => fill.buffer().device(),
            Self::Gemm(gemm) => gemm.matrices()[2].device(),
        }
    }

    /// Whether it has no threads or no bytes. The driver refuses such work, so it never sees it.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Launch(launch) => launch.geometry().grid[0] == 0,
            Self::Copy(copy) => copy.to().length() == 0,
            Self::Fill(fill) => fill.buffer().length() == 0,
            Self::Gemm(gemm) => gemm.product().m == 0 || gemm.product().n == 0,
        }
    }

    #[inline]
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        let (args, others): (&[Value], &[Buffer]) = match self {
            Self::Launch(launch) => (launch.args(), launch.addressed()),
            Self::Copy(copy) => (&[], copy.buffers()),
            Self::Fill(fill) => (&[], std::slice::from_ref(fill.buffer())),
            Self::Gemm(gemm) => (&[], gemm.buffers()),
        };
        args.iter().filter_map(Value::buffer).chain(others)
    }

    /// Refuses what has meaning only inside a graph.
    pub(crate) fn check_direct(&self) -> Result<()> {
        self.buffers().try_for_each(Buffer::check_real)?;
        if matches!(self, Self::Launch(launch) if launch.conditions().next().is_some()) {
            bail!(Capture, "a Condition can be passed to a kernel only inside a capture or a graph");
        }
        Ok(())
    }

    /// Whether it has a param, scratch memory or a Condition. Most work has none, and lowering skips it.
    #[inline]
    pub(crate) fn has_placeholders(&self) -> bool {
        match self {
            Self::Launch(launch) => launch.has_placeholders(),
            Self::Copy(_) => self.buffers().any(Buffer::is_scratch),
            Self::Fill(fill) => fill.buffer().is_scratch() || fill.value().param.is_some(),
            Self::Gemm(_) => true,
        }
    }

    /// The scalars that a named parameter stands for.
    pub(crate) fn params(&self) -> impl Iterator<Item = (Name, Number)> {
        let (launch, values) = match self {
            Self::Launch(launch) => (Some(launch), [None, None]),
            Self::Copy(_) => (None, [None, None]),
            Self::Fill(fill) => (None, [Some(fill.value()), None]),
            Self::Gemm(gemm) => (None, gemm.scalars().map(Some)),
        };
        let scalars = launch.into_iter().flat_map(|launch| launch.scalars()).chain(values.into_iter().flatten());
        scalars.filter_map(|scalar| Some((scalar.param?, scalar.number)))
    }

    /// Gives params new values; after an error, perhaps only some. Work that a graph or a queued launch shares is copied first.
    #[inline]
    pub(crate) fn assign(&mut self, values: &[(Name, Number)]) -> Result<()> {
        match self {
            Self::Launch(launch) => Arc::make_mut(launch).assign(values),
            other => other.assign_anew(values),
        }
    }

    #[inline(never)]
    fn assign_anew(&mut self, values: &[(Name, Number)]) -> Result<()> {
        match self {
            Self::Launch(_) | Self::Copy(_) => {}
            Self::Fill(fill) => *fill = Fill::new(fill.buffer().clone(), fill.value().assigned(values))?.into(),
            Self::Gemm(gemm) => *gemm = gemm.assigned(values)?.into(),
        }
        Ok(())
    }

    /// Whether a back end would do just the same for both.
    #[inline]
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Launch(ours), Self::Launch(theirs)) => ours.runs_as(theirs),
            (Self::Copy(ours), Self::Copy(theirs)) => ours.from() == theirs.from() && ours.to() == theirs.to(),
            (Self::Fill(ours), Self::Fill(theirs)) => ours.buffer() == theirs.buffer() && ours.bits() == theirs.bits(),
            (Self::Gemm(ours), Self::Gemm(theirs)) => ours.runs_as(theirs),
            _ => false,
        }
    }

    /// The rewritten work, validated again; `None` if nothing was replaced.
    pub(crate) fn rewrite(&self, with: &mut impl Rewrite) -> Result<Option<Self>> {
        let changes = match self {
            Self::Launch(launch) => return Ok(launch.rewrite(with)?.map(Self::from)),
            Self::Copy(copy) => match (with.buffer(copy.from())?, with.buffer(copy.to())?) {
                (None, None) => return Ok(None),
                (from, to) => Changes { from, to, ..Changes::default() },
            },
            Self::Fill(fill) => match with.buffer(fill.buffer())? {
                None => return Ok(None),
                buffer => Changes { buffer, ..Changes::default() },
            },
            Self::Gemm(gemm) => {
                let [a, b, c] = gemm.matrices();
                match [with.buffer(a)?, with.buffer(b)?, with.buffer(c)?] {
                    [None, None, None] => return Ok(None),
                    matrices => Changes { gemm: GemmChanges { matrices, ..Default::default() }, ..Changes::default() },
                }
            }
        };
        self.changed(changes).map(Some)
    }

    /// This work with those of `changes` that its verb takes.
    pub(crate) fn changed(&self, changes: Changes) -> Result<Self> {
        let or = |new: Option<Buffer>, old: &Buffer| new.unwrap_or_else(|| old.clone());
        Ok(match self {
            Self::Launch(old) => {
                let kernel = changes.kernel.unwrap_or_else(|| old.kernel().clone());
                let args = changes.args.unwrap_or_else(|| old.args().into());
                Launch::new(Form::new(kernel, old.shape().overridden_by(changes.shape))?, args)?.into()
            }
            Self::Copy(old) => Copy::new(or(changes.from, old.from()), or(changes.to, old.to()))?.into(),
            Self::Fill(old) => {
                Fill::new(or(changes.buffer, old.buffer()), changes.value.unwrap_or(old.value()))?.into()
            }
            Self::Gemm(old) => old.changed(changes.gemm)?.into(),
        })
    }
}

impl From<Launch> for Work {
    #[inline]
    fn from(launch: Launch) -> Self {
        Self::Launch(Arc::new(launch))
    }
}

impl From<Copy> for Work {
    fn from(copy: Copy) -> Self {
        Self::Copy(Arc::new(copy))
    }
}

impl From<Fill> for Work {
    fn from(fill: Fill) -> Self {
        Self::Fill(Arc::new(fill))
    }
}

impl From<Gemm> for Work {
    fn from(gemm: Gemm) -> Self {
        Self::Gemm(Arc::new(gemm))
    }
}

//! Launching a kernel.

mod aggregate;
mod argument;
mod call;
mod dims;
mod layout;
mod options;
mod places;
mod scheduling;

use std::borrow::Cow;

pub use argument::{Aggregate, Argument, Arguments, Key, Leaf, LeafRef, Path, Shape};
pub use dims::LaunchDims;
use layout::{Layout, Slot, put};
pub use options::{ConfiguredKernel, LaunchOptions};
pub use places::Slice;
pub use scheduling::Scheduling;
use triomphe::{Arc, UniqueArc};

use super::{Apart, Call};
use super::{Barrier, Buffers, Condition, Effects, Keyword, Kind, Op, Scalars, Setting, Settings, Type, Work};
use crate::cost::Cost;
use crate::{Buffer, Caller, Device, Kernel, Name, Number, Result};

/// `kernel`, `args`, and then the options.
const KEYWORDS: [Keyword; 2 + LaunchOptions::KEYWORDS.len()] = {
    let mut all = [Keyword::new("kernel", Type::Kernel, "the kernel"); 2 + LaunchOptions::KEYWORDS.len()];
    all[1] = Keyword::new("args", Type::Arguments, "args:");
    all.split_at_mut(2).1.copy_from_slice(&LaunchOptions::KEYWORDS);
    all
};

static KIND: Kind = Kind { is_plain: true, ..Kind::new("kernel", &KEYWORDS) };

#[derive(Clone)]
pub struct Launch {
    pub configured: Arc<ConfiguredKernel>,
    pub(crate) args: Arguments,
    layout: Layout,
}

/// A [`Launch`] whose arguments are borrowed. None of them is an aggregate.
#[derive(Clone)]
pub struct LaunchRef<'a> {
    pub configured: Arc<ConfiguredKernel>,
    args: &'a [LeafRef<'a>],
    layout: Layout,
}

impl<'a> LaunchRef<'a> {
    pub fn new(configured: Arc<ConfiguredKernel>, args: &'a [LeafRef<'a>]) -> Result<Self> {
        let mut launch = Self { configured, args, layout: Layout::default() };
        launch.layout.fill_with_leaves(&launch.configured.kernel, args).map(|()| launch)
    }

    /// The parameters, unless it takes scratch memory or a Condition.
    pub fn parameter_bytes(&self) -> Option<&[u8]> {
        (!self.layout.has_gaps).then_some(&self.layout.bytes)
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        let named = self.args.iter().filter_map(|arg| if let LeafRef::Buffer(it) = arg { Some(*it) } else { None });
        named.chain(&self.layout.addressed)
    }

    pub fn into_work(self) -> Work {
        let Self { configured, args, layout } = self;
        let args = args.iter().map(|leaf| Argument::Leaf((*leaf).into())).collect();
        Work::Launch(Arc::new(Launch { configured, args, layout }))
    }
}

impl Launch {
    pub(crate) const KIND: &Kind = &KIND;

    /// `add_arguments` writes them where they will stay, since moving a launch takes a measurable part of a capture.
    /// The first Hash for a program's struct runs the compiler.
    pub fn build<C: Caller>(
        caller: &C,
        configured: Arc<ConfiguredKernel>,
        add_arguments: impl FnOnce(&Kernel, &mut Arguments) -> Result<(), C::Error>,
    ) -> Result<Arc<Self>, C::Error> {
        let mut launch = UniqueArc::new(Self { configured, args: Arguments::new(), layout: Layout::default() });
        let Self { configured, args, layout } = &mut *launch;
        add_arguments(&configured.kernel, args)?;
        aggregate::load_types(caller, &configured.kernel, args)?;
        layout.fill(&configured.kernel, args)?;
        Ok(launch.shareable())
    }

    /// From a value for each keyword. The types of its structs must be known.
    pub(crate) fn from_given(mut settings: Settings) -> Result<Work> {
        let configured = ConfiguredKernel::new(settings.kernel("kernel")?, LaunchOptions::take_from(&mut settings))?;
        Self::lay_out(configured, *settings.arguments("args")?)
    }

    /// What [`Self::from_given`] takes.
    pub(crate) fn as_given(&self) -> Settings {
        self.settings().merged(self.configured.options.as_given())
    }

    fn lay_out(configured: Arc<ConfiguredKernel>, args: Arguments) -> Result<Work> {
        let layout = Layout::new(&configured.kernel, &args)?;
        Ok(Work::Launch(Self { configured, args, layout }.into()))
    }

    pub fn kernel(&self) -> &Kernel {
        &self.configured.kernel
    }

    pub fn dims(&self) -> LaunchDims {
        self.configured.dims
    }

    fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.args.iter().flat_map(Argument::leaves)
    }

    /// The memory that an Integer or a packed String among its arguments points at. The launch holds it, but cannot
    /// repoint it, since the number may not be meant as an address.
    pub(crate) fn addressed(&self) -> &[Buffer] {
        &self.layout.addressed
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.leaves().filter_map(|leaf| if let Leaf::Condition(condition) = leaf { Some(condition) } else { None })
    }

    /// `conditions` has the back end's handle for each of the plan's conditions.
    pub fn parameter_bytes(&self, conditions: &[u64]) -> Cow<'_, [u8]> {
        if self.layout.has_gaps { self.with_gaps_filled(conditions).into() } else { self.layout.bytes[..].into() }
    }

    fn with_gaps_filled(&self, conditions: &[u64]) -> Vec<u8> {
        let mut bytes = self.layout.bytes.to_vec();
        for (leaf, _, place) in self.placed_leaves() {
            match leaf {
                Leaf::Buffer(buffer) => put(&mut bytes[place], buffer.address()),
                Leaf::Condition(condition) => put(&mut bytes[place], conditions[condition.id as usize]),
                _ => {}
            }
        }
        bytes
    }

    /// After an error, some of the values may have been assigned.
    pub(super) fn assign(&mut self, value_of: impl Fn(Name) -> Option<Number>) -> Result<()> {
        if self.configured.has_params {
            let mut options = self.configured.options.clone();
            options.scalars_mut().for_each(|scalar| _ = scalar.assign(&value_of));
            self.configured = ConfiguredKernel::new(self.kernel().clone(), options)?;
        }
        // These two lists cover all the arguments, so a layout that has either is made afresh.
        let is_in_place = self.layout.addressed.is_empty() && self.layout.places.is_empty();
        let kernel = &self.configured.kernel;
        for (index, arg) in self.args.iter_mut().enumerate() {
            for scalar in arg.leaves_mut().iter_mut().filter_map(Leaf::scalar_mut) {
                if scalar.assign(&value_of) && is_in_place {
                    self.layout.add(LeafRef::Scalar(*scalar), &Slot::of_parameter(kernel, index))?;
                }
            }
        }
        if !is_in_place {
            self.layout = Layout::new(kernel, &self.args)?;
        }
        Ok(())
    }

    pub(crate) fn kernel_effects(&self) -> Result<std::sync::Arc<ptx::KernelEffects>, ptx::Opaque> {
        self.kernel().effects(self.pointers())
    }

    /// What [`Self::parameter_bytes`] fills in, and where.
    fn gaps(&self) -> impl Iterator<Item = (usize, Option<&Buffer>, Option<&Condition>)> {
        self.placed_leaves().into_iter().filter_map(|(leaf, _, place)| match leaf {
            Leaf::Buffer(buffer) => Some((place.start, Some(buffer), None)),
            Leaf::Condition(condition) => Some((place.start, None, Some(condition))),
            _ => None,
        })
    }
}

impl Op for Launch {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.kernel().program().device())
    }

    /// The options are left out, since they hold no buffer and [`Self::changed`] keeps those that are not given.
    fn settings(&self) -> Settings {
        [("kernel", Setting::Kernel(self.kernel().clone())), ("args", Setting::Arguments(self.args.clone().into()))]
            .into()
    }

    fn report(&self) -> Settings {
        self.settings().merged(self.configured.report())
    }

    fn changed(&self, changes: Settings) -> Result<Work> {
        let mut settings = self.settings().merged(changes);
        let options = self.configured.options.overridden_by(&mut settings);
        let (configured, args) =
            (ConfiguredKernel::new(settings.kernel("kernel")?, options)?, *settings.arguments("args")?);
        Self::lay_out(configured, args)
    }

    fn buffers(&self) -> Buffers<'_> {
        let mut buffers = Buffers::new();
        self.leaves().filter_map(Leaf::buffer).chain(self.addressed()).for_each(|buffer| buffers.push(buffer));
        buffers
    }

    fn scalars(&self) -> Scalars {
        let args = self.leaves().filter_map(|leaf| if let Leaf::Scalar(it) = leaf { Some(*it) } else { None });
        args.chain(self.configured.options.scalars()).collect()
    }

    fn has_placeholders(&self) -> bool {
        self.layout.has_gaps || self.layout.has_params || self.configured.has_params
    }

    fn check_direct(&self) -> Result<()> {
        self.buffers().into_iter().try_for_each(Buffer::check_real)?;
        if self.conditions().next().is_some() {
            bail!(Capture, "a Condition can be passed to a kernel only inside a capture or a graph");
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.dims().grid[0] == 0
    }

    fn runs_as(&self, other: &Work) -> bool {
        let Work::Launch(other) = other else { return false };
        let has_gaps = self.layout.has_gaps || other.layout.has_gaps;
        self.configured.runs_as(&other.configured)
            && self.layout.bytes == other.layout.bytes
            && (!has_gaps || self.gaps().eq(other.gaps()))
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        if self.configured.scheduling.is_cooperative {
            return Err(Barrier::Cooperative);
        }
        let effects = self.kernel_effects().map_err(Barrier::Opaque)?;
        let buffers = self.leaves().filter_map(Leaf::buffer).zip(&effects.buffers);
        let used = buffers.filter(|(_, effect)| effect.reads || effect.writes);
        let accesses = used.map(|(buffer, effect)| (buffer, effect.writes)).collect();
        let device = self.kernel().program().device();
        let known = self.to_call().and_then(|call| Ok(call.cost(device, &*call.indexing()?)));
        let bytes = || self.buffers().into_iter().map(Buffer::bytesize).fold(0, usize::saturating_add);
        Ok(Effects { accesses, cost: known.unwrap_or_else(|_| Cost::of_unknown(device.card(), bytes())) })
    }

    fn call(&self) -> Result<Call, Apart> {
        match self.conditions().next() {
            Some(_) => Err(Apart::Condition),
            None if self.configured.scheduling != Scheduling::default() => Err(Apart::Scheduling),
            None => Ok(self.to_call()?),
        }
    }

    fn is_kernel(&self) -> bool {
        true
    }
}
